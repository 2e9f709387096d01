/* suggest.c - the nearest name by edit distance, letter case aside. Threads: any. */
#include "pgsluice/config/suggest.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define LONGEST_WORD 63

/* A name that holds the word, or that the word holds, is as near as this many edits. */
#define PART_DISTANCE 3
#define SHORTEST_PART 4

static size_t edit_distance(const char *a, const char *b)
{
	size_t row[LONGEST_WORD + 1];
	size_t length = strlen(b);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			bool differ =
				tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
			size_t added_or_dropped = MIN(row[j], row[j - 1]) + 1;
			size_t changed = diagonal + differ;

			diagonal = row[j];
			row[j] = MIN(added_or_dropped, changed);
		}
	}
	return row[length];
}

static bool holds(const char *whole, const char *part)
{
	return strlen(part) >= SHORTEST_PART && strcasestr(whole, part);
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
	const char *typed = suggestion->typed;
	size_t length = strlen(typed);

	if (length > LONGEST_WORD)
		return;

	size_t distance = edit_distance(name, typed);

	if (holds(name, typed) || holds(typed, name))
		distance = MIN(distance, PART_DISTANCE);
	else if (distance >= length || distance > MAX(2, length / 3))
		return;
	if (!suggestion->nearest || distance < suggestion->distance) {
		suggestion->nearest = name;
		suggestion->distance = distance;
	}
}

bool suggestion_append(const struct suggestion *suggestion, struct error *err)
{
	if (suggestion->nearest)
		fail(err, "%s; did you mean \"%s\"?", err->text, suggestion->nearest);
	return false;
}
