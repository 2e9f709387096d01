/* ask.c - sends requests to a server, each with an entry in its ledger. Threads: its worker. */
#include "pgsluice/proxy/ask.h"

#include "pgsluice/proxy/prepared.h"
#include "pgsluice/proxy/silence.h"

const struct purpose for_client = {.route = ROUTE_CLIENT};
const struct purpose for_errors = {.route = ROUTE_ERRORS};
const struct purpose for_nobody = {.route = ROUTE_NOBODY};

static void skip(struct server *server, const struct ledger_entry *entry)
{
	if (entry->purpose->on_end)
		entry->purpose->on_end(server, entry, OUTCOME_SKIPPED);
}

static void note_group(struct server *server, const struct ledger_entry *entry)
{
	switch (entry->request) {
	case REQUEST_QUERY:
	case REQUEST_CALL:
	case REQUEST_SYNC:
	case REQUEST_FENCE:
		/* A Sync that COPY swallows ends nothing. */
		if (server->ledger.copy == LEDGER_COPY_OPEN)
			break;
		server->group = GROUP_NONE;
		server->is_unflushed = false;
		break;
	case REQUEST_CLOSE:
	case REQUEST_COPY_END:
		server->is_unflushed = true;
		break;
	default:
		if (entry->purpose->route == ROUTE_CLIENT)
			server->group = GROUP_CLIENTS;
		else if (server->group == GROUP_NONE)
			server->group = GROUP_OURS;
		server->is_unflushed = true;
	}
}

void ask(struct server *server, struct ledger_entry entry)
{
	if (entry.purpose->route != ROUTE_NOBODY)
		entry.client = server->client;
	note_group(server, &entry);
	silence_watch();
	if (!ledger_add(&server->ledger, entry)) {
		server_out_of_memory(server);
		skip(server, &entry);
	}
}

struct buffer *ask_for(struct server *server, enum request request, const struct purpose *purpose)
{
	ask(server, (struct ledger_entry){.request = request, .purpose = purpose});
	return server_output(server);
}

void ask_flush(struct server *server)
{
	if (server->is_unflushed && !ledger_is_empty(&server->ledger))
		write_header(server_output(server), 'H', 0);
	server->is_unflushed = false;
}

void ask_drop_all(struct server *server)
{
	while (!ledger_is_empty(&server->ledger)) {
		struct ledger_entry entry = ledger_take(&server->ledger);

		skip(server, &entry);
	}
}

bool ask_disown_rest(struct server *server)
{
	struct ledger *ledger = &server->ledger;
	bool ends_in_sync = false;

	for (uint32_t i = 1; i < ledger->count; i++) {
		struct ledger_entry entry = *ledger_at(ledger, i);

		*ledger_at(ledger, i) =
			(struct ledger_entry){entry.request, .purpose = &for_nobody};
		skip(server, &entry);
		if (entry.request != REQUEST_COPY_END)
			ends_in_sync = entry.request == REQUEST_SYNC;
	}
	if (ends_in_sync)
		return true;

	/* Or an error of theirs would make the server skip what is asked next. */
	if (ledger->count > 1)
		write_header(ask_for(server, REQUEST_SYNC, &for_nobody), 'S', 0);
	return false;
}

/* The unnamed statement and portal need no Close, so we use them when the client cannot be. */
static bool may_use_unnamed(const struct server *server)
{
	/* In session mode nobody follows what the client's unnamed statement is. */
	if (server->client && server->client->mode == POOL_MODE_SESSION)
		return false;
	return server->status == 'I' && server->group != GROUP_CLIENTS && !server->keeps_unnamed;
}

static void close_own(const struct own_statement *statement, uint8_t kind)
{
	if (*statement->name)
		write_target(ask_for(statement->server, REQUEST_CLOSE, statement->purpose), 'C',
		             kind, statement->name);
}

struct own_statement own_begin(struct server *server, const struct purpose *purpose)
{
	return (struct own_statement){server, purpose,
	                              .name = may_use_unnamed(server) ? "" : OWN_NAME};
}

struct own_statement own_prepare(struct server *server, const struct purpose *purpose,
                                 const char *sql)
{
	struct own_statement statement = own_begin(server, purpose);

	/* An error may have kept the last one from being closed. */
	close_own(&statement, 'S');
	if (!*statement.name)
		server->unnamed = UNNAMED_UNKNOWN;
	write_parse_text(ask_for(server, REQUEST_PARSE, purpose), statement.name, sql);
	return statement;
}

