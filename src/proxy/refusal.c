/* refusal.c - answers a client's requests with an error, without a server. Threads: its worker. */
#include "pgsluice/proxy/refusal.h"

#include <stdio.h>

#include "pgsluice/proxy/aborted.h"
#include "pgsluice/proxy/begin.h"
#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/parting.h"
#include "pgsluice/proxy/subscriber.h"
#include "pgsluice/proxy/timeouts.h"
#include "pgsluice/sql/token.h"

#define DETAIL_SIZE 512

enum cause {
	CAUSE_ERROR,
	CAUSE_WAIT,
	CAUSE_ABORTED,
};

struct refusal {
	enum cause cause;
	struct error error;
	char detail[DETAIL_SIZE];
	const char *hint;
	bool takes_all;
	bool has_only_closes; /* since the last ReadyForQuery, and at least one */

	/* For CAUSE_WAIT: what the requests would have done. */
	bool is_in_block;
	enum block_edge parsed;
	uint64_t parsed_name;
	bool has_parsed_unnamed;
	enum block_edge unnamed; /* which the client's bindings do not show */
	enum block_edge bound;
};

static struct refusal *start(struct client *client, enum cause cause, const struct error *err,
                             const char *hint)
{
	if (!client->refusal)
		client->refusal = malloc(sizeof(*client->refusal));
	if (!client->refusal) {
		client_out_of_memory(client);
		return NULL;
	}
	*client->refusal = (struct refusal){.cause = cause, .error = *err, .hint = hint};
	return client->refusal;
}

static void finish(struct client *client)
{
	free(client->refusal);
	client->refusal = NULL;
	aborted_watch(client);
	parting_look(client);
}

bool refusal_begin(struct client *client, const struct error *err)
{
	if (!client->refusal || !client->refusal->takes_all)
		return start(client, CAUSE_ERROR, err, NULL) != NULL;
	client->refusal->error = *err;
	return true;
}

bool refusal_begin_aborted(struct client *client, const struct error *err, const char *hint)
{
	return start(client, CAUSE_ABORTED, err, hint) != NULL;
}

static void describe_pool(const struct client *client, char detail[DETAIL_SIZE])
{
	struct pool_census census = pool_census(client->pool);
	char size[sizeof("unlimited") + 1] = "unlimited";

	if (census.size > 0)
		snprintf(size, sizeof(size), "%u", census.size);
	snprintf(detail, DETAIL_SIZE,
	         "The request had no effect. It waited %lld ms. Server connections: %u in use, "
	         "%u opening, %u closing, pool_size %s. Other clients waiting: %u.%s",
	         (long long)((worker_now() - client->active_at) / MILLISECOND), census.in_use,
	         census.opening, census.closing, size, census.waiting,
	         census.is_paused ? " The pool is paused." : "");

	size_t length = strlen(detail);

	if (census.full_budget)
		snprintf(detail + length, DETAIL_SIZE - length,
		         " The budget of its %s is in use: see SHOW BUDGETS.", census.full_budget);
}

void refusal_end_wait(struct client *client, const struct error *err, const char *hint)
{
	char detail[DETAIL_SIZE];

	holding_on_refusal(client);
	if (client->login) {
		client_fail(client, err);
		return;
	}
	pool_withdraw(client->pool, &client->waiter, worker_now());
	describe_pool(client, detail);
	client_stop_waiting(client);

	/* Only its deferred BEGIN was waiting, which can go with its first request. */
	if (!client->has_request) {
		timeouts_watch(client);
		return;
	}

	struct refusal *refusal = start(client, CAUSE_WAIT, err, hint);

	if (!refusal)
		return;
	memcpy(refusal->detail, detail, sizeof(detail));
	refusal->is_in_block = client->begin.state != BEGIN_NONE;
	if (shard->config->log_pooler_errors)
		client_log(client, LEVEL_WARNING, "pooler error: %s", err->text);
	client_resume(client);
}

/* The text that a message would run. No bytes if it cannot be told. */
static struct span text_of(struct client *client, const struct message *message)
{
	struct reader reader = reader_of(message->body);

	if (message->type != 'Q' && message->type != 'P' && message->type != 'B')
		return span_of_text("");
	if (message->type != 'Q')
		read_string(&reader);

	const char *text = read_string(&reader);

	if (reader.failed)
		return (struct span){0};
	if (message->type != 'B')
		return span_of_text(text);

	const struct statement *statement =
		binding_statement(bindings_find(&client->session.statements, text));

	if (!statement)
		return span_of_text("");
	return statement->key.definition ? statement_text(statement) : (struct span){0};
}

struct block_edges refusal_edges_of(struct client *client, const struct message *message)
{
	struct span text = message ? text_of(client, message) : (struct span){0};

