/* backend.c - the protocol, as a PostgreSQL backend speaks it. */
#include "backend.h"

#include <stdlib.h>

#define TEXT_TYPE 25

void name_copy(char name[BACKEND_NAME_SIZE], struct span text)
{
	text = span_first(text, BACKEND_NAME_SIZE - 1);
	memset(name, 0, BACKEND_NAME_SIZE);
	if (text.length > 0)
		memcpy(name, text.bytes, text.length);
}

struct plan *plan_new(const char *name, struct span sql)
{
	struct plan *plan = calloc(1, sizeof(*plan) + sql.length + 1);

	CHECK(plan);
	name_copy(plan->name, span_of_text(name));
	memcpy(plan->sql, sql.bytes, sql.length);
	for (const char *at = plan->sql; (at = strchr(at, '$')) != NULL; at++) {
		if (at[1] > '0' + plan->count && at[1] <= '9')
			plan->count = (uint16_t)(at[1] - '0');
	}
	return plan;
}

struct plan *plan_find(const struct plans *plans, const char *name)
{
	struct plan *plan = LIST_FIRST(plans);

	while (plan && strncmp(plan->name, name, BACKEND_NAME_SIZE - 1) != 0)
		plan = LIST_NEXT(plan, link);
	return plan;
}

void plan_drop(struct plans *plans, const char *name)
{
	struct plan *plan = plan_find(plans, name);

	if (plan)
		LIST_REMOVE(plan, link);
	free(plan);
}

void plans_clear(struct plans *plans)
{
	for (struct plan *plan = LIST_FIRST(plans), *next; plan; plan = next) {
		next = LIST_NEXT(plan, link);
		free(plan);
	}
	LIST_INIT(plans);
}

static void flush(struct backend *backend)
{
	write_bytes(&backend->output, buffer_span(&backend->unflushed));
	buffer_free(&backend->unflushed);
}

static void say(struct backend *backend, uint8_t type)
{
	write_header(&backend->unflushed, type, 0);
}

/* Transactions */

void backend_commit(struct backend *backend)
{
	struct reader notifications = reader_of(buffer_span(&backend->notifying));

	memcpy(backend->now.current, backend->now.lasting, sizeof(backend->now.current));
	backend->committed = backend->now;
	while (notifications.left > 0 && backend->on_notify)
		backend->on_notify(read_value(&notifications));
	backend_roll_back(backend);
}

void backend_roll_back(struct backend *backend)
{
	backend->now = backend->committed;
	backend->status = 'I';
	backend->has_savepoint = false;
	backend->has_ended_transaction = true;
	buffer_free(&backend->notifying);
}

static void report(struct backend *backend, const char *severity, const char *sqlstate)
{
	write_report(&backend->unflushed,
	             &(struct report){.severity = severity, .sqlstate = sqlstate, .message = "no"});
	flush(backend);
}

bool backend_fail(struct backend *backend, const char *sqlstate)
{
	report(backend, "ERROR", sqlstate);
	backend->phase = backend->is_extended ? BACKEND_SKIPPING : BACKEND_READY;
	if (backend->status == 'I') {
		backend_roll_back(backend);
	} else {
		backend->status = 'E';
		backend->now = backend->has_savepoint ? backend->saved : backend->committed;
	}
	return false;
}

void backend_die(struct backend *backend, const char *sqlstate)
{
	report(backend, "FATAL", sqlstate);
	backend->phase = BACKEND_OVER;
	backend->has_died = true;
}

static void pass_notifications(struct backend *backend)
{
	if (backend->status == 'I') {
		write_bytes(&backend->unflushed, buffer_span(&backend->notified));
		buffer_free(&backend->notified);
	}
}

void backend_hear(struct backend *backend, struct span notification)
{
	const char *channel = (const char *)notification.bytes + sizeof(uint32_t);

	for (size_t i = 0; i < BACKEND_CHANNELS; i++) {
		if (*channel && strcmp(backend->committed.channels[i], channel) == 0)
			write_message(&backend->notified, 'A', notification);
	}
}

static void become_ready(struct backend *backend)
{
	const char *name = backend->now.current[0];

	if (backend->status == 'I')
		backend_commit(backend);
	pass_notifications(backend);
	if (backend->phase == BACKEND_NEW || strcmp(backend->reported_name, name) != 0)
		write_parameter_status(&backend->unflushed, "application_name", name);
	name_copy(backend->reported_name, span_of_text(name));
	write_ready(&backend->unflushed, backend->status);
	flush(backend);
	backend->phase = BACKEND_READY;
	backend->is_at_rest = true;
}

/* Requests */

static void describe_rows(struct backend *backend)
{
	static const uint8_t column[] = {0, 1, 'v', 0, [13] = TEXT_TYPE, [21] = 0};

	write_message(&backend->unflushed, 'T', (struct span){column, sizeof(column)});
}

