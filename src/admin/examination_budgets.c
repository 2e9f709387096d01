/*
 * examination_budgets.c - finds the full budgets, and the pools that each one holds back.
 *
 * No sockets. Threads: the control thread.
 */
#include <sys/param.h>

#include "pgsluice/admin/examination.h"
#include "pgsluice/admin/scrape.h"

static bool is_at_host(const struct examination *examination, const struct pool_facts *pool,
                       const char *host)
{
	const struct budget_table *budgets = &examination->budgets;

	if (budgets->count < 2 || budgets->rows[1].level != BUDGET_HOST)
		return true;

	/* One that has no server must be waiting for some host, or else it matters to none. */
	if (pool->lent == 0)
		return pool->open == 0;
	for (const struct application_facts *each = pool->applications; each; each = each->next) {
		for (const struct hold_facts *hold = each->holds; hold; hold = hold->next) {
			const struct holder *holder =
				&examination->holders.rows[hold - examination->hold_facts];
			char address[ADDRESS_TEXT_SIZE];

			address_format(&holder->server_address, address);
			if (strcmp(address, host) == 0)
				return true;
		}
	}
	return false;
}

static bool is_under(const struct examination *examination, const struct pool_facts *pool,
                     const struct budget_row *row)
{
	if (row->level == BUDGET_HOST)
		return is_at_host(examination, pool, row->host);
	return strcmp(scrape_budget_name(row),
	              row->level == BUDGET_USER ? pool->role : pool->database) == 0;
}

static const char *setting_of(const struct budget_row *row, const struct config *config)
{
	if (row->ceiling > 0)
		return row->level == BUDGET_HOST ? "max_connections" : "its CONNECTION LIMIT";
	if (row->level != BUDGET_HOST)
		return row->level == BUDGET_USER ? "max_user_connections" : "max_db_connections";
	return row->limit == (unsigned)config->max_host_connections ? "max_host_connections"
	                                                            : "max_connections";
}

/* From the narrowest. A slot that is passing from one pool to another is not counted as used. */
void examine_budgets(struct examination *examination, const struct config *config)
{
	struct evidence *evidence = &examination->evidence;

	for (size_t n = examination->budgets.count; n-- > 0;) {
		const struct budget_row *row = &examination->budgets.rows[n];
		struct budget_facts *budget = &examination->budget_facts[n];
		unsigned limit = row->ceiling > 0 ? row->ceiling : row->limit;

		if (row->level == BUDGET_POOL || limit == 0 || row->waiting == 0 ||
		    row->used + (limit > 2) < limit)
			continue;
		*budget = (struct budget_facts){
			.next = evidence->budgets,
			.level = budget_level_name(row->level),
			.name = scrape_budget_name(row),
			.setting = setting_of(row, config),
			.limit = MAX(limit - MIN(row->monitors, limit), 1),
			.listening = row->aside,
		};
		evidence->budgets = budget;
		for (size_t i = 0; i < evidence->pool_count; i++) {
			struct pool_facts *pool = &evidence->pools[i];

			if (!pool->budget && is_under(examination, pool, row))
				pool->budget = budget;
		}
	}
}
