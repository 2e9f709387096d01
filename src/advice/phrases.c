/* phrases.c - the words that findings have in common. */
#include <stdio.h>

#include "pgsluice/advice/rules.h"

struct phrase duration_phrase(double duration)
{
	struct phrase phrase;
	double seconds = duration / SECOND;

	if (seconds < 1)
		snprintf(phrase.text, sizeof(phrase.text), "%.*f ms", seconds < 0.01,
		         seconds * 1000);
	else if (seconds < 120)
		snprintf(phrase.text, sizeof(phrase.text), "%.1f s", seconds);
	else
		snprintf(phrase.text, sizeof(phrase.text), "%.0f min", seconds / 60);
	return phrase;
}

struct phrase application_phrase(const char *name)
{
	struct phrase phrase = {"an application with no name"};

	if (*name)
		snprintf(phrase.text, sizeof(phrase.text), "\"%s\"", name);
	return phrase;
}

struct phrase share_phrase(const struct inquiry *inquiry, double servers)
{
	struct phrase phrase;
	double capacity = MAX(inquiry->pool->capacity, servers);
	int64_t tenths = (int64_t)(servers * 10 + 0.5);

	snprintf(phrase.text, sizeof(phrase.text), "%.*f of %.0f servers",
	         servers < 10 && tenths % 10 != 0, servers, capacity);
	return phrase;
}

void write_shape(struct buffer *out, const char *text, const char *tags)
{
	buffer_printf(out, "\"%s\"", text);
	if (tags)
		buffer_printf(out, " (%s)", tags);
}

void write_hold(struct buffer *out, const struct hold_facts *hold)
{
	buffer_printf(out, "client id %d, backend pid %d", hold->id, hold->backend_pid);
}

void time_split_add(struct time_split *split, const struct inquiry *inquiry)
{
	for (const struct application_facts *each = inquiry->pool->applications; each;
	     each = each->next)
		split->pool += waited_time(inquiry, each);
	split->database += pool_sum(inquiry, USAGE_RUNNING);
	split->application +=
		pool_sum(inquiry, USAGE_IDLE_IN_TRANSACTION) + pool_sum(inquiry, USAGE_PINNED);
}

void write_time_split(struct buffer *out, const struct time_split *split)
{
	double percent = (split->pool + split->database + split->application) / 100;
	const char *most = split->database >= split->application ? "database" : "application";

	if (percent <= 0) {
		buffer_append_text(out, "Nothing has run in the last few seconds.");
		return;
	}
	if (split->pool > MAX(split->database, split->application))
		most = "pool";
	buffer_printf(out,
	              "Most time goes to waiting for the %s (pool %.0f%%, database %.0f%%, "
	              "application %.0f%%).",
	              most, split->pool / percent, split->database / percent,
	              split->application / percent);
}
