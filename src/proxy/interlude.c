/* interlude.c - gives a server other settings for a few requests. Threads: its worker. */
#include "pgsluice/proxy/interlude.h"

#include <stdio.h>

#define TEXT(parameter) "pg_catalog.convert_from(" parameter ", 'SQL_ASCII')"

/* Fetching the first row reads the setting and changes it, and the second puts it back. */
static const char there_and_back[] = "SELECT pg_catalog.set_config(" TEXT(
	"$1") ", v, true) IS NULL FROM pg_catalog.unnest("
	      "ARRAY[" TEXT("$2") ", pg_catalog.current_setting(" TEXT("$1") ")]) AS v";

static void name_portal(char portal[SQL_NAME_SIZE], const char *setting)
{
	(void)snprintf(portal, SQL_NAME_SIZE, OWN_NAME " on %s", setting);
}

void interlude_begin(struct server *server, const struct atom *usual, const struct atom *wanted)
{
	struct settings_comparison comparison =
		settings_compare(settings_span(usual), settings_span(wanted));
	struct setting_difference difference;
	bool kept_unnamed = server->keeps_unnamed;
	char portal[SQL_NAME_SIZE];

	/* The unnamed statement may be the very one that is being prepared. */
	server->keeps_unnamed = true;

	struct own_statement statement = own_prepare(server, &for_errors, there_and_back);

	server->keeps_unnamed = kept_unnamed;
	while (settings_next_difference(&comparison, &difference)) {
		const struct span values[] = {span_of_text(difference.name),
		                              difference.to ? span_of_text(difference.to)
		                                            : (struct span){0}};

		name_portal(portal, difference.name);
		own_bind(&statement, portal, values, ARRAY_LENGTH(values));
		own_fetch(&statement, portal, 1);
	}
}

void interlude_end(struct server *server, const struct atom *usual, const struct atom *wanted)
{
	struct settings_comparison comparison =
		settings_compare(settings_span(usual), settings_span(wanted));
	struct setting_difference difference;
	struct own_statement statement = {server, &for_errors, .name = OWN_NAME};
	char portal[SQL_NAME_SIZE];

	while (settings_next_difference(&comparison, &difference)) {
		name_portal(portal, difference.name);
		own_fetch(&statement, portal, 0);
		write_target(ask_for(server, REQUEST_CLOSE, &for_errors), 'C', 'P', portal);
	}
	own_close(&statement);
}