static bool run(struct backend *backend, const struct plan *plan, bool suspends)
{
	const char *tag;

	if (!statement_run(backend, plan, &tag))
		return false;
	if (backend->phase == BACKEND_COPYING)
		flush(backend);
	else if (suspends && statement_gives_rows(backend, plan->sql))
		say(backend, 's');
	else
		write_command_complete(&backend->unflushed, tag);
	return backend->phase == BACKEND_READY;
}

static void run_text(struct backend *backend, const char *sql)
{
	struct reader text = reader_of(span_of_text(sql));
	char separator = statement_is_whole(sql) ? '\0' : ';';
	bool goes_on = true;

	if (!*sql)
		say(backend, 'I');
	while (goes_on && text.left > 0) {
		struct plan *plan = plan_new("", take_until(&text, separator));

		goes_on = statement_parse(backend, plan->sql);
		if (goes_on)
			plan_drop(&backend->portals, "");
		if (goes_on && statement_gives_rows(backend, plan->sql))
			describe_rows(backend);
		goes_on = goes_on && run(backend, plan, false);
		free(plan);
	}
}

static bool is_well_formed(struct backend *backend, const struct reader *body)
{
	return reader_done(body) || backend_fail(backend, "08P01");
}

static void on_query(struct backend *backend, struct reader *body)
{
	const char *sql = read_string(body);

	if (is_well_formed(backend, body)) {
		plan_drop(&backend->statements, "");
		run_text(backend, sql);
	}
	if (backend->phase == BACKEND_READY)
		become_ready(backend);
}

static void on_call(struct backend *backend, struct reader *body)
{
	(void)body;
	if (backend->status == 'E')
		backend_fail(backend, "25P02");
	else
		write_message(&backend->unflushed, 'V',
		              (struct span){(const uint8_t *)"\0\0\0", 4});
	become_ready(backend);
}

static void on_parse(struct backend *backend, struct reader *body)
{
	const char *name = read_string(body);
	const char *sql = read_string(body);
	uint16_t declared = read_u16(body);

	read_bytes(body, declared * sizeof(uint32_t));
	if (!is_well_formed(backend, body))
		return;
	if (!*name)
		plan_drop(&backend->statements, "");
	if (*sql && !statement_parse(backend, sql))
		return;
	if (plan_find(&backend->statements, name)) {
		backend_fail(backend, "42P05");
		return;
	}

	struct plan *plan = plan_new(name, span_of_text(sql));

	if (declared > plan->count)
		plan->count = declared;
	LIST_INSERT_HEAD(&backend->statements, plan, link);
	say(backend, '1');
}

static bool read_values(struct reader *body, struct plan *portal)
{
	read_bytes(body, read_u16(body) * sizeof(uint16_t));
	portal->count = read_u16(body);
	for (size_t i = 0; i < portal->count && !body->failed; i++) {
		struct span value = read_value(body);

		if (i < BACKEND_VALUES) {
			name_copy(portal->values[i], value);
			portal->is_null[i] = !value.bytes;
		}
	}
	read_bytes(body, read_u16(body) * sizeof(uint16_t));
	return reader_done(body);
}

static void on_bind(struct backend *backend, struct reader *body)
{
	const char *name = read_string(body);
	const struct plan *statement = plan_find(&backend->statements, read_string(body));

	if (!statement) {
		backend_fail(backend, "26000");
		return;
	}

	struct plan *portal = plan_new(name, span_of_text(statement->sql));

	if (!read_values(body, portal) || portal->count != statement->count) {
		backend_fail(backend, "08P01");
	} else if (statement_is_allowed(backend, portal->sql) &&
	           (!*name || !plan_find(&backend->portals, name) ||
	            backend_fail(backend, "42P03"))) {
		plan_drop(&backend->portals, name);
		LIST_INSERT_HEAD(&backend->portals, portal, link);
		say(backend, '2');
		return;
	}
	free(portal);
}

static void on_describe(struct backend *backend, struct reader *body)
{
	bool is_statement = read_u8(body) == 'S';
	const struct plan *plan = plan_find(is_statement ? &backend->statements : &backend->portals,
	                                    read_string(body));
	bool gives_rows = plan && statement_gives_rows(backend, plan->sql);

	if (!is_well_formed(backend, body))
		return;
	if (!plan || (gives_rows && backend->status == 'E')) {
		backend_fail(backend, plan ? "25P02" : is_statement ? "26000" : "34000");
		return;
	}
	if (is_statement) {
		size_t mark = write_begin(&backend->unflushed, 't');

		write_u16(&backend->unflushed, plan->count);
		for (size_t i = 0; i < plan->count; i++)
			write_u32(&backend->unflushed, TEXT_TYPE);
		write_end(&backend->unflushed, mark);
	}
	if (gives_rows)
		describe_rows(backend);
	else
		say(backend, 'n');
}

