/*
 * dialogue.c - the console's side of the protocol.
 *
 * Whatever a client sends, it is answered or told why its connection ends.
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/dialogue.h"

#include <stdio.h>

#include "pgsluice/admin/command.h"
#include "pgsluice/base/log.h"
#include "pgsluice/proxy/proxy.h"
#include "pgsluice/wire/messages.h"

static const struct {
	const char *name;
	const char *value;
} parameters[] = {
	{"server_version", CONSOLE_PGBOUNCER_VERSION "/bouncer"},
	{"client_encoding", "UTF8"},
	{"server_encoding", "UTF8"},
	{"DateStyle", "ISO"},
	{"TimeZone", "GMT"},
	{"standard_conforming_strings", "on"},
	{"is_superuser", "on"},
};

void console_init(struct console *console, const struct console_hooks *hooks, int64_t now)
{
	*console = (struct console){.hooks = *hooks};
	meter_init(&console->meter, now);
	TAILQ_INIT(&console->dialogues);
}

static void break_off(struct dialogue *dialogue, const struct error *err, struct buffer *out)
{
	log_line(LEVEL_WARNING, "closing the console of %s because: %s", dialogue->user, err->text);
	write_error(out, "FATAL", err);
	dialogue->state = DIALOGUE_OVER;
}

static void greet(const struct console_login *login, struct buffer *out)
{
	for (size_t i = 0; i < ARRAY_LENGTH(parameters); i++)
		write_parameter_status(out, parameters[i].name, parameters[i].value);
	if (*login->application_name)
		write_parameter_status(out, "application_name", login->application_name);

	/* Drivers expect a cancel key. This one matches nothing. */
	size_t mark = write_begin(out, 'K');

	write_u32(out, (uint32_t)(login->id & INT32_MAX));
	write_u32(out, 0);
	write_end(out, mark);
	write_ready(out, 'I');
}

static bool admit(const struct dialogue *dialogue, struct error *err)
{
	enum access access = command_access(dialogue);
	unsigned most = access == ACCESS_ADMIN ? CONSOLE_MOST_CLIENTS : CONSOLE_MOST_READERS;

	if (access == ACCESS_NONE)
		return fail(err, "not allowed");
	if (dialogue->console->dialogue_count > most)
		return fail(err, "no more console connections allowed (%u are open)",
		            dialogue->console->dialogue_count - 1);
	return true;
}

void dialogue_begin(struct dialogue *dialogue, struct console *console,
                    const struct console_login *login, int64_t now, struct buffer *out)
{
	struct error err;

	dialogue->console = console;
	snprintf(dialogue->user, sizeof(dialogue->user), "%s", login->user);
	snprintf(dialogue->application_name, sizeof(dialogue->application_name), "%s",
	         login->application_name);
	dialogue->is_process_owner = login->is_process_owner;
	dialogue->id = login->id;
	dialogue->connected_at = now;
	dialogue->requested_at = now;
	TAILQ_INSERT_TAIL(&console->dialogues, dialogue, link);
	console->dialogue_count++;

	if (admit(dialogue, &err))
		greet(login, out);
	else
		break_off(dialogue, &err, out);
}

void dialogue_end(struct dialogue *dialogue)
{
	TAILQ_REMOVE(&dialogue->console->dialogues, dialogue, link);
	dialogue->console->dialogue_count--;
}

bool dialogue_wants_input(const struct dialogue *dialogue)
{
	return dialogue->state == DIALOGUE_READY || dialogue->state == DIALOGUE_SKIPPING;
}

static bool on_query(struct dialogue *dialogue, struct span body, struct buffer *out,
                     struct error *err)
{
	struct reader reader = reader_of(body);
	const char *query = read_string(&reader);

	if (!reader_done(&reader))
		return fail(err, "incomplete query");

	/* A reload may have taken the user off both lists. */
	if (command_access(dialogue) == ACCESS_NONE)
		return fail(err, "not allowed");
	command_run(dialogue, query, out);
	if (dialogue->state == DIALOGUE_READY)
		write_ready(out, 'I');
	return true;
}

static void refuse_extended_query(struct dialogue *dialogue, struct buffer *out)
{
	static const struct report refusal = {
		.severity = "ERROR",
		.sqlstate = SQLSTATE_PROTOCOL_VIOLATION,
		.message = "extended query protocol not supported by admin console",
		.hint = "Make the driver send simple queries, as with preferQueryMode=simple in JDBC.",
	};

	write_report(out, &refusal);
	dialogue->state = DIALOGUE_SKIPPING;
}

static bool on_message(struct dialogue *dialogue, uint8_t type, struct span body,
                       struct buffer *out, struct error *err)
{
	if (type == 'X') {
		dialogue->state = DIALOGUE_OVER;
		return true;
	}
	if (type == 'S') {
		dialogue->state = DIALOGUE_READY;
		write_ready(out, 'I');
		return true;
	}
	if (type == 'H' || dialogue->state == DIALOGUE_SKIPPING)
		return true;
	if (type == 'Q')
		return on_query(dialogue, body, out, err);
	if (type == '\0' || !strchr("PBDEC", type))
		return fail(err, "unsupported packet type for admin console: %d", type);
	refuse_extended_query(dialogue, out);
	return true;
}

size_t dialogue_read(struct dialogue *dialogue, struct span input, int64_t now, struct buffer *out)
{
	struct frame frame;
	struct error err;
	enum frame_status status = read_frame(input, &frame);

	INVARIANT(dialogue_wants_input(dialogue));
	if (status == FRAME_INCOMPLETE)
		return 0;
	if (status == FRAME_INVALID || frame.body_length > DIALOGUE_LONGEST_MESSAGE) {
		fail(&err, "bad packet header: a message to the console has at most %d bytes",
		     DIALOGUE_LONGEST_MESSAGE);
		break_off(dialogue, &err, out);
		return input.length;
	}

	struct span body = span_first(span_after(input, MESSAGE_HEADER_SIZE), frame.body_length);

	if (body.length < frame.body_length)
		return 0;
	dialogue->requested_at = now;
	if (!on_message(dialogue, frame.type, body, out, &err))
		break_off(dialogue, &err, out);
	return MESSAGE_HEADER_SIZE + body.length;
}

void dialogue_poll(struct dialogue *dialogue, struct buffer *out)
{
	INVARIANT(dialogue->state == DIALOGUE_PAUSING);
	command_continue(dialogue, out);
	if (dialogue->state == DIALOGUE_READY)
		write_ready(out, 'I');
}
