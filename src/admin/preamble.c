/* preamble.c - makes a SHOW wait for the monitor. No sockets. Threads: the control thread. */
#include "pgsluice/admin/preamble.h"

#include <strings.h>

#include "pgsluice/admin/grammar.h"
#include "pgsluice/monitor/activity.h"
#include "pgsluice/wire/reader.h"

/* The tables that call activity_find(). */
static const char *const topics[] = {"ADVICE", "HOLDERS"};

/* A portal's table is made at its Describe or Execute, which follow its Bind. */
static const char *query_of(const struct dialogue *dialogue, uint8_t type, struct span body)
{
	struct reader reader = reader_of(body);
	const char *first = read_string(&reader);

	if (type == 'B')
		return shelf_query(&dialogue->statements, read_string(&reader));
	return type == 'Q' ? first : NULL;
}

static bool needs_activity(const char *query)
{
	struct words words = {0};

	if (!query || grammar_split(query, &words) == GRAMMAR_INVALID || words.count != 2)
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(topics); i++) {
		if (strcasecmp(words.word[1], topics[i]) == 0)
			return true;
	}
	return false;
}

bool preamble_begins(struct dialogue *dialogue, uint8_t type, struct span body)
{
	bool has_waited = dialogue->look != 0;

	dialogue->look = 0;
	if (has_waited || dialogue->state != DIALOGUE_READY ||
	    !needs_activity(query_of(dialogue, type, body)))
		return false;

	int64_t look = activity_look();

	if (activity_has_looked(look))
		return false;
	dialogue->look = look;
	dialogue->state = DIALOGUE_WAITING;
	return true;
}

void preamble_poll(struct dialogue *dialogue)
{
	if (activity_has_looked(dialogue->look))
		dialogue->state = DIALOGUE_READY;
}
