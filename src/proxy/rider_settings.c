/* rider_settings.c - lets riders whose settings differ share a server. Threads: their worker. */
#include "pgsluice/proxy/rider_settings.h"

#include "pgsluice/proxy/setter.h"
#include "pgsluice/session/settings.h"

/* A plain read cannot see application_name. */
static bool next_visible_difference(struct settings_comparison *comparison,
                                    struct setting_difference *difference)
{
	while (settings_next_difference(comparison, difference)) {
		if (strcmp(difference->name, "application_name") != 0)
			return true;
	}
	return false;
}

static bool can_lend(const struct server *server, const struct atom *wanted)
{
	struct span has = settings_span(server->settings);
	struct settings_comparison comparison = settings_compare(has, settings_span(wanted));
	struct setting_difference difference;

	/* A reset would lose what connect_query set, and another role may not be allowed to set. */
	if (server->base || settings_have_identity(has))
		return false;
	while (next_visible_difference(&comparison, &difference)) {
		if (!setting_is_custom(difference.name))
			return false;
	}
	return true;
}

bool rider_settings_suit(struct client *client, struct server *server)
{
	const struct session *session = &client->session;

	if (session->settings == server->settings && session->heard == server->reported)
		return true;
	if (!client->likeness)
		client->likeness = calloc(1, sizeof(*client->likeness));
	return client->likeness &&
	       (settings_are_alike(session->settings, &client->likeness->settings, server->settings,
	                           &server->likeness.settings) ||
	        can_lend(server, session->settings)) &&
	       settings_are_alike(session->heard, &client->likeness->reported, server->reported,
	                          &server->likeness.reported);
}

bool rider_settings_lend(struct server *server, const struct purpose *purpose,
                         const struct atom *from, const struct atom *to)
{
	struct settings_comparison comparison =
		settings_compare(settings_span(from), settings_span(to));
	struct setting_difference difference;
	struct setter setter = {.statement = {.server = server, .purpose = purpose},
	                        .scope = FOR_TRANSACTION};

	while (next_visible_difference(&comparison, &difference))
		setter_set(&setter, difference.name, difference.to);
	return setter.is_prepared;
}
