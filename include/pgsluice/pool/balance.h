/* balance.h - every budget and what is drawn on it, for the console. Threads: any. */
#pragma once

#include "pgsluice/config/config.h"
#include "pgsluice/pool/host.h"

enum budget_level {
	BUDGET_HOST,
	BUDGET_DATABASE,
	BUDGET_USER,
	BUDGET_POOL,
};

static inline const char *budget_level_name(enum budget_level level)
{
	static const char *const levels[] = {
		[BUDGET_HOST] = "host",
		[BUDGET_DATABASE] = "database",
		[BUDGET_USER] = "user",
		[BUDGET_POOL] = "pool",
	};

	return levels[level];
}

/* A name that does not apply is "", and a limit that does not is 0. */
struct budget_row {
	enum budget_level level;
	char host[HOST_ADDRESS_SIZE]; /* one of its addresses */
	char database[CONFIG_DATABASE_NAME_LIMIT + 1];
	char user[CONFIG_USER_NAME_LIMIT + 1];
	unsigned limit;
	unsigned minimum;
	unsigned used;
	unsigned lent; /* of those used: beyond what it is sure of, so they may be called back */
	unsigned waiting;
	unsigned ceiling;         /* as many as PostgreSQL has just had room for */
	unsigned max_connections; /* as a host has reported */
	unsigned instances;       /* that share a host */
	unsigned monitors;        /* of those used */
	unsigned aside;           /* likewise: outside every pool_size */
};

struct budget_table {
	struct budget_row *rows;
	size_t count;
};

/* By level, then by name. The caller frees the table, which is left empty on failure. */
bool budget_table_read(struct budget_table *table, struct error *err);
void budget_table_free(struct budget_table *table);
