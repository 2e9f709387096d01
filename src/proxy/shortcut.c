/* shortcut.c - answers what needs no server yet. Threads: the client's worker. */
#include "pgsluice/proxy/shortcut.h"

#include "pgsluice/catalog/verdict.h"
#include "pgsluice/proxy/begin.h"
#include "pgsluice/proxy/clean_reset.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/proxy/small_request.h"
#include "pgsluice/session/settings.h"

/* How long an answer vouches for the pool. */
#define HEALTH_LASTS SECOND

#define LONGEST_REQUEST 256

void shortcut_note_answer(struct pool *pool)
{
	_Atomic int64_t *healthy_until = &pool_shared(pool)->healthy_until;
	int64_t until = worker_now() + HEALTH_LASTS;

	/* Written seldom, as every worker reads it. */
	if (until - atomic_load_explicit(healthy_until, memory_order_relaxed) > HEALTH_LASTS / 8)
		*healthy_until = until;
}

void shortcut_note_loss(struct pool *pool)
{
	pool_shared(pool)->healthy_until = 0;
}

/* These two spare most requests a second pass of the lexer. */
static bool may_have_several_statements(struct span sql)
{
	return sql.length > 1 && memchr(sql.bytes, ';', sql.length - 1);
}

static bool may_be_trivial(struct span sql)
{
	struct reader reader = reader_of(sql);
	uint8_t first = read_u8(&reader) | 0x20;
	uint8_t second = read_u8(&reader) | 0x20;

	return first < 'a' || first == 'b' || (first == 's' && second == 't');
}

static const uint8_t no_types[2];

static bool has_no_types(const struct small_request *request)
{
	struct span types = request->statement
	                            ? statement_parameters(request->statement)
	                            : span_after(request->definition, request->sql.length + 1);

	return span_equals(types, (struct span){no_types, sizeof(no_types)});
}

/* Whether the server would have found nothing wrong with its Parse and Bind. */
static bool takes_no_values(const struct small_request *request)
{
	struct reader values = reader_of(request->values);
	uint16_t formats = read_u16(&values);

	read_bytes(&values, 2 * (size_t)formats);

	uint16_t count = read_u16(&values);

	read_bytes(&values, 2 * (size_t)read_u16(&values));
	return request->is_simple ||
	       (has_no_types(request) && formats <= 1 && count == 0 && reader_done(&values));
}

static bool may_defer(const struct client *client, const struct statement_verdict *verdict)
{
	if (!shard->config->defer_begin || client->mode != POOL_MODE_TRANSACTION ||
	    client->subscriber || (verdict->kind != TEXT_BEGIN && verdict->kind != TEXT_START))
		return false;
	if (!verdict->begin_has_options)
		return true;

	/* A standby refuses some options. */
	const char *standby = settings_get(settings_span(client->session.heard), "in_hot_standby");

	return standby && strcmp(standby, "off") == 0;
}

static void write_replies(struct buffer *out, const struct small_request *request,
                          enum text_kind kind)
{
	small_request_acknowledge(request, out);
	if (kind == TEXT_EMPTY)
		write_header(out, 'I', 0);
	else
		write_command_complete(out, kind == TEXT_BEGIN ? "BEGIN" : "START TRANSACTION");
}

/* A comment with a byte that is wrong in the client's encoding would be an error. */
static bool is_ascii(struct span text)
{
	for (size_t i = 0; i < text.length; i++) {
		if (text.bytes[i] >= 0x80)
			return false;
	}
	return true;
}

/* Nothing about a BEGIN is decided at Parse, and libpq's PQprepare() blocks its whole thread. */
static bool prepare_begin(struct client *client, struct span input)
{
	struct bindings *statements = &client->session.statements;
	struct small_request request;
	const char *name = small_request_read_preparation(input, &request);

	if (!shard->config->defer_begin || !name || !*name || bindings_find(statements, name) ||
	    !may_be_trivial(request.sql) || !has_no_types(&request) || !is_ascii(request.sql) ||
	    !bindings_have_room(statements) || bindings_count(statements) >= BINDINGS_MOST)
		return false;

	struct statement_verdict verdict = small_request_judge(client, &request);

	if (verdict.kind != TEXT_BEGIN && verdict.kind != TEXT_START)
		return false;

	struct statement *statement =
		statement_new(name, request.definition, client->session.dialect, shard_serial());
	bool ok = statement && statement_set_parameters(statement, (struct span){no_types, 2}) &&
	          (statement->key.result = statement_result_of((struct span){0})) != NULL;
	struct binding *binding = ok ? bindings_open(statements, name) : NULL;

	if (binding) {
		bindings_set(statements, binding, statement);
		counters_add(client->counters, COUNTER_CLIENT_PARSES, 1);
		client->request_began = worker_now();
		write_header(client_output(client), '1', 0);
		client_count_query(client, 'I');
		write_ready(client_output(client), 'I');
	}
	statement_unref(statement);
	return binding != NULL;
}

static bool conclude(struct client *client, const struct small_request *request, uint8_t status)
{
	client->request_began = worker_now();
	if (small_request_conclude(client, request, status))
		client_become_idle(client);
	return true;
}

static bool answer(struct client *client, struct span input)
{
	static const uint8_t sync[] = {'S', 0, 0, 0, 4};
	struct small_request request;

	if (shard->drain != PROXY_SERVING ||
	    worker_now() >= pool_shared(client->pool)->healthy_until)
		return false;
	if (span_equals(input, (struct span){sync, sizeof(sync)})) {
		write_ready(client_output(client), 'I');
		return true;
	}
	if (!small_request_read(client, input, &request))
		return false;
	if (request.is_simple && may_have_several_statements(request.sql) &&
	    is_ascii(request.sql) && clean_reset_answer(client, request.sql))
		return conclude(client, &request, 'I');
	if (!may_be_trivial(request.sql) || !takes_no_values(&request) || !is_ascii(request.sql))
		return false;

	struct statement_verdict verdict = small_request_judge(client, &request);
	bool begins = may_defer(client, &verdict);

	/* The first transaction of such a client prepares the rest, and must have a server by then.
	 */
	if (begins && request.statement && !request.statement->has_begun) {
		request.statement->has_begun = true;
		return false;
	}
	if (begins ? !begin_defer(client,
	                          verdict.begin_has_options ? request.sql : (struct span){0})
	           : verdict.kind != TEXT_EMPTY)
		return false;
	client->begin.has_portal = begins && !request.is_simple;
	write_replies(client_output(client), &request, verdict.kind);
	return conclude(client, &request, begins ? 'T' : 'I');
}

bool shortcut_answer(struct client *client, struct span input)
{
	if (input.length > LONGEST_REQUEST ||
	    (shard->config->disable_pqexec && input.bytes[0] == 'Q'))
		return false;

	size_t before = stream_unwritten(&client->stream);

	if (!answer(client, input) && !prepare_begin(client, input))
		return false;
	if (client->state != CLIENT_CLOSED)
		counters_add(client->counters, COUNTER_BYTES_SENT,
		             stream_unwritten(&client->stream) - before);
	return true;
}