static void on_execute(struct backend *backend, struct reader *body)
{
	struct plan *portal = plan_find(&backend->portals, read_string(body));
	bool suspends = read_u32(body) == 1;

	if (!is_well_formed(backend, body) || (!portal && !backend_fail(backend, "34000")))
		return;
	if (!*portal->sql) {
		say(backend, 'I');
	} else if (!statement_is_allowed(backend, portal->sql)) {
		return;
	} else if (!portal->has_run) {
		portal->has_run = true;
		run(backend, portal, suspends);
	} else if (statement_gives_rows(backend, portal->sql)) {
		write_command_complete(&backend->unflushed, "SELECT 0");
	} else {
		backend_fail(backend, "55000");
	}
}

static void on_close(struct backend *backend, struct reader *body)
{
	struct plans *plans = read_u8(body) == 'S' ? &backend->statements : &backend->portals;
	const char *name = read_string(body);

	if (is_well_formed(backend, body)) {
		plan_drop(plans, name);
		say(backend, '3');
	}
}

static void take_copy(struct backend *backend, uint8_t type, struct span body)
{
	if (type == 'c') {
		backend->phase = BACKEND_READY;
		write_command_complete(&backend->unflushed, "COPY 1");
	} else if (type == 'f' || (type == 'd' && memchr(body.bytes, '!', body.length))) {
		backend_fail(backend, type == 'f' ? "57014" : "22P02");
	} else if (type != 'd' && type != 'S' && type != 'H') {
		backend_die(backend, "08P01");
	}
	if (backend->phase == BACKEND_READY && !backend->is_extended)
		become_ready(backend);
}

static void take_request(struct backend *backend, uint8_t type, struct span bytes)
{
	static void (*const handlers[UINT8_MAX + 1])(struct backend *, struct reader *) = {
		['Q'] = on_query,    ['F'] = on_call,    ['P'] = on_parse, ['B'] = on_bind,
		['D'] = on_describe, ['E'] = on_execute, ['C'] = on_close,
	};
	struct reader body = reader_of(bytes);

	if (type == 'S') {
		become_ready(backend);
	} else if (type == 'X') {
		backend->phase = BACKEND_OVER;
	} else if (!handlers[type] && (!type || !strchr("Hdcf", type))) {
		backend_die(backend, "08P01");
	} else if (type == 'H' && backend->phase == BACKEND_READY) {
		flush(backend);
	} else if (handlers[type] && backend->phase == BACKEND_READY) {
		backend->is_at_rest = false;
		backend->is_extended = type != 'Q' && type != 'F';
		handlers[type](backend, &body);
	}
}

static void take_startup(struct backend *backend, struct reader *input)
{
	static const uint8_t ok[4];
	struct reader ahead = *input;
	struct reader body = reader_of(read_bytes(&ahead, read_u32(&ahead) - 4));
	struct buffer *out = &backend->unflushed;

	if (ahead.failed)
		return;
	*input = ahead;
	if (read_u32(&body) == CANCEL_CODE) {
		backend->on_cancel(read_u32(&body));
		backend->phase = BACKEND_OVER;
		return;
	}
	settings_begin(backend, body);
	write_message(out, 'R', (struct span){ok, sizeof(ok)});
	write_parameter_status(out, "client_encoding", "UTF8");
	write_parameter_status(out, "server_encoding", "UTF8");
	write_parameter_status(out, "server_version", "15.0");
	write_parameter_status(out, "standard_conforming_strings", "on");
	write_header(out, 'K', 2 * sizeof(uint32_t));
	write_u32(out, backend->pid);
	write_u32(out, 0);
	backend->status = 'I';
	become_ready(backend);
}

void backend_work(struct backend *backend)
{
	struct reader input = reader_of(buffer_span(&backend->input));
	struct span body;
	uint8_t type;

	if (backend->phase == BACKEND_NEW)
		take_startup(backend, &input);
	while (backend->phase != BACKEND_NEW && backend->phase != BACKEND_OVER &&
	       take_message(&input, &type, &body)) {
		if (backend->phase == BACKEND_COPYING)
			take_copy(backend, type, body);
		else
			take_request(backend, type, body);
		if (backend->has_ended_transaction)
			plans_clear(&backend->portals);
		backend->has_ended_transaction = false;
	}
	buffer_consume(&backend->input, buffer_length(&backend->input) - input.left);
	backend->is_cancelled = false;
	if (backend->is_at_rest) {
		pass_notifications(backend);
		flush(backend);
	}
}

void backend_free(struct backend *backend)
{
	plans_clear(&backend->statements);
	plans_clear(&backend->portals);
	buffer_free(&backend->input);
	buffer_free(&backend->unflushed);
	buffer_free(&backend->output);
	buffer_free(&backend->notifying);
	buffer_free(&backend->notified);
}
