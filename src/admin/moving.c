/* moving.c - carries a console client to the new process. Threads: the control thread. */
#include "pgsluice/admin/moving.h"

#include "pgsluice/base/clock.h"
#include "pgsluice/net/tls.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/wire/messages.h"

bool moving_is_possible(const struct dialogue *dialogue)
{
	return dialogue->state == DIALOGUE_READY && dialogue->portals.count == 0;
}

void moving_send(const struct dialogue *dialogue, struct stream *stream)
{
	struct buffer statements = {0};

	shelf_write_parses(&dialogue->statements, &statements);

	struct record record = {
		.type = RECORD_CONSOLE,
		.text = dialogue->application_name,
		.bytes = buffer_span(&statements),
		.pool.user = dialogue->user,
		.login.is_process_owner = dialogue->is_process_owner,
		.caller = {.id = dialogue->id,
	                   .pid = dialogue->key.pid,
	                   .key = {dialogue->key.secret, sizeof(dialogue->key.secret)},
	                   .address = pack_address(&dialogue->peer),
	                   .tls = span_of_text(dialogue->tls),
	                   .connected_at = dialogue->connected_at},
	};

	pack_stream(stream, &record.caller);
	if (!statements.failed)
		courier_send_stream(TO_SUCCESSOR, &record, stream);
	buffer_free(&statements);
}

struct console_login moving_login(const struct record *record)
{
	struct console_login login = {
		.user = record->pool.user,
		.application_name = record->text,
		.is_process_owner = record->login.is_process_owner,
		.id = record->caller.id,
		.key.pid = record->caller.pid,
		.peer = unpack_address(record->caller.address),
	};

	if (record->caller.key.length == sizeof(login.key.secret))
		memcpy(login.key.secret, record->caller.key.bytes, sizeof(login.key.secret));
	return login;
}

void moving_restore(struct dialogue *dialogue, const struct record *record)
{
	struct span tls = span_first(record->caller.tls, sizeof(dialogue->tls) - 1);
	struct span rest = record->bytes;
	struct buffer replies = {0};

	dialogue->connected_at = record->caller.connected_at;
	if (tls.length > 0)
		memcpy(dialogue->tls, tls.bytes, tls.length);
	for (size_t used = 1; used > 0 && rest.length > 0 && dialogue_wants_input(dialogue);
	     rest = span_after(rest, used))
		used = dialogue_read(dialogue, rest, clock_now(), &replies);
	buffer_free(&replies);
}
