/* interlude.c - gives a server other settings for a few requests. Threads: its worker. */
#include "pgsluice/proxy/interlude.h"

#include <stdio.h>

#include "pgsluice/sql/context.h"

#define TEXT(parameter) "pg_catalog.convert_from(" parameter ", 'SQL_ASCII')"

/* Fetching the first row reads the setting and changes it, and the second puts it back. */
static const char there_and_back[] = "SELECT pg_catalog.set_config(" TEXT(
	"$1") ", v, true) IS NULL FROM pg_catalog.unnest("
	      "ARRAY[" TEXT("$2") ", pg_catalog.current_setting(" TEXT("$1") ")]) AS v";

static void name_portal(char portal[SQL_NAME_SIZE], const char *setting)
{
	(void)snprintf(portal, SQL_NAME_SIZE, OWN_NAME " on %s", setting);
}

static bool may_differ(const char *name, const struct atom *usual, const struct atom *wanted)
{
	const char *from = settings_get(atom_span(usual), name);
	const char *to = settings_get(atom_span(wanted), name);

	return atom_span(usual).length == 0 || (from && to ? strcmp(from, to) != 0 : from != to);
}

/* No bytes for the server's default. */
static struct span value_in(const struct server *server, const struct atom *context,
                            const char *name)
{
	const char *value = settings_get(atom_span(context), name);

	if (!value)
		value = settings_get(settings_span(server->base), name);
	return value ? span_of_text(value) : (struct span){0};
}

void interlude_begin(struct server *server, const struct atom *usual, const struct atom *wanted)
{
	bool kept_unnamed = server->keeps_unnamed;
	char portal[SQL_NAME_SIZE];

	/* The unnamed statement may be the very one that is being prepared. */
	server->keeps_unnamed = true;

	struct own_statement statement = own_prepare(server, &for_errors, there_and_back);

	server->keeps_unnamed = kept_unnamed;
	for (size_t i = 0; i < CONTEXT_SETTINGS; i++) {
		const char *name = context_settings[i].name;

		if (!may_differ(name, usual, wanted))
			continue;

		const struct span values[] = {span_of_text(name), value_in(server, wanted, name)};

		name_portal(portal, name);
		own_bind(&statement, portal, values, ARRAY_LENGTH(values));
		own_fetch(&statement, portal, 1);
	}
}

void interlude_end(struct server *server, const struct atom *usual, const struct atom *wanted)
{
	struct own_statement statement = {server, &for_errors, .name = OWN_NAME};
	char portal[SQL_NAME_SIZE];

	for (size_t i = 0; i < CONTEXT_SETTINGS; i++) {
		if (!may_differ(context_settings[i].name, usual, wanted))
			continue;
		name_portal(portal, context_settings[i].name);
		own_fetch(&statement, portal, 0);
		write_target(ask_for(server, REQUEST_CLOSE, &for_errors), 'C', 'P', portal);
	}
	own_close(&statement);
}