void own_bind(const struct own_statement *statement, const char *portal, const struct span *values,
              size_t count)
{
	enum {
		FORMAT_BINARY = 1
	};
	struct server *server = statement->server;
	struct buffer *out = ask_for(server, REQUEST_BIND, statement->purpose);
	size_t mark = write_begin(out, 'B');

	write_string(out, portal);
	write_string(out, *statement->kept_as ? statement->kept_as : statement->name);
	write_u16(out, 1);
	write_u16(out, FORMAT_BINARY);
	write_u16(out, (uint16_t)count);
	for (size_t i = 0; i < count; i++)
		write_value(out, values[i]);
	write_u16(out, 1);
	write_u16(out, FORMAT_BINARY);
	write_end(out, mark);
}

void own_fetch(const struct own_statement *statement, const char *portal, uint32_t rows)
{
	ask(statement->server, (struct ledger_entry){.request = REQUEST_EXECUTE,
	                                             .purpose = statement->purpose,
	                                             .number = statement->number});

	struct buffer *out = server_output(statement->server);
	size_t mark = write_begin(out, 'E');

	write_string(out, portal);
	write_u32(out, rows);
	write_end(out, mark);
}

void own_execute(const struct own_statement *statement, const struct span *values, size_t count)
{
	own_bind(statement, statement->name, values, count);
	own_fetch(statement, statement->name, 0);
	close_own(statement, 'P');
}

void own_close(const struct own_statement *statement)
{
	if (!*statement->kept_as)
		close_own(statement, 'S');
}

void own_run(struct server *server, const struct purpose *purpose, uint32_t number, const char *sql)
{
	struct own_statement statement = own_prepare(server, purpose, sql);

	statement.number = number;
	own_execute(&statement, NULL, 0);
	own_close(&statement);
}

void own_close_portal(struct server *server, const struct purpose *purpose)
{
	write_target(ask_for(server, REQUEST_CLOSE, purpose), 'C', 'P', "");
}

void own_fail(struct server *server, const struct purpose *purpose, void *subject)
{
	ask(server,
	    (struct ledger_entry){REQUEST_DESCRIBE, .purpose = purpose, .subject = subject});

	/* The name is what PostgreSQL's log will show. */
	write_target(server_output(server), 'D', 'P', "pgsluice refused a client's request");
}

static void begin_waiting(struct server *server, void (*then)(struct server *server))
{
	server->then = then;
	server->errand_has_failed = false;
	if (server->client)
		link_raise_barrier(server, BARRIER_ALL);
}

void errand_sync(struct server *server, void (*then)(struct server *server))
{
	begin_waiting(server, then);
	write_header(ask_for(server, REQUEST_SYNC, &for_nobody), 'S', 0);
}

bool errand_may_come_first(const struct server *server)
{
	const struct link *link = &server->link;

	if (server->status == 'I' && server->group != GROUP_CLIENTS)
		return true;

	/* It would end the client's group anyway; and from PostgreSQL 18, not after an Execute. */
	return (link->awaited == 'Q' || link->awaited == 'F') &&
	       (link->has_ended_block || (server->status == 'I' && !link->group_has_result));
}

void errand_before_request(struct server *server)
{
	errand_sync(server, NULL);
	server->group = GROUP_OURS;
}

void errand_query(struct server *server, const struct purpose *purpose, const char *sql,
                  void (*then)(struct server *server))
{
	begin_waiting(server, then);
	server->unnamed = UNNAMED_NONE;
	write_query(ask_for(server, REQUEST_QUERY, purpose), sql);
}

static bool replace_error(struct server *server, const struct ledger_entry *entry, uint8_t type,
                          struct span body)
{
	(void)body;
	if (type == 'E')
		write_bytes(client_output(server->client), atom_span(entry->subject));
	return false;
}

static void free_error(struct server *server, const struct ledger_entry *entry,
                       enum outcome outcome)
{
	(void)server;
	(void)outcome;
	atom_unref(entry->subject);
}

void ask_to_fail(struct server *server, const struct report *report)
{
	static const struct purpose purpose = {ROUTE_ERRORS, replace_error, free_error};
	struct buffer message = {0};

	write_report(&message, report);

	struct atom *error = atom_intern_buffer(&message);

	if (!error) {
		server_out_of_memory(server);
		return;
	}
	own_fail(server, &purpose, error);
	ask_flush(server);
}
