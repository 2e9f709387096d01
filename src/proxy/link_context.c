/* link_context.c - under which settings a server would read a text now. Threads: its worker. */
#include "pgsluice/proxy/link_context.h"

#include "pgsluice/catalog/effect.h"
#include "pgsluice/proxy/link.h"
#include "pgsluice/session/settings.h"

static bool has_run_since_report(const struct link *link)
{
	return link->has_set || link->group_has_result;
}

/* Code that could not be read seldom changes them, so after that alone they are not lost. */
static bool is_lost(const struct link *link)
{
	return (link->effects & (EFFECT_UNREPORTED_CONTEXT | EFFECT_ANY_SETTING)) ||
	       ((link->effects & EFFECT_CONTEXT) && has_run_since_report(link));
}

bool link_context_is_in_doubt(const struct server *server)
{
	const struct link *link = &server->link;

	return is_lost(link) || ((link->effects & EFFECT_UNSEEN) && has_run_since_report(link));
}

static struct atom *last_heard(const struct client *client)
{
	return statement_context_of(settings_span(client->session.heard),
	                            settings_span(client->session.settings));
}

struct atom *link_context(const struct server *server, const struct client *client,
                          const struct statement *statement)
{
	struct atom *before = statement->key.context;

	/* Keeping an empty one keeps the copies that were made with it. */
	if (is_lost(&server->link) && statement_depends_on_context(statement))
		return before && atom_span(before).length == 0 ? atom_ref(before)
		                                               : atom_private(span_of_text(""));

	struct atom *context = last_heard(client);

	if (context &&
	    ((server->link.effects & EFFECT_SETTINGS) || link_context_is_in_doubt(server)))
		atom_move(&context, atom_private(atom_span(context)));
	return context;
}

bool link_context_is_foreign(const struct server *server, const struct client *client,
                             const struct statement *statement)
{
	struct span first = settings_span(statement->key.context);

	if (first.length == 0 || !statement_depends_on_context(statement))
		return false;
	if (link_context_is_in_doubt(server) ||
	    ((server->link.effects & (EFFECT_CONTEXT | EFFECT_UNSEEN)) && link_owes_client(server)))
		return true;

	struct atom *context = last_heard(client);
	bool is_foreign = !context || !span_equals(first, atom_span(context));

	atom_unref(context);
	return is_foreign;
}
