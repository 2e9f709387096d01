/* replies.c - reads a server's messages, and routes them by its ledger. Threads: its worker. */
#include "pgsluice/proxy/replies.h"

#include "pgsluice/proxy/aliases.h"
#include "pgsluice/proxy/batch.h"
#include "pgsluice/proxy/effects.h"
#include "pgsluice/proxy/fence.h"
#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/listening.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/placement.h"
#include "pgsluice/proxy/recall.h"
#include "pgsluice/proxy/replay.h"
#include "pgsluice/proxy/silence.h"
#include "pgsluice/proxy/subscriber.h"
#include "pgsluice/proxy/timeouts.h"
#include "pgsluice/session/settings.h"

/* PostgreSQL reports about 15 parameters. */
#define MOST_REPORTED_BYTES ((size_t)2 * LONGEST_REPLY)

bool replies_note_parameter(struct server *server, struct span body)
{
	struct reader reader = reader_of(body);
	const char *name = read_string(&reader);
	const char *value = read_string(&reader);

	if (!reader_done(&reader) || settings_span(server->reported).length > MOST_REPORTED_BYTES)
		return false;
	if (!settings_keep_with(&server->reported, server->reported, name, value))
		server_out_of_memory(server);
	placement_note_parameter(server, name);
	return true;
}

static void pass(struct server *server, struct span bytes)
{
	server->reply_is_passed = true;
	server->link.bytes_passed += bytes.length;
	counters_add(server->client->counters, COUNTER_BYTES_SENT, bytes.length);
	relay_forward(&server->client->stream, bytes);
}

static enum route route_of_oldest(const struct server *server)
{
	return ledger_at(&server->ledger, 0)->purpose->route;
}

/* Messages that answer no request */

static void take_unasked(struct server *server, const struct message *message)
{
	bool is_for_client = server->client && server->link.is_used;

	if (server->batch)
		batch_on_unasked(server);
	if (message->type == 'S') {
		if (!replies_note_parameter(server, message->body))
			server_fail(server, "malformed ParameterStatus from server");
	} else if (message->type == 'A' && server->hub) {
		hub_on_notification(server->hub, message->raw);
	} else if (message->type == 'A') {
		if (is_for_client && listening_on_notification(server, message))
			pass(server, message->raw);
	} else if (is_for_client &&
	           (ledger_is_empty(&server->ledger) || route_of_oldest(server) == ROUTE_CLIENT)) {
		pass(server, message->raw);
	}
}

static void take_fatal(struct server *server, const struct message *message)
{
	recall_request(server, true);
	if (server->client && link_holds_anything(server) && message_is_whole(message))
		pass(server, message->raw);
	else
		server_log(server, LEVEL_WARNING, "server sent FATAL: %s",
		           report_field(message->body, 'M'));
	server_on_fatal(server);
}

/* What a reply says about the conversation, whoever it is for. False if it is impossible. */

static bool note_ready(struct server *server, struct span body)
{
	struct reader reader = reader_of(body);

	server->status = read_u8(&reader);
	gather_end(&server->link.gather);
	server->link.group_has_result = false;
	return reader_done(&reader) &&
	       (server->status == 'I' || server->status == 'T' || server->status == 'E');
}

static bool note_tag(struct server *server, const struct ledger_entry *entry, struct span body)
{
	struct reader reader = reader_of(body);
	const char *tag = read_string(&reader);

	ledger_end_copy(&server->ledger);
	if (tag[0] == 'D' && strcmp(tag, "DEALLOCATE ALL") == 0) {
		aliases_forget_everything(server);
	} else if (tag[0] == 'D' && strcmp(tag, "DISCARD ALL") == 0) {
		aliases_forget_everything(server);
		atom_move(&server->settings, NULL);
		server->is_tainted = server->base != NULL;
		server->sequences = 0;
		if (entry->client)
			subscriber_end(entry->client);
	}
	if (entry->purpose->route == ROUTE_CLIENT)
		effects_on_tag(server, tag);
	return reader_done(&reader);
}

static bool note_copy_in(struct server *server, const struct ledger_entry *entry)
{
	if (!entry->client || !ledger_begin_copy(&server->ledger))
		return false;

	/* It may be held at its data, or at a Sync. */
	client_resume(server->client);
	return true;
}

static void note_error(struct server *server, const struct ledger_entry *entry, struct span body)
{
	if (entry->client) {
		holding_on_error(server, body);
		effects_on_undo(server);
		server->link.has_failed = true;
		server->link.is_used = true;
	} else if (!server->errand_has_failed) {
		server->errand_has_failed = true;
		fail_as_reported(&server->failure, body);
	}
}

