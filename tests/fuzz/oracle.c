/* oracle.c - checks what a client hears against a direct connection. */
#include "oracle.h"

#include <stdio.h>

#include "faults.h"

static bool all_are_excused;
static bool has_reconnected;
static unsigned victims;

void oracle_start(void)
{
	all_are_excused = false;
	has_reconnected = false;
	victims = 0;
}

void oracle_note_reconnect(void)
{
	has_reconnected = true;
}

void oracle_excuse_all(void)
{
	all_are_excused = true;
}

bool oracle_excuses(const struct actor *actor)
{
	return actor->is_excused || all_are_excused;
}

/* Notices, notifications and parameters may come at other moments. */
static void outline(struct buffer *out, uint8_t type, struct span body)
{
	if (type == 'E')
		buffer_printf(out, "E%s ", report_field(body, 'C'));
	else if (type && strchr("CDtZd", type))
		buffer_printf(out, "%c%zu:", type, body.length);
	else if (type && !strchr("NAS", type))
		buffer_printf(out, "%c ", type);
	if (type && strchr("CDtZd", type))
		write_bytes(out, span_first(body, BACKEND_NAME_SIZE));
}

static void expect(struct actor *actor, struct buffer *replies)
{
	struct reader reader = reader_of(buffer_span(replies));
	struct span body;
	uint8_t type;

	while (take_message(&reader, &type, &body))
		outline(&actor->expected, type, body);
	buffer_free(replies);
}

void oracle_note_sent(struct actor *actor, struct span bytes)
{
	actor->may_listen |= holds_bytes(bytes, LITERAL("LISTEN news"));
	write_bytes(&actor->direct.input, bytes);
	backend_work(&actor->direct);
	expect(actor, &actor->direct.output);
	actor->is_excused |= actor->direct.has_died;
}

/* The pooler may flush sooner than a client has asked, and owes no more for having done so. */
static void expect_unflushed(struct actor *actor, size_t length)
{
	struct buffer *unflushed = &actor->direct.unflushed;
	struct reader reader = reader_of(buffer_span(unflushed));
	struct span body;
	uint8_t type;

	while (buffer_length(&actor->expected) < length && take_message(&reader, &type, &body))
		outline(&actor->expected, type, body);
	buffer_consume(unflushed, buffer_length(unflushed) - reader.left);
}

/* Each failed call may have one victim, besides those who share the connection that listens. */
static void fall_victim(struct actor *actor)
{
	actor->is_excused = true;
	victims += !actor->may_listen;
	if (victims > fault_count)
		fprintf(stderr, "client %u is a victim too many\n", actor->number);
	CHECK(victims <= fault_count);
}

static bool tells_of_fault(uint8_t type, struct span body)
{
	return fault_count > 0 && type == 'E' &&
	       (report_is_fatal(body) ||
	        strcmp(report_field(body, 'C'), SQLSTATE_OUT_OF_MEMORY) == 0);
}

static void compare(struct actor *actor, uint8_t type, struct span body)
{
	struct buffer heard = {0};

	outline(&heard, type, body);

	expect_unflushed(actor, buffer_length(&heard));

	struct span expected = span_first(buffer_span(&actor->expected), buffer_length(&heard));

	/* A failed transaction cannot prepare a statement again, to find that its Bind is wrong
	 * too. */
	bool is_as_direct = span_equals(expected, buffer_span(&heard)) ||
	                    (span_equals(expected, span_of_text("E08P01 ")) &&
	                     span_equals(buffer_span(&heard), span_of_text("E25P02 ")));

	if (!is_as_direct)
		fprintf(stderr, "client %u heard %s, not %s\n", actor->number, buffer_text(&heard),
		        buffer_text(&actor->expected));
	CHECK(is_as_direct);
	CHECK(type != 'A' || strcmp((const char *)body.bytes + sizeof(uint32_t), "news") == 0);
	buffer_consume(&actor->expected, buffer_length(&heard));
	buffer_free(&heard);
}

void oracle_check(struct actor *actor)
{
	struct buffer *received = &actor->peer->received;
	struct reader reader = reader_of(buffer_span(received));
	struct span body;
	uint8_t type;

	/* RECONNECT ends the connection that listens for the pool, and so its listeners. */
	bool may_lose_hub = has_reconnected && actor->may_listen;

	while (take_message(&reader, &type, &body)) {
		if (type == 'K' && body.length == sizeof(actor->key))
			memcpy(actor->key, body.bytes, body.length);

		if (type == 'E' && may_lose_hub && report_is_fatal(body))
			actor->is_excused = true;
		if (!oracle_excuses(actor) && tells_of_fault(type, body))
			fall_victim(actor);
		if (!oracle_excuses(actor))
			compare(actor, type, body);
	}
	buffer_consume(received, buffer_length(received) - reader.left);

	/* In the middle of a message it cannot be told why. */
	actor->is_excused |= may_lose_hub && actor->peer->has_ended;
	if (fault_count > 0 && !oracle_excuses(actor) && actor->peer->has_ended &&
	    buffer_length(&actor->expected) > 0)
		fall_victim(actor);
}

bool oracle_awaits_replies(const struct actor *actor)
{
	return !oracle_excuses(actor) && buffer_length(&actor->expected) > 0;
}

void oracle_forget(struct actor *actor)
{
	backend_free(&actor->direct);
	buffer_free(&actor->expected);
	*actor = (struct actor){.number = actor->number, .peer = actor->peer};
}
