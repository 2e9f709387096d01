/* excerpt.h - the few rows of a table that matter most. */
#pragma once

#include "pgsluice/admin/table.h"

struct table_row {
	const struct table *table;
	struct span body;
};

/* The table must have that column. The bytes of SQL's NULL are NULL. */
struct span row_cell(const struct table_row *row, const char *column);
bool row_says(const struct table_row *row, const char *column, const char *text);

/* The whole part of a number that is not negative. NULL is 0. */
int64_t row_number(const struct table_row *row, const char *column);

#define RANK_OMITTED (-1)

struct excerpt_rule {
	size_t most;

	/* Higher comes first, and equals keep their order. Without it, all are equal. */
	int64_t (*rank)(const struct table_row *row);

	/* Of rows with the same key, only the first counts. Without it, all do. */
	struct span (*key)(const struct table_row *row);
};

/*
 * Fills `excerpt`, which is zeroed at first and the caller's to free, and says how many
 * rows there were to choose from. Lack of memory is left for table_check() to report.
 */
size_t table_excerpt(const struct table *table, const struct excerpt_rule *rule,
                     struct table *excerpt);