static bool note_reply(struct server *server, const struct ledger_entry *entry,
                       const struct message *message)
{
	if (entry->request == REQUEST_EXECUTE && entry->purpose->route == ROUTE_CLIENT &&
	    (message->type == 'C' || message->type == 's')) {
		server->link.group_has_result = true;
		server->link.has_ended_block = false;
	}
	switch (message->type) {
	case 'Z':
		return note_ready(server, message->body);
	case 'C':
		return note_tag(server, entry, message->body);
	case 'G':
		return note_copy_in(server, entry);
	case 'E':
		note_error(server, entry, message->body);
		return true;
	default:
		return true;
	}
}

/* Replies to requests */

static void end_entry(struct server *server, const struct ledger_entry *entry, enum outcome outcome)
{
	if (entry->purpose->on_end)
		entry->purpose->on_end(server, entry, outcome);
}

/* The server skips to the next Sync, which the client may not have sent yet. */
static void skip_group(struct server *server, const struct ledger_entry *failed)
{
	bool stands_for_query = failed->purpose->route == ROUTE_ERRORS &&
	                        (server->link.awaited == 'Q' || server->link.awaited == 'F');
	struct ledger_entry entry;

	while (ledger_take_skipped(&server->ledger, &entry)) {
		/* Then it stood for that earlier request. */
		stands_for_query &= entry.purpose->route != ROUTE_CLIENT;
		end_entry(server, &entry, OUTCOME_SKIPPED);
	}
	if (ledger_is_empty(&server->ledger) && server->client)
		server->client->skip = stands_for_query ? SKIP_ONE_QUERY : SKIP_TO_SYNC;
}

/* If the last word is the answer to an Execute, then any Sync behind that was lost in a COPY. */
static void keep_group_open(struct server *server, const struct ledger_entry *answered)
{
	if (answered->request != REQUEST_EXECUTE || answered->purpose->route != ROUTE_CLIENT)
		return;
	server->group = GROUP_CLIENTS;
	server->link.group_has_run = true;
	server->link.group_has_portal = true;
}

/* False if the server has been closed, or has lost the entry's client. */
static bool route_reply(struct server *server, const struct ledger_entry *entry,
                        const struct message *message)
{
	const struct purpose *purpose = entry->purpose;
	bool is_passed = purpose->route == ROUTE_CLIENT ||
	                 (purpose->route == ROUTE_ERRORS && message->type == 'E');

	if (purpose->on_reply && !purpose->on_reply(server, entry, message->type, message->body))
		is_passed = false;
	if (is_passed && message->type == 'Z' && server->link.restore.stage == RESTORE_DUE)
		is_passed = !replay_before_ready(server);
	if (server->state >= SERVER_CLOSING)
		return false;
	if (is_passed && message->type == 'Z' && !link_before_ready(server))
		return false;
	if (is_passed && message->type == 'E' && server->link.overdue)
		is_passed = !timeouts_explain(server, message);
	if (is_passed)
		pass(server, message->raw);
	return true;
}

static void take_answer(struct server *server, const struct message *message, enum reply_role role)
{
	struct ledger_entry entry = *ledger_at(&server->ledger, 0);

	server->link.may_recall = false;
	if (!note_reply(server, &entry, message)) {
		if (message->type == 'G')
			server_fail(server, "unexpected message during COPY from stdin");
		else
			server_fail(server, "malformed message of type '%c' from server",
			            message->type);
		return;
	}
	if (!route_reply(server, &entry, message))
		return;
	if (message->type == 'E' && ledger_end_copy(&server->ledger))
		fence_raise(server, entry.request);
	if (role == REPLY_PART)
		return;
	ledger_take(&server->ledger);
	end_entry(server, &entry, role == REPLY_LAST ? OUTCOME_ANSWERED : OUTCOME_FAILED);
	if (role == REPLY_FAILURE)
		skip_group(server, &entry);
	else if (ledger_is_empty(&server->ledger))
		keep_group_open(server, &entry);
}

/* Framing */

static bool is_too_long(struct frame frame)
{
	return frame.body_length + MESSAGE_HEADER_SIZE > (uint32_t)shard->config->max_packet_size;
}

static bool is_row_read(struct server *server, uint32_t length)
{
	const struct purpose *purpose = ledger_at(&server->ledger, 0)->purpose;

	if (purpose->route == ROUTE_CLIENT || !purpose->on_reply)
		return false;
	return !server->batch || batch_wants_row(server, length);
}

