/*
 * status.c - the figures of the status page: a timeline, and an excerpt of each table.
 *
 * However many people look, the pools are read at most once a second.
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/status.h"

#include "pgsluice/admin/excerpt.h"
#include "pgsluice/admin/show.h"
#include "pgsluice/admin/table_json.h"
#include "pgsluice/admin/timeline.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/proxy/sweep.h"

#define FRESH_FOR SECOND

/* Ranks */

/* Where clients wait, and then the fullest. */
static int64_t pressure(int64_t waiting, int64_t used, int64_t limit)
{
	const int64_t full = 1000;

	if (waiting > 0)
		return full + waiting;
	if (limit == 0)
		return used > 0;
	return used < limit ? used * full / limit : full;
}

static int64_t rank_pool(const struct table_row *row)
{
	return pressure(row_number(row, "waiting"), row_number(row, "active"),
	                row_number(row, "pool_size"));
}

static int64_t rank_budget(const struct table_row *row)
{
	if (row_says(row, "level", "pool"))
		return RANK_OMITTED;

	int64_t limit = row_number(row, "limit");
	int64_t used = row_number(row, "used");

	if (limit == 0 && !row_says(row, "level", "host"))
		return RANK_OMITTED;

	/* Below its limit, it is not what they wait for. */
	return pressure(limit > 0 && used >= limit ? row_number(row, "waiting") : 0, used, limit);
}

static int64_t rank_host(const struct table_row *row)
{
	return !row_says(row, "state", "up") && !row_says(row, "state", "untried");
}

/* SHOW HOSTS repeats an address for each database that is there. */
static struct span host_of(const struct table_row *row)
{
	struct span address = row_cell(row, "address");

	return address.bytes ? address : row_cell(row, "host");
}

/* In session mode the oldest holders are idle, and say nothing. */
static int64_t rank_holder(const struct table_row *row)
{
	return !row_says(row, "state", "idle");
}

static int64_t rank_application(const struct table_row *row)
{
	return row_says(row, "kind", "application") ? 0 : RANK_OMITTED;
}

static int64_t rank_shape(const struct table_row *row)
{
	return row_says(row, "kind", "shape") ? 0 : RANK_OMITTED;
}

static int64_t rank_incident(const struct table_row *row)
{
	if (row_cell(row, "ended").bytes)
		return 0;
	return row_says(row, "kind", "exhaustion") ? 2 : 1;
}

/* Sections */

static const struct section {
	const char *name;
	show_function *fill; /* NULL for the table of the section before */
	struct excerpt_rule rule;
} sections[] = {
	{"advice", show_advice, {.most = 5}},
	{"holders", show_holders, {.most = 10, .rank = rank_holder}},
	{"applications", show_top, {.most = 10, .rank = rank_application}},
	{"shapes", NULL, {.most = 10, .rank = rank_shape}},
	{"incidents", show_incidents, {.most = 10, .rank = rank_incident}},
	{"budgets", show_budgets, {.most = 10, .rank = rank_budget}},
	{"hosts", show_hosts, {.most = 10, .rank = rank_host, .key = host_of}},
};

static const struct section pools_section = {"pools", NULL, {.most = 10, .rank = rank_pool}};

static const struct column pool_columns[] = {
	{"database", COLUMN_TEXT},  {"user", COLUMN_TEXT},           {"pool_mode", COLUMN_TEXT},
	{"clients", COLUMN_INT4},   {"waiting", COLUMN_INT4},        {"active", COLUMN_INT4},
	{"pool_size", COLUMN_INT4}, {"oldest_wait_ms", COLUMN_INT4}, {"paused", COLUMN_INT4},
};

static void fill_pools(struct table *table, const struct pool_table *pools)
{
	bool are_all_paused = pools_are_paused();
	bool is_any_paused = pools_any_database_is_paused();

	table_columns(table, pool_columns, ARRAY_LENGTH(pool_columns));
	for (const struct pool_row *pool = pools->rows; pool < pools->rows + pools->count; pool++) {
		table_text(table, pool->database);
		table_text(table, pool->user);
		table_text(table, pool_mode_name(pool->settings.pool_mode));
		table_int4(table, pool->clients_active + pool->clients_waiting);
		table_int4(table, pool->clients_waiting);
		table_int4(table, pool->servers_active - pool->servers_aside);
		table_int4(table, pool->settings.pool_size);
		table_int4(table, pool->longest_wait / MILLISECOND);
		table_int4(table,
		           are_all_paused || (is_any_paused && pools_pause_number(pool->database)));
	}
}

static bool write_section(const struct section *section, struct show *show, struct buffer *out)
{
	struct table excerpt = {0};

	if (section->fill) {
		table_free(&show->table);
		show->has_console_row = false;
		if (!section->fill(show))
			return false;
	}
	buffer_printf(out, ",\n\"%s\":{\"count\":%zu,\"rows\":", section->name,
	              table_excerpt(&show->table, &section->rule, &excerpt));

	bool ok = table_write_json(&excerpt, out, show->err);

	buffer_append_text(out, "}");
	table_free(&excerpt);
	return ok;
}

static const char *state_of(const struct page *page)
{
	if (page->is_leaving)
		return "leaving";
	if (sweep_is_suspended())
		return "suspended";
	if (pools_are_paused())
		return "paused";
	return pools_any_database_is_paused() ? "partly paused" : "active";
}

static bool write_figures(struct page *page, struct buffer *out)
{
	struct show show = page_show(page);
	struct pool_table pools;

	if (!pool_table_read(&pools, page->now, show.err))
		return false;
	timeline_add(&pools, page->now);
	fill_pools(&show.table, &pools);
	pool_table_free(&pools);

	buffer_printf(out,
	              "{\"version\":\"%s\",\"state\":\"%s\",\"clients\":%zu,\"max_clients\":%d,\n"
	              "\"timeline\":",
	              PGSLUICE_VERSION, state_of(page), proxy_client_count(),
	              show.config->max_client_conn);
	timeline_write(page->now, out);

	bool ok = write_section(&pools_section, &show, out);

	for (size_t i = 0; ok && i < ARRAY_LENGTH(sections); i++)
		ok = write_section(&sections[i], &show, out);
	buffer_append_text(out, "}\n");
	table_free(&show.table);
	return ok && (!out->failed || fail_out_of_memory(show.err));
}

enum page_status status_serve_figures(struct page *page)
{
	static struct buffer latest;
	static int64_t read_at;

	if (buffer_length(&latest) == 0 || page->now - read_at >= FRESH_FOR) {
		buffer_free(&latest);
		read_at = page->now;
		if (!write_figures(page, &latest)) {
			buffer_free(&latest);
			return PAGE_FAILED;
		}
	}
	buffer_append(&page->body, buffer_bytes(&latest), buffer_length(&latest));
	return PAGE_OK;
}
