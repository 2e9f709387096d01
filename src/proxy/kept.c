/* kept.c - keeps our own statements prepared among a server's copies. Threads: its worker. */
#include "pgsluice/proxy/kept.h"

#include "pgsluice/proxy/copying.h"

/* An error is for the purpose of the statement's user, which is the subject. */
static bool on_own_parse_reply(struct server *server, const struct ledger_entry *entry,
                               uint8_t type, struct span body)
{
	const struct purpose *user = entry->subject;

	return type == 'E' && user->on_reply && user->on_reply(server, entry, type, body);
}

static void end_own_parse(struct server *server, const struct ledger_entry *entry,
                          enum outcome outcome)
{
	(void)entry;
	if (outcome != OUTCOME_ANSWERED)
		copies_trim(&server->copies, 0);
}

/* Nobody follows what a session, or the reset query, does to the server's statements. */
static bool may_lose_unseen(const struct server *server)
{
	return server->client && (server->client->mode == POOL_MODE_SESSION ||
	                          shard->config->server_reset_query_always);
}

struct own_statement kept_prepare(struct server *server, const struct purpose *purpose,
                                  const char *sql)
{
	static const struct purpose parsing = {ROUTE_NOBODY, on_own_parse_reply, end_own_parse};

	if (purpose->route != ROUTE_NOBODY || may_lose_unseen(server))
		return own_prepare(server, purpose, sql);

	/* No client's statement has its text for its columns. A hand-over checks the rest. */
	struct atom *text = atom_intern((struct span){(const uint8_t *)sql, strlen(sql) + 1});
	struct statement_key key = {.definition = text, .result = text};
	struct own_statement statement = own_begin(server, purpose);
	uint32_t id = copies_find(&server->copies, &key);
	bool is_new = id == 0;

	if (is_new)
		id = copying_next_id(server);
	copy_name(statement.kept_as, id);
	if (is_new && (!text || !copies_add(&server->copies, &key, id))) {
		server_out_of_memory(server);
	} else if (is_new) {
		/* A server that only greets clients gets no request that would do this. */
		copying_close_retired(server);
		ask(server, (struct ledger_entry){REQUEST_PARSE, .purpose = &parsing,
		                                  .subject = (void *)purpose});
		write_parse_text(server_output(server), statement.kept_as, sql);
	}
	atom_unref(text);
	return statement;
}