/* How much of a body must be at hand, or UINT32_MAX if that is too much. */
static uint32_t length_to_collect(struct server *server, struct frame frame, enum reply_role role)
{
	bool is_bulk = frame.type == 'D' || frame.type == 'd' || frame.type == 'V';

	if (frame.type == 'N' ||
	    (is_bulk && role == REPLY_PART && !is_row_read(server, frame.body_length)))
		return 0;
	if (frame.type == 'E' && frame.body_length > ERROR_BEGINNING)
		return ERROR_BEGINNING;
	return frame.body_length <= LONGEST_REPLY ? frame.body_length : UINT32_MAX;
}

/* Returns how many bytes it has used, or 0 to stop. */
static size_t take_message(struct server *server, struct span bytes)
{
	struct frame frame;
	enum frame_status status = read_frame(bytes, &frame);

	if (status == FRAME_INCOMPLETE)
		return 0;

	enum reply_role role = ledger_role(&server->ledger, frame.type);
	uint32_t collected = length_to_collect(server, frame, role);

	if (status == FRAME_VALID && is_too_long(frame)) {
		server_fail(server, "bad packet header: a reply is longer than max_packet_size");
		return 0;
	}
	if (status == FRAME_INVALID || collected == UINT32_MAX ||
	    (role == REPLY_UNEXPECTED && frame.type != 'E')) {
		server_fail(server, "unexpected message from server: type 0x%02X, length %u",
		            frame.type, frame.body_length + 4);
		return 0;
	}

	struct span raw = {bytes.bytes, MESSAGE_HEADER_SIZE + (size_t)collected};

	if (bytes.length < raw.length)
		return 0;

	struct message message = {frame.type, frame.body_length,
	                          span_after(raw, MESSAGE_HEADER_SIZE), .raw = raw};

	server->reply_is_passed = false;
	if (frame.type == 'E' && (role == REPLY_UNEXPECTED || report_is_fatal(message.body)))
		take_fatal(server, &message);
	else if (role == REPLY_UNASKED)
		take_unasked(server, &message);
	else
		take_answer(server, &message, role);
	server->reply_left = frame.body_length - collected;
	return raw.length;
}

/* Most of the bytes are rows for the client, which need nothing but counting. */
static size_t take_rows(struct server *server, struct span bytes)
{
	uint8_t type = bytes.bytes[0];
	size_t length = 0;
	struct frame frame;

	if ((type != 'D' && type != 'd') || ledger_role(&server->ledger, type) != REPLY_PART ||
	    route_of_oldest(server) != ROUTE_CLIENT)
		return 0;
	while (length < bytes.length &&
	       read_frame(span_after(bytes, length), &frame) == FRAME_VALID && frame.type == type &&
	       !is_too_long(frame))
		length += MESSAGE_HEADER_SIZE + (size_t)frame.body_length;
	if (type == 'd')
		gather_note_data(&server->link.gather, &server->stream, length);
	if (length > bytes.length) {
		server->reply_left = (uint32_t)(length - bytes.length);
		length = bytes.length;
	}
	if (length > 0) {
		server->link.may_recall = false;
		pass(server, span_first(bytes, length));
	}
	return length;
}

static size_t take_rest(struct server *server, struct span bytes)
{
	struct span piece = span_first(bytes, server->reply_left);

	server->reply_left -= (uint32_t)piece.length;
	if (server->reply_is_passed)
		pass(server, piece);
	return piece.length;
}

static size_t on_data(struct stream *stream, struct span bytes)
{
	struct server *server = server_of_stream(stream);
	size_t used = 0;

	/* Nothing may be decided in mid-message. */
	server->reply_is_partial = true;
	while (used < bytes.length && server_is_open(server)) {
		struct span rest = span_after(bytes, used);
		size_t taken =
			server->reply_left > 0 ? take_rest(server, rest) : take_rows(server, rest);

		if (taken == 0)
			taken = take_message(server, rest);
		if (taken == 0)
			break;
		used += taken;
	}
	relay_flush();
	if (!server_is_open(server))
		return bytes.length;
	server->reply_is_partial = used < bytes.length || server->reply_left > 0;
	link_advance(server);
	if (server->client && !server->then && stream_is_full(&server->client->stream)) {
		server->is_paused = true;
		stream_pause(stream);
	}
	return used;
}

static void on_drained(struct stream *stream)
{
	struct server *server = server_of_stream(stream);

	if (server->client)
		client_resume(server->client);
}

static void on_end(struct stream *stream, const struct error *err)
{
	if (err)
		silence_note_failure(server_of_stream(stream));
	recall_request(server_of_stream(stream), !err);
	server_lose(server_of_stream(stream), err ? err->text : "server conn crashed?");
}

const struct stream_handler replies_handler = {on_data, on_drained, on_end, NULL};
