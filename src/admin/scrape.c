/* scrape.c - reads everything that /metrics reports. No sockets. Threads: the control thread. */
#include "pgsluice/admin/scrape.h"

#include <stdlib.h>
#include <time.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/proxy/diagnostics.h"
#include "pgsluice/proxy/proxy.h"

/* A series that is newer than the scrape waits for the next. */
static uint64_t *gauges_of(struct scrape *scrape, const char *database, const char *user)
{
	unsigned number = series_find(database, user, false);

	return scrape->pools[number < scrape->pool_count ? number : SERIES_OTHER].gauges;
}

static void raise_to(uint64_t *gauge, int64_t value)
{
	if (value > (int64_t)*gauge)
		*gauge = (uint64_t)value;
}

static void add_pool(struct scrape *scrape, const struct pool_row *row)
{
	uint64_t *gauges = gauges_of(scrape, row->database, row->user);
	unsigned size = (unsigned)row->settings.pool_size;

	gauges[GAUGE_CLIENTS] += row->clients_active + row->clients_waiting;
	gauges[GAUGE_WAITING_CLIENTS] += row->clients_waiting;
	raise_to(&gauges[GAUGE_LONGEST_WAIT], row->longest_wait);
	gauges[GAUGE_POOL_SIZE] += size;
	gauges[GAUGE_RESERVE_POOL_SIZE] += (unsigned)row->settings.reserve_pool_size;
	gauges[GAUGE_FULL_POOLS] += size > 0 && row->servers_active - row->servers_aside >= size;
	gauges[GAUGE_ACTIVE_SERVERS] += row->servers_active;
	gauges[GAUGE_IDLE_SERVERS] += row->servers_idle + row->servers_used + row->servers_tested;
	gauges[GAUGE_OPENING_SERVERS] += row->servers_login;
	gauges[GAUGE_CLOSING_SERVERS] += row->servers_closing;
}

static void add_hold(const struct holder_brief *hold, void *scrape)
{
	uint64_t *gauges = gauges_of(scrape, hold->database, hold->user);

	raise_to(&gauges[GAUGE_LONGEST_HOLD], hold->age);
	gauges[GAUGE_IDLE_IN_TRANSACTION] += hold->is_idle_in_transaction;
	gauges[GAUGE_PINNED] += hold->is_pinned;
}

static bool read_pools(struct scrape *scrape, const struct config *config, int64_t now,
                       struct error *err)
{
	struct pool_table table;

	if (!pool_table_read(&table, now, err))
		return false;

	/* A pool whose clients have only waited so far has counted nothing, and so has no series.
	 */
	for (size_t i = 0; i < table.count; i++)
		tally_series_of(config, table.rows[i].database, table.rows[i].user);
	scrape->process[PROCESS_POOLS] = table.count;
	scrape->pool_count = series_count();
	scrape->pools = calloc(scrape->pool_count, sizeof(*scrape->pools));
	for (size_t i = 0; scrape->pools && i < table.count; i++)
		add_pool(scrape, &table.rows[i]);
	pool_table_free(&table);
	if (!scrape->pools)
		return fail_out_of_memory(err);
	holders_visit(add_hold, scrape);
	for (unsigned i = 0; i < scrape->pool_count; i++)
		series_read(i, &scrape->pools[i].totals);
	return true;
}

const char *scrape_budget_name(const struct budget_row *row)
{
	if (row->level == BUDGET_HOST)
		return row->host;
	return row->level == BUDGET_DATABASE ? row->database : row->user;
}

/* Two samples with the same labels would spoil the whole scrape. */
static bool repeats(const struct budget_row *row, const struct budget_row *before)
{
	return row->level == before->level &&
	       strcmp(scrape_budget_name(row), scrape_budget_name(before)) == 0;
}

static void choose_budgets(struct budget_table *table, const struct config *config)
{
	int taken[BUDGET_POOL] = {0};
	size_t count = 0;

	for (const struct budget_row *row = table->rows; row < table->rows + table->count; row++) {
		if (row->level >= BUDGET_POOL ||
		    (count > 0 && repeats(row, &table->rows[count - 1])))
			continue;
		if (row->level == BUDGET_HOST ||
		    (row->limit > 0 && taken[row->level]++ < config->metrics_max_pools))
			table->rows[count++] = *row;
	}
	table->count = count;
}

bool scrape_read(struct scrape *scrape, const struct config *config, bool is_ready, int64_t now,
                 struct error *err)
{
	*scrape = (struct scrape){
		.process = {
			[PROCESS_EXISTS] = 1,
			[PROCESS_IS_READY] = is_ready,
			[PROCESS_IS_PAUSED] = pools_are_paused() || pools_any_database_is_paused(),
			[PROCESS_CPU_TIME] = (uint64_t)(clock() / (CLOCKS_PER_SEC / SECOND)),
			[PROCESS_CLIENTS] = proxy_client_count(),
			[PROCESS_MOST_CLIENTS] = (uint64_t)config->max_client_conn,
		}};
	for (int outcome = 0; outcome < LOGIN_OUTCOMES; outcome++)
		scrape->process[PROCESS_LOGINS + outcome] = tally_logins(outcome);
	if (!read_pools(scrape, config, now, err) || !budget_table_read(&scrape->budgets, err))
		return false;
	choose_budgets(&scrape->budgets, config);
	return true;
}

void scrape_free(struct scrape *scrape)
{
	free(scrape->pools);
	budget_table_free(&scrape->budgets);
}
