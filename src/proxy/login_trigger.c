/* login_trigger.c - finds what a login event trigger may have set. Threads: the server's worker. */
#include "pgsluice/proxy/login_trigger.h"

#include "pgsluice/proxy/effects.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/probe.h"
#include "pgsluice/session/settings.h"

#define FIRST_VERSION 17

/* A value in link.touched. */
#define BEYOND_RIGHTS "beyond rights"

/* clang-format off */

#define EQ " OPERATOR(pg_catalog.=) "
#define TRIGGERS "pg_catalog.pg_event_trigger WHERE evtevent" EQ "'login'"

/*
 * No view lists custom settings, so the candidates are the dotted words in the triggers' functions
 * and in those that they name. The trigger may have changed search_path, hence our own.
 */
static const char names_query[] =
	"SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL jit = off;"
	"WITH RECURSIVE code (body) AS ("
	"  SELECT lower(prosrc) FROM pg_proc WHERE oid IN (SELECT evtfoid FROM " TRIGGERS ")"
	"  UNION SELECT lower(concat(prosrc, pg_get_function_sqlbody(oid))) COLLATE \"C\""
	"    FROM code, pg_proc WHERE oid >= 16384 AND strpos(body, lower(proname)) > 0)"
	"SELECT word[1], '" TOUCHED_BY_SET "' FROM code,"
	"  regexp_matches(replace(body, '\"', ''), '[a-z0-9_]+(?:[.][a-z0-9_]+)+', 'g') AS word"
	"  WHERE word[1] NOT IN (SELECT lower(name) FROM pg_settings)"
	"    AND current_setting(word[1], true) <> ''"
	" UNION SELECT lower(name), '" BEYOND_RIGHTS "' FROM pg_settings"
	"  WHERE source = 'session' AND context = 'superuser'"
	"    AND NOT has_parameter_privilege(session_user, name, 'SET')";

/* clang-format on */

static bool on_trigger(struct server *server, const struct ledger_entry *entry, uint8_t type,
                       struct span body)
{
	(void)entry;
	(void)body;
	if (type == 'D')
		server->link.effects |= EFFECT_UNKNOWN;
	return false;
}

void login_trigger_ask(struct server *server)
{
	static const struct purpose purpose = {ROUTE_NOBODY, on_trigger, NULL};
	const char *version = settings_get(settings_span(server->reported), "server_version");

	if (version && strtol(version, NULL, 10) >= FIRST_VERSION)
		write_query(ask_for(server, REQUEST_QUERY, &purpose), "SELECT FROM " TRIGGERS);
}

static bool on_name(struct server *server, const struct ledger_entry *entry, uint8_t type,
                    struct span body)
{
	struct reader row = reader_of(body);
	struct buffer bytes = {0};
	struct setting_pair pair;

	(void)entry;
	if (type != 'D')
		return false;
	read_u16(&row);
	for (int column = 0; column < 2; column++) {
		write_bytes(&bytes, read_value(&row));
		write_u8(&bytes, 0);
	}

	struct reader texts = reader_of(buffer_span(&bytes));

	if (settings_next(&texts, &pair) && !bytes.failed)
		settings_put(&server->link.touched, pair.name, pair.value);
	else
		server->link.touched.failed = true;
	buffer_free(&bytes);
	return false;
}

static void after_names(struct server *server)
{
	if (server->errand_has_failed)
		server_log(server, LEVEL_WARNING, "could not read what a login trigger sets: %s",
		           server->failure.text);
	probe_start(server);
}

bool login_trigger_follow(struct server *server)
{
	static const struct purpose purpose = {ROUTE_NOBODY, on_name, NULL};

	if (!(server->link.effects & EFFECT_UNKNOWN))
		return false;
	errand_query(server, &purpose, names_query, after_names);
	return true;
}

void login_trigger_trim(const struct server *server, struct buffer *base)
{
	struct reader touched = reader_of(buffer_span(&server->link.touched));
	struct setting_pair pair;

	while (settings_next(&touched, &pair)) {
		if (strcmp(pair.value, BEYOND_RIGHTS) != 0)
			continue;
		settings_put(base, pair.name, NULL);
		server_log(server, LEVEL_WARNING,
		           "a login trigger sets \"%s\", which cannot be kept because the user may"
		           " not set it; use ALTER ROLE ... SET",
		           pair.name);
	}
}
