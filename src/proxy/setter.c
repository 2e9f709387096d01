/* setter.c - writes the requests that change a server's settings. Threads: its worker. */
#include "pgsluice/proxy/setter.h"

#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/kept.h"
#include "pgsluice/session/settings.h"

/* Names and values are in the server's encoding, whatever client_encoding is. NULL resets. */
static const char set_one[] =
	"SELECT pg_catalog.set_config(pg_catalog.convert_from($1, 'SQL_ASCII'),"
	" pg_catalog.convert_from($2, 'SQL_ASCII'), $3) IS NULL";

/* Settings are given in this order, unless the identity has to go first. */
enum stage {
	STAGE_ORDINARY,
	STAGE_SESSION_USER, /* which resets the role */
	STAGE_ROLE,
	STAGE_TIME_LIMIT, /* which would cut the others short */
	STAGES,
};

static enum stage stage_of(const char *name)
{
	if (setting_is_identity(name))
		return name[0] == 'r' ? STAGE_ROLE : STAGE_SESSION_USER;
	if (strcmp(name, "statement_timeout") == 0 || strcmp(name, "transaction_timeout") == 0)
		return STAGE_TIME_LIMIT;
	return STAGE_ORDINARY;
}

void setter_set(struct setter *setter, const char *name, const char *value)
{
	const struct span values[] = {span_of_text(name),
	                              value ? span_of_text(value) : (struct span){0},
	                              {&setter->scope, 1}};

	if (!setter->is_prepared)
		setter->statement =
			kept_prepare(setter->statement.server, setter->statement.purpose, set_one);
	setter->is_prepared = true;
	own_execute(&setter->statement, values, ARRAY_LENGTH(values));
}

static void set_stage(struct setter *setter, struct span from, struct span to, enum stage stage)
{
	struct settings_comparison comparison = settings_compare(from, to);
	struct setting_difference difference;

	while (settings_next_difference(&comparison, &difference)) {
		if (stage_of(difference.name) != stage)
			continue;

		/* A DateStyle that gives one of its two parts keeps the other as it is. */
		if (difference.from && difference.to && strcmp(difference.name, "datestyle") == 0)
			setter_set(setter, difference.name, NULL);
		setter_set(setter, difference.name, difference.to);
	}
}

void setter_change(struct server *server, const struct purpose *purpose, struct span from,
                   struct span to, enum scope scope)
{
	static const enum stage orders[][STAGES] = {
		{STAGE_ORDINARY, STAGE_SESSION_USER, STAGE_ROLE, STAGE_TIME_LIMIT},
		{STAGE_SESSION_USER, STAGE_ROLE, STAGE_ORDINARY, STAGE_TIME_LIMIT},
	};
	const enum stage *order = orders[server->client->session.identity_goes_first];
	struct setter setter = {.statement = {.server = server, .purpose = purpose},
	                        .scope = scope};

	for (int i = 0; i < STAGES; i++)
		set_stage(&setter, from, to, order[i]);
	if (setter.is_prepared)
		own_close(&setter.statement);
}
