/* ledger.c - the replies that a server owes. Threads: one at a time for each ledger. */
#include "pgsluice/wire/ledger.h"

#include <stdlib.h>

#include "pgsluice/base/macros.h"

#define SMALLEST_RING 32
#define LARGEST_IDLE_RING 256

#define ROWS_AND_COPY                                                                              \
	['D'] = REPLY_PART, ['G'] = REPLY_PART, ['H'] = REPLY_PART, ['d'] = REPLY_PART,            \
	['c'] = REPLY_PART

static const uint8_t roles[REQUEST_KINDS][128] = {
	[REQUEST_QUERY] = {ROWS_AND_COPY, ['T'] = REPLY_PART, ['C'] = REPLY_PART,
                           ['I'] = REPLY_PART, ['E'] = REPLY_PART, ['Z'] = REPLY_LAST},
	[REQUEST_CALL] = {['V'] = REPLY_PART, ['E'] = REPLY_PART, ['Z'] = REPLY_LAST},
	[REQUEST_SYNC] = {['E'] = REPLY_PART, ['Z'] = REPLY_LAST},
	[REQUEST_PARSE] = {['1'] = REPLY_LAST, ['E'] = REPLY_FAILURE},
	[REQUEST_BIND] = {['2'] = REPLY_LAST, ['E'] = REPLY_FAILURE},
	[REQUEST_DESCRIBE] =
		{['t'] = REPLY_PART, ['T'] = REPLY_LAST, ['n'] = REPLY_LAST, ['E'] = REPLY_FAILURE},
	[REQUEST_EXECUTE] = {ROWS_AND_COPY, ['C'] = REPLY_LAST, ['I'] = REPLY_LAST,
                             ['s'] = REPLY_LAST, ['E'] = REPLY_FAILURE},
	[REQUEST_CLOSE] = {['3'] = REPLY_LAST, ['E'] = REPLY_FAILURE},
	[REQUEST_FENCE] = {['Z'] = REPLY_PART, ['3'] = REPLY_LAST},
};

static bool grow(struct ledger *ledger)
{
	uint32_t capacity = ledger->capacity ? 2 * ledger->capacity : SMALLEST_RING;
	struct ledger_entry *ring = calloc(capacity, sizeof(*ring));

	if (!ring)
		return false;
	for (uint32_t i = 0; i < ledger->count; i++)
		ring[i] = *ledger_at(ledger, i);
	free(ledger->ring);
	ledger->ring = ring;
	ledger->capacity = capacity;
	ledger->first = 0;
	return true;
}

/* Whether an open COPY takes this request as part of its data. */
static bool copy_absorbs(struct ledger *ledger, enum request request)
{
	if (ledger->copy != LEDGER_COPY_OPEN)
		return false;
	if (request == REQUEST_SYNC)
		ledger->copy_has_syncs = true;
	else if (request == REQUEST_COPY_END)
		ledger->copy = LEDGER_COPY_ENDED;
	else
		return false;
	return true;
}

bool ledger_add(struct ledger *ledger, struct ledger_entry entry)
{
	if (copy_absorbs(ledger, entry.request))
		return true;
	if (entry.request == REQUEST_COPY_END && ledger_is_empty(ledger))
		return true;
	if (ledger->count == ledger->capacity && !grow(ledger))
		return false;
	*ledger_at(ledger, ledger->count++) = entry;
	return true;
}

enum reply_role ledger_role(const struct ledger *ledger, uint8_t reply_type)
{
	if (reply_type == 'N' || reply_type == 'S' || reply_type == 'A')
		return REPLY_UNASKED;
	if (ledger_is_empty(ledger) || reply_type >= ARRAY_LENGTH(roles[0]))
		return REPLY_UNEXPECTED;
	return roles[ledger_at(ledger, 0)->request][reply_type];
}

struct ledger_entry ledger_take(struct ledger *ledger)
{
	INVARIANT(!ledger_is_empty(ledger));

	struct ledger_entry entry = *ledger_at(ledger, 0);

	/* The end of a COPY that never began is dropped by the server too. */
	do {
		ledger->first++;
		ledger->count--;
	} while (ledger->count > 0 && ledger_at(ledger, 0)->request == REQUEST_COPY_END);
	return entry;
}

bool ledger_take_skipped(struct ledger *ledger, struct ledger_entry *entry)
{
	if (ledger_is_empty(ledger))
		return false;

	enum request next = ledger_at(ledger, 0)->request;

	if (next == REQUEST_SYNC || next == REQUEST_FENCE)
		return false;
	*entry = ledger_take(ledger);
	return true;
}

bool ledger_begin_copy(struct ledger *ledger)
{
	ledger->copy = LEDGER_COPY_OPEN;
	ledger->copy_has_syncs = false;
	while (ledger->count > 1 && ledger->copy == LEDGER_COPY_OPEN) {
		if (!copy_absorbs(ledger, ledger_at(ledger, 1)->request))
			return false;
		*ledger_at(ledger, 1) = *ledger_at(ledger, 0);
		ledger->first++;
		ledger->count--;
	}
	return true;
}

bool ledger_end_copy(struct ledger *ledger)
{
	bool had_syncs = ledger->copy != LEDGER_NO_COPY && ledger->copy_has_syncs;

	ledger->copy = LEDGER_NO_COPY;
	return had_syncs;
}

void ledger_trim(struct ledger *ledger)
{
	if (ledger->capacity > LARGEST_IDLE_RING && ledger_is_empty(ledger))
		ledger_free(ledger);
}

void ledger_free(struct ledger *ledger)
{
	free(ledger->ring);
	*ledger = (struct ledger){0};
}