	if (!text.bytes)
		return (struct block_edges){.last = BLOCK_OPENS};
	return block_edges_of(text, client->session.dialect);
}

/* Of a Parse or a Bind. */
static uint64_t statement_name_of(const struct message *message)
{
	struct reader reader = reader_of(message->body);

	if (message->type == 'B')
		read_string(&reader);
	return name_hash(span_of_text(read_string(&reader)));
}

static bool is_unnamed(uint64_t name)
{
	return name == name_hash(span_of_text(""));
}

/* A block counts as open from the Parse of its BEGIN, and until its end is really asked for. */
static void follow_blocks(struct refusal *refusal, const struct message *message,
                          enum block_edge edge)
{
	if (message->type == 'P') {
		refusal->parsed = edge;
		refusal->parsed_name = statement_name_of(message);
		if (is_unnamed(refusal->parsed_name)) {
			refusal->has_parsed_unnamed = true;
			refusal->unnamed = edge;
		}
	} else if (message->type == 'B') {
		uint64_t name = statement_name_of(message);

		if (name == refusal->parsed_name)
			edge = refusal->parsed;
		else if (refusal->has_parsed_unnamed && is_unnamed(name))
			edge = refusal->unnamed;
		refusal->bound = edge;
	} else if (message->type == 'E') {
		edge = refusal->bound;
		refusal->bound = BLOCK_NO_EDGE;
	}
	if (edge != BLOCK_ENDS || message->type == 'Q' || message->type == 'E')
		refusal->is_in_block = block_is_open_after(edge, refusal->is_in_block);
}

/* These do so even when they fail. Otherwise a later Bind would run the statement before. */
static bool destroys_unnamed(enum request request, const struct message *message)
{
	if (request != REQUEST_PARSE)
		return request == REQUEST_QUERY;
	return !message || message->body.length == 0 || message->body.bytes[0] == '\0';
}

static void take(struct client *client, enum request request, const struct message *message)
{
	struct refusal *refusal = client->refusal;
	struct report report = {
		.severity = "ERROR",
		.sqlstate = refusal->error.sqlstate,
		.message = refusal->error.text,
		.detail = refusal->detail[0] ? refusal->detail : NULL,
		.hint = refusal->hint,
	};

	if (refusal->cause == CAUSE_WAIT && message) {
		follow_blocks(refusal, message, refusal_edges_of(client, message).last);
	} else if (refusal->cause == CAUSE_ERROR && !refusal->takes_all) {
		enum block_edge edge = refusal_edges_of(client, message).last;

		refusal->takes_all = block_is_open_after(edge, false);
	}

	/* A lone Sync is a health check, which must not pass for having waited in vain. */
	if (client->skip == SKIP_NOTHING &&
	    (request != REQUEST_SYNC || refusal->cause == CAUSE_WAIT)) {
		write_report(client_output(client), &report);
		begin_fail(client);
		if (destroys_unnamed(request, message))
			bindings_set(&client->session.statements,
			             &client->session.statements.unnamed, NULL);
	}
}

static void tell_ready(struct client *client)
{
	const struct refusal *refusal = client->refusal;

	if (refusal && refusal->cause == CAUSE_WAIT) {
		if (!refusal->is_in_block)
			aborted_leave(client);
		else if (client->begin.state == BEGIN_NONE)
			begin_refuse(client);
	}
	client->is_requesting = false;
	client->request_began = client->active_at = worker_now();
	if (client->begin.state == BEGIN_NONE)
		subscriber_flush(client);
	write_ready(client_output(client), begin_status(client));
	if (!refusal || !refusal->takes_all)
		finish(client);
	timeouts_watch(client);
}

/*
 * PostgreSQL never fails a Close, so pgjdbc sends some before a Query, with no Sync to end a skip.
 * They are refused together with that Query.
 */
void refusal_answer(struct client *client, enum request request, const struct message *message)
{
	struct refusal *refusal = client->refusal;
	bool is_first = client->skip == SKIP_NOTHING || (refusal && refusal->has_only_closes);
	bool earns_ready = request == REQUEST_SYNC || (request <= REQUEST_CALL && is_first);

	if (refusal) {
		refusal->has_only_closes = request == REQUEST_CLOSE && is_first;
		take(client, request, message);
	}
	client->skip = earns_ready ? SKIP_NOTHING : SKIP_TO_SYNC;
	if (earns_ready)
		tell_ready(client);
}

void refusal_end(struct client *client)
{
	const struct refusal *refusal = client->refusal;

	/* A BEGIN may yet come before the Sync, or a Query after the Closes. */
	if (refusal && (refusal->cause == CAUSE_WAIT || refusal->has_only_closes) &&
	    client->skip != SKIP_NOTHING)
		return;
	if (!stream_has_more_coming(&client->stream))
		finish(client);
}
