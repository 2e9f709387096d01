/*
 * routes.c - the table of HTTP's routes.
 *
 * It denies by default: a row that does not say otherwise needs a password.
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/routes.h"

#include "pgsluice/admin/metrics.h"
#include "pgsluice/admin/status.h"
#include "pgsluice/admin/table_json.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define JSON "application/json"

static enum page_status serve_health(struct page *page)
{
	buffer_append_text(&page->body, "ok\n");
	return PAGE_OK;
}

/* A pause or a server that is down leaves it ready: another instance could do no better. */
static enum page_status serve_readiness(struct page *page)
{
	if (!page->is_leaving)
		return serve_health(page);
	fail(&page->error, "pooler is shutting down");
	return PAGE_UNAVAILABLE;
}

static enum page_status serve_metrics(struct page *page)
{
	struct scrape scrape;
	bool ok = scrape_read(&scrape, page->console->hooks.config(), !page->is_leaving, page->now,
	                      &page->error);

	if (ok)
		metrics_write(&scrape, &page->body);
	scrape_free(&scrape);
	return ok ? PAGE_OK : PAGE_FAILED;
}

struct show page_show(struct page *page)
{
	return (struct show){
		.console = page->console,
		.config = page->console->hooks.config(),
		.now = page->now,
		.err = &page->error,
	};
}

static enum page_status serve_table(struct page *page)
{
	show_function *fill = show_for_readers(page->rest);
	struct show show = page_show(page);

	if (!fill) {
		fail(&page->error, "no such table; the console's SHOW HELP lists them");
		return PAGE_NOT_FOUND;
	}

	bool ok = fill(&show) && table_write_json(&show.table, &page->body, &page->error);

	table_free(&show.table);
	return ok ? PAGE_OK : PAGE_FAILED;
}

static const struct route routes[] = {
	{.path = "/metrics",
         .is_public = true,
         .checks_host = true,
         .content_type = METRICS_CONTENT_TYPE,
         .serve = serve_metrics},
	{.path = "/healthz", .is_public = true, .content_type = PLAIN_TEXT, .serve = serve_health},
	{.path = "/readyz",
         .is_public = true,
         .content_type = PLAIN_TEXT,
         .serve = serve_readiness},
	{.path = "/", .serve = status_serve_file},
	{.path = "/page/", .is_prefix = true, .serve = status_serve_file},
	{.path = "/api/status", .content_type = JSON, .serve = status_serve_figures},
	{.path = "/api/", .is_prefix = true, .content_type = JSON, .serve = serve_table},
};

const struct route *route_find(const char *path)
{
	for (const struct route *route = routes; route < routes + ARRAY_LENGTH(routes); route++) {
		size_t length = strlen(route->path);

		if (strncmp(path, route->path, length) == 0 && (route->is_prefix || !path[length]))
			return route;
	}
	return NULL;
}
