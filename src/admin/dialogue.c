/*
 * dialogue.c - the console's side of the protocol.
 *
 * Whatever a client sends, it is answered or told why its connection ends.
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/dialogue.h"

#include <openssl/crypto.h>
#include <stdio.h>

#include "pgsluice/admin/command.h"
#include "pgsluice/admin/preamble.h"
#include "pgsluice/base/log.h"
#include "pgsluice/config/database.h"
#include "pgsluice/pool/headcount.h"
#include "pgsluice/proxy/sweep.h"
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

void dialogue_break_off(struct dialogue *dialogue, const struct error *err, struct buffer *out)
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

	size_t mark = write_begin(out, 'K');

	write_u32(out, login->key.pid);
	buffer_append(out, login->key.secret, sizeof(login->key.secret));
	write_end(out, mark);
	write_ready(out, 'I');
}

/* No limit on clients keeps an admin out. */
static struct headcount_limits limits_of(const struct dialogue *dialogue, enum access access)
{
	struct pool_settings settings =
		config_pool_settings(dialogue->console->hooks.config(), NULL, dialogue->user);

	if (access == ACCESS_ADMIN)
		return (struct headcount_limits){0};
	return (struct headcount_limits){.database = settings.max_db_client_connections,
	                                 .user = settings.max_user_client_connections};
}

static bool admit(struct dialogue *dialogue, struct error *err)
{
	enum access access = command_access(dialogue);
	unsigned most = access == ACCESS_ADMIN ? CONSOLE_MOST_CLIENTS : CONSOLE_MOST_READERS;

	if (access == ACCESS_NONE)
		return fail(err, "not allowed");
	if (dialogue->console->dialogue_count > most)
		return fail(err, "no more console connections allowed (%u are open)",
		            dialogue->console->dialogue_count - 1);
	dialogue->is_admitted =
		headcount_enter(CONSOLE_NAME, dialogue->user, limits_of(dialogue, access), err);
	return dialogue->is_admitted;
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
	dialogue->key = login->key;
	dialogue->connected_at = now;
	dialogue->requested_at = now;
	TAILQ_INSERT_TAIL(&console->dialogues, dialogue, link);
	console->dialogue_count++;

	if (admit(dialogue, &err))
		greet(login, out);
	else
		dialogue_break_off(dialogue, &err, out);
}

void dialogue_end(struct dialogue *dialogue)
{
	TAILQ_REMOVE(&dialogue->console->dialogues, dialogue, link);
	if (dialogue->is_admitted)
		headcount_leave(CONSOLE_NAME, dialogue->user);
	shelf_clear(&dialogue->statements);
	shelf_clear(&dialogue->portals);
	if (--dialogue->console->dialogue_count == 0 && sweep_is_suspended()) {
		log_line(LEVEL_WARNING, "admin disappeared when suspended, doing RESUME");
		sweep_unsuspend();
	}
}

bool dialogue_wants_input(const struct dialogue *dialogue)
{
	return dialogue->state == DIALOGUE_READY || dialogue->state == DIALOGUE_SKIPPING;
}

static void become_ready(struct dialogue *dialogue, struct buffer *out)
{
	dialogue->state = DIALOGUE_READY;
	shelf_clear(&dialogue->portals);
	write_ready(out, 'I');
}

static void after_answer(struct dialogue *dialogue, bool ok, struct buffer *out)
{
	if (dialogue->state != DIALOGUE_READY)
		return;
	if (!dialogue->is_extended)
		become_ready(dialogue, out);
	else if (!ok)
		dialogue->state = DIALOGUE_SKIPPING;
}

static bool on_query(struct dialogue *dialogue, struct span body, struct buffer *out,
                     struct error *err)
{
	struct reader reader = reader_of(body);
	struct request request = {.dialogue = dialogue,
	                          .query = read_string(&reader),
	                          .now = dialogue->requested_at,
	                          .out = out};

	if (!reader_done(&reader))
		return fail(err, "incomplete query");
	after_answer(dialogue, request_end(&request, command_run(&request)), out);
	return true;
}

static bool on_message(struct dialogue *dialogue, uint8_t type, struct span body,
                       struct buffer *out, struct error *err)
{
	if (type == 'X') {
		dialogue->state = DIALOGUE_OVER;
		return true;
	}
	if (type == 'S') {
		become_ready(dialogue, out);
		return true;
	}
	if (type == 'H' || dialogue->state == DIALOGUE_SKIPPING)
		return true;

	/* A reload may have taken the user off both lists. */
	if (command_access(dialogue) == ACCESS_NONE)
		return fail(err, "not allowed");
	dialogue->is_extended = type != 'Q';
	if (type == 'Q')
		return on_query(dialogue, body, out, err);
	if (!extended_takes(type))
		return fail(err, "unsupported packet type for admin console: %d", type);
	after_answer(dialogue, extended_answer(dialogue, type, body, out), out);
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
		dialogue_break_off(dialogue, &err, out);
		return input.length;
	}

	struct span body = span_first(span_after(input, MESSAGE_HEADER_SIZE), frame.body_length);

	if (body.length < frame.body_length || preamble_begins(dialogue, frame.type, body))
		return 0;
	dialogue->requested_at = now;
	if (!on_message(dialogue, frame.type, body, out, &err))
		dialogue_break_off(dialogue, &err, out);
	return MESSAGE_HEADER_SIZE + body.length;
}

void dialogue_poll(struct dialogue *dialogue, int64_t now, struct buffer *out)
{
	struct request request = {.dialogue = dialogue, .now = now, .out = out};

	INVARIANT(dialogue->state == DIALOGUE_WAITING);
	if (dialogue->look)
		preamble_poll(dialogue);
	else
		after_answer(dialogue, request_end(&request, command_continue(&request)), out);
}

void dialogue_cancel(struct dialogue *dialogue, const struct console_key *key)
{
	if (dialogue->state == DIALOGUE_WAITING &&
	    CRYPTO_memcmp(&dialogue->key, key, sizeof(*key)) == 0)
		dialogue->wait.is_cancelled = true;
}
