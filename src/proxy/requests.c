/* requests.c - reads a client's messages and sends them to its server. Threads: its worker. */
#include "pgsluice/proxy/requests.h"

#include "pgsluice/proxy/begin.h"
#include "pgsluice/proxy/copying.h"
#include "pgsluice/proxy/execution.h"
#include "pgsluice/proxy/fence.h"
#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/prepared.h"
#include "pgsluice/proxy/recall.h"
#include "pgsluice/proxy/refusal.h"
#include "pgsluice/proxy/rider.h"
#include "pgsluice/proxy/shortcut.h"

/* PostgreSQL's two limits on a body. */
#define SMALL 10000
#define LARGE 0x3ffffffa

/* Enough of a large message for its names, and the first values of a Bind. */
#define BEGINNING ((uint32_t)64 * 1024)

/* A client with no server may have to keep what it reads. */
#define UNLINKED_READ ((uint32_t)16 * 1024)

/* A longer pipeline waits for its replies. */
#define MOST_OWED 8192
#define MOST_KEPT ((size_t)4 * 1024 * 1024)

enum kind {
	KIND_UNKNOWN,
	KIND_REQUEST,
	KIND_SYNC,
	KIND_ASIDE, /* Flush and the messages of COPY, which mean something only after a request */
	KIND_TERMINATE,
};

typedef enum step sender(struct server *server, const struct message *message);

struct rule {
	enum kind kind;
	enum request request;
	uint32_t longest;
	uint32_t collected; /* a body up to this long is looked at whole; else its BEGINNING */
	sender *send;       /* NULL passes it on */
	sender *send_in_session_mode;
};

enum step requests_pass(struct server *server, const struct message *message,
                        struct ledger_entry entry)
{
	ask(server, entry);
	relay_forward(&server->stream, message->raw);
	return STEP_GO;
}

static enum step send_flush(struct server *server, const struct message *message)
{
	(void)message;
	ask_flush(server);
	return STEP_GO;
}

static enum step send_copy_data(struct server *server, const struct message *message)
{
	/* Until the COPY has begun, a reply may make us write a request into the middle of it. */
	if (server->ledger.copy != LEDGER_COPY_OPEN &&
	    message->input.length < MESSAGE_HEADER_SIZE + (size_t)message->length)
		return STEP_WAIT;
	gather_note_data(&server->link.gather, &server->client->stream, message->length);
	relay_forward(&server->stream, message->raw);
	return STEP_GO;
}

static enum step send_copy_end(struct server *server, const struct message *message)
{
	if (server->ledger.count >= MOST_OWED)
		return STEP_WAIT;

	/* If the COPY fails, a fence may have to come next. */
	link_raise_barrier(server, BARRIER_ALL);
	server->is_unflushed = true;
	return requests_pass(server, message,
	                     (struct ledger_entry){REQUEST_COPY_END, .purpose = &for_nobody});
}

static const struct rule rules[128] = {
	['Q'] = {KIND_REQUEST, REQUEST_QUERY, LARGE, LONGEST_TEXT, execution_query,
                 execution_query},
	['F'] = {KIND_REQUEST, REQUEST_CALL, LARGE, BEGINNING, execution_call, NULL},
	['P'] = {KIND_REQUEST, REQUEST_PARSE, LARGE, LONGEST_TEXT, prepared_parse,
                 execution_session_parse},
	['B'] = {KIND_REQUEST, REQUEST_BIND, LARGE, BEGINNING, prepared_bind,
                 execution_session_bind},
	['D'] = {KIND_REQUEST, REQUEST_DESCRIBE, SMALL, SMALL, prepared_describe, NULL},
	['E'] = {KIND_REQUEST, REQUEST_EXECUTE, SMALL, SMALL, execution_execute, execution_execute},
	['C'] = {KIND_REQUEST, REQUEST_CLOSE, SMALL, SMALL, prepared_close, NULL},
	['S'] = {KIND_SYNC, REQUEST_SYNC, SMALL, SMALL, prepared_sync, NULL},
	['H'] = {KIND_ASIDE, REQUEST_COPY_END, SMALL, SMALL, send_flush, send_flush},
	['d'] = {KIND_ASIDE, REQUEST_COPY_END, LARGE, 0, send_copy_data, send_copy_data},
	['c'] = {KIND_ASIDE, REQUEST_COPY_END, SMALL, SMALL, send_copy_end, send_copy_end},
	['f'] = {KIND_ASIDE, REQUEST_COPY_END, SMALL, SMALL, send_copy_end, send_copy_end},
	['X'] = {KIND_TERMINATE, REQUEST_COPY_END, SMALL, SMALL, NULL, NULL},
};

enum step requests_malformed(struct client *client, const struct message *message)
{
	client_reject(client, "invalid message format (type '%c')", message->type);
	return STEP_WAIT;
}

