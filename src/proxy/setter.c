/* setter.c - writes the requests that change a server's settings. Threads: its worker. */
#include "pgsluice/proxy/setter.h"

#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/kept.h"
#include "pgsluice/session/settings.h"

/* Names and values are in the server's encoding, whatever client_encoding is. NULL resets. */
#define EQUALS " OPERATOR(pg_catalog.=) "
#define NAME "pg_catalog.convert_from($1, 'SQL_ASCII')"
#define SET_ONE                                                                                    \
	"SELECT pg_catalog.set_config(" NAME                                                       \
	", pg_catalog.convert_from($2, 'SQL_ASCII'), $3) IS NULL"

/* A local reset gives the default. The value is put back if it was another. */
#define EQUALS_DEFAULT                                                                             \
	"(SELECT CASE WHEN v" EQUALS "pg_catalog.set_config(" NAME ", NULL, true) THEN true"       \
	" ELSE pg_catalog.set_config(" NAME ", v, true) IS NULL END"                               \
	" FROM (SELECT pg_catalog.current_setting(" NAME ", true) OFFSET 0) s(v))"

#define IS_UNSET                                                                                   \
	"(SELECT NOT source" EQUALS "'session' FROM pg_catalog.pg_settings"                        \
	" WHERE NOT $4 AND pg_catalog.lower(name COLLATE pg_catalog.\"C\")" EQUALS NAME ")"
#define IS_LOGIN_USER                                                                              \
	"(SELECT SESSION_USER" EQUALS "pg_catalog.pg_get_userbyid(usesysid)"                       \
	" FROM pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid()))"

/* pg_settings lacks the identity and custom settings. Resetting the user would reset the role. */
#define FILL_ONE                                                                                   \
	SET_ONE " WHERE COALESCE(" IS_UNSET ", CASE WHEN " NAME EQUALS "'session_authorization'"   \
		" THEN " IS_LOGIN_USER " WHEN $4 OR pg_catalog.textregexeq(" NAME                  \
		", '[.]|^role$')"                                                                  \
		" THEN " EQUALS_DEFAULT " END)"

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
	uint8_t by_value = setter->only_fills && settings_get(setter->by_value, name);
	const struct span values[] = {span_of_text(name),
	                              value ? span_of_text(value) : (struct span){0},
	                              {&setter->scope, 1},
	                              {&by_value, 1}};

	if (!setter->is_prepared)
		setter->statement =
			kept_prepare(setter->statement.server, setter->statement.purpose,
		                     setter->only_fills ? FILL_ONE : SET_ONE);
	setter->is_prepared = true;
	own_execute(&setter->statement, values, ARRAY_LENGTH(values) - !setter->only_fills);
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

static void set_all(struct setter *setter, struct span from, struct span to)
{
	static const enum stage orders[][STAGES] = {
		{STAGE_ORDINARY, STAGE_SESSION_USER, STAGE_ROLE, STAGE_TIME_LIMIT},
		{STAGE_SESSION_USER, STAGE_ROLE, STAGE_ORDINARY, STAGE_TIME_LIMIT},
	};
	const enum stage *order =
		orders[setter->statement.server->client->session.identity_goes_first];

	for (int i = 0; i < STAGES; i++)
		set_stage(setter, from, to, order[i]);
	if (setter->is_prepared)
		own_close(&setter->statement);
}

void setter_change(struct server *server, const struct purpose *purpose, struct span from,
                   struct span to, enum scope scope)
{
	struct setter setter = {.statement = {.server = server, .purpose = purpose},
	                        .scope = scope};

	set_all(&setter, from, to);
}

void setter_fill(struct server *server, const struct purpose *purpose, struct span set,
                 struct span by_value, enum scope scope)
{
	struct setter setter = {.statement = {.server = server, .purpose = purpose},
	                        .scope = scope,
	                        .only_fills = true,
	                        .by_value = by_value};

	set_all(&setter, settings_span(NULL), set);
}