static bool is_barred(const struct server *server, const struct rule *rule)
{
	enum barrier barrier = server->link.barrier;

	if (server->ledger.count >= MOST_OWED ||
	    (server->link.bytes_kept > MOST_KEPT &&
	     (rule->request == REQUEST_PARSE || rule->request == REQUEST_DESCRIBE)))
		return true;
	if (rule->kind == KIND_SYNC)
		return barrier == BARRIER_ALL && server->ledger.copy != LEDGER_COPY_OPEN;
	return barrier >= BARRIER_EXCEPT_SYNC;
}

static enum step send_by_rule(struct server *server, const struct rule *rule,
                              const struct message *message)
{
	sender *send =
		server->client->mode == POOL_MODE_SESSION ? rule->send_in_session_mode : rule->send;

	if (send)
		return send(server, message);
	return requests_pass(server, message,
	                     (struct ledger_entry){rule->request, .purpose = &for_client});
}

static void note_sent(struct client *client, const struct rule *rule)
{
	struct server *server = client->server;
	bool earns_ready = rule->request <= REQUEST_SYNC;

	server->link.is_used = true;
	holding_on_request(server, rule->request);
	if (server->link.group_has_run && rule->request < REQUEST_SYNC)
		server->link.group_has_query = client->mode != POOL_MODE_SESSION;
	if (earns_ready || rule->request == REQUEST_EXECUTE)
		server->link.group_has_run = !earns_ready;
	if (earns_ready || rule->request == REQUEST_BIND)
		server->link.group_has_portal = !earns_ready;
	if (earns_ready && (server->link.barrier != BARRIER_NONE || server->link.group_has_query ||
	                    !restore_is_empty(&server->link.restore)))
		server->link.barrier = BARRIER_ALL;
	if (rule->kind == KIND_SYNC) {
		client->group++;
		client->skip = SKIP_NOTHING;
	}
}

static enum step send_request(struct client *client, const struct rule *rule,
                              const struct message *message)
{
	if (!client->is_requesting) {
		client->is_requesting = true;
		client->request_began = worker_now();
	}
	if (!client->server && !client_seek_server_for_request(client))
		return STEP_WAIT;

	struct server *server = client->server;

	server->link.awaited = message->type;
	if (rule->kind == KIND_REQUEST && server->ledger.copy == LEDGER_COPY_OPEN) {
		client_reject(client, "unexpected message type 0x%02X during COPY from stdin",
		              message->type);
		return STEP_WAIT;
	}
	if (is_barred(server, rule) || (begin_is_owed(client) && !begin_send(server, false)))
		return STEP_WAIT;
	if (rule->kind == KIND_REQUEST && buffer_length(&server->copies.retired) > 0)
		copying_close_retired(server);
	if (send_by_rule(server, rule, message) == STEP_WAIT)
		return STEP_WAIT;
	server->link.awaited = 0;
	client->request_is_passed = true;
	note_sent(client, rule);
	return STEP_GO;
}

static enum step send_aside(struct client *client, const struct rule *rule,
                            const struct message *message)
{
	if (!client->server || !link_owes_client(client->server))
		return STEP_GO;
	client->request_is_passed = true;
	return send_by_rule(client->server, rule, message);
}

static enum step terminate(struct client *client)
{
	const struct server *server = client->server;

	client->is_leaving = true;
	if (server && link_owes_client(server) && server->ledger.copy != LEDGER_COPY_OPEN)
		return STEP_WAIT;
	client_leave(client);
	return STEP_GO;
}

/* Its error has been told. The server skips until a Sync, which also ends the Query. */
static enum step end_failed_query(struct client *client)
{
	client->skip = SKIP_NOTHING;
	client->server->link.is_used = true;
	if (client->server->link.awaited == 'Q')
		prepared_lose_unnamed(client->server);
	client->server->link.awaited = 0;
	write_header(ask_for(client->server, REQUEST_SYNC, &for_client), 'S', 0);
	return STEP_GO;
}

static enum step dispatch(struct client *client, const struct rule *rule,
                          const struct message *message)
{
	client->request_is_passed = false;
	if (rule->kind == KIND_ASIDE)
		return send_aside(client, rule, message);
	if (rule->kind == KIND_TERMINATE)
		return terminate(client);
	if (client->skip == SKIP_ONE_QUERY)
		return end_failed_query(client);
	if (client->refusal || (client->skip == SKIP_TO_SYNC && !client->server)) {
		refusal_answer(client, rule->request, message);
		return STEP_GO;
	}
	if (client->skip == SKIP_TO_SYNC && rule->kind != KIND_SYNC)
		return STEP_GO;
	return send_request(client, rule, message);
}

/* NULL if this has closed the client. */
static const struct rule *rule_for(struct client *client, struct frame frame)
{
	const struct rule *rule = &rules[frame.type < ARRAY_LENGTH(rules) ? frame.type : 0];

	if (rule->kind == KIND_UNKNOWN)
		client_reject(client, "unknown pkt: invalid frontend message type %d", frame.type);
	else if (frame.body_length > rule->longest)
		client_reject(client, "bad packet header: invalid length for message type '%c'",
		              frame.type);
	else if (frame.body_length + MESSAGE_HEADER_SIZE > (uint32_t)shard->config->max_packet_size)
		client_reject(client, "bad packet header: %u bytes are more than max_packet_size",
		              frame.body_length + MESSAGE_HEADER_SIZE);
	else if (frame.type == 'Q' && shard->config->disable_pqexec)
		client_reject(client, "PQexec disallowed");
	else
		return rule;
	return NULL;
}

static uint32_t length_to_collect(const struct rule *rule, uint32_t length)
{
	if (length <= rule->collected)
		return length;
	return rule->collected > 0 ? BEGINNING : 0;
}

/* Returns how many bytes it has used, or 0 to stop. */
static size_t take_message(struct client *client, struct span bytes)
{
	struct frame frame;

	if (read_frame(bytes, &frame) == FRAME_INCOMPLETE)
		return 0;

	const struct rule *rule = rule_for(client, frame);

	if (!rule)
		return 0;

	uint32_t collected = length_to_collect(rule, frame.body_length);
	struct span raw = {bytes.bytes, MESSAGE_HEADER_SIZE + (size_t)collected};

	if (bytes.length < raw.length)
		return 0;

	struct message message = {frame.type, frame.body_length,
	                          span_after(raw, MESSAGE_HEADER_SIZE), raw, bytes};

	if (dispatch(client, rule, &message) == STEP_WAIT) {
		client->has_request = true;
		return 0;
	}
	client->request_left = frame.body_length - collected;
	return raw.length;
}

static size_t take_rest(struct client *client, struct span bytes)
{
	struct span piece = span_first(bytes, client->request_left);

	client->request_left -= (uint32_t)piece.length;
	if (!client->request_is_passed || !client->server)
		return piece.length;
	relay_forward(&client->server->stream, piece);
	if (client->request_left == 0 && client->server->link.fence == FENCE_DUE)
		fence_write(client->server);
	return piece.length;
}

/* Whether the side that its input would fill is full. Its on_drained resumes the client. */
static bool is_blocked(struct client *client)
{
	struct server *server = client->server;

	if (server && stream_is_full(&server->stream))
		return true;

	/* A server that owes replies is paused instead, and then takes no more by itself. */
	return (!server || ledger_is_empty(&server->ledger)) && stream_is_full(&client->stream);
}

static size_t take_messages(struct client *client, struct span bytes)
{
	size_t used = 0;

	while (used < bytes.length && client->stream.handler == &requests_handler) {
		struct span rest = span_after(bytes, used);
		size_t taken = client->request_left > 0 ? take_rest(client, rest)
		                                        : take_message(client, rest);

		used += taken;
		if (taken == 0 || client->state == CLIENT_CLOSED ||
		    (client->server && client->server->is_broken))
			break;
	}
	return used;
}

/* Whether its next byte begins a request that nothing before has a bearing on. */
static bool is_at_leisure(const struct client *client)
{
	return client->state == CLIENT_IDLE && client->mode != POOL_MODE_SESSION &&
	       client->request_left == 0 && client->skip == SKIP_NOTHING && !client->refusal &&
	       client->begin.state == BEGIN_NONE;
}

static size_t on_data(struct stream *stream, struct span bytes)
{
	struct client *client = client_of_stream(stream);

	if (client_is_queued(client) || is_blocked(client) || shard->is_suspended) {
		client->has_request |= client_is_queued(client);
		client_hold(client);
		return 0;
	}
	client->has_request = false;

	bool may_keep = recall_may_keep(client);
	bool is_fresh =
		is_at_leisure(client) && bytes.length <= (size_t)shard->config->max_packet_size;
	size_t used = is_fresh && shortcut_answer(client, bytes) ? bytes.length
	                                                         : take_messages(client, bytes);

	relay_flush();
	if (client->state == CLIENT_CLOSED)
		return used;
	counters_add(client->counters, COUNTER_BYTES_RECEIVED, used);
	if (client->has_request) {
		client_hold(client);
		if (client->server)
			ask_flush(client->server);
		else if (is_fresh && used == 0 && client->state == CLIENT_WAITING)
			rider_consider(client, bytes);
	} else if (client->refusal && used == bytes.length && client->request_left == 0) {
		refusal_end(client);
	} else if (client->server && used > BEGINNING && stream_is_stuck(&client->server->stream)) {
		/* Bulk waits better in the kernel, where it need not be copied. */
		client_hold(client);
	}
	stream->read_limit = client->request_is_passed || bytes.length - used >= UNLINKED_READ
	                             ? STREAM_LARGEST_READ
	                             : UNLINKED_READ;
	if (client->server) {
		recall_note(client, span_first(bytes, used), may_keep);
		link_advance(client->server);
	}
	return used;
}

static void on_drained(struct stream *stream)
{
	struct client *client = client_of_stream(stream);

	if (client->server)
		server_resume(client->server);
	if (!client_is_queued(client))
		client_resume(client);
}

const struct stream_handler requests_handler = {on_data, on_drained, client_on_end,
                                                client_on_hangup};
