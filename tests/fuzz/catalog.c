/* catalog.c - a small database with one hazard of each kind. */
#include "catalog.h"

#include <stdlib.h>

const char usual_catalog[] = "h|UTF8|h|" CATALOG_FINGERPRINT "\n"
			     "u|count|d|i\n"
			     "c|now|d|s\n"
			     "u|nextval|d|v\n"
			     "c|lastval|d|v\n"
			     "u|setseed|d|v\n"
			     "c|set_config|d|v\n"
			     "u|pg_advisory_lock|d|v\n"
			     "c|pg_advisory_unlock_all|d|v\n"
			     "u|python|d|x\n"
			     "u|leak|d|u\n"
			     "u|leak|p|BEGIN SET app.x = 'leak'; END\n"
			     "r|leaky_view|c|leak\n"
			     "r|v\\303\\274|c|leak\n"
			     "w|child|c|leak\n"
			     "r|remote|f|now";

struct hazards *catalog_build(struct span rows)
{
	struct hazards_builder *builder = hazards_builder_new();
	struct error err;

	for (struct reader lines = reader_of(rows); lines.left > 0;) {
		struct buffer row = {0};

		write_columns(&row, take_until(&lines, '\n'));

		struct span exact = copy_exactly(buffer_span(&row));

		hazards_builder_add(builder, exact);
		free((void *)exact.bytes);
		buffer_free(&row);
	}

	struct hazards *list = hazards_builder_finish(builder, unexplained(&err));

	if (!list)
		check_explained(&err);
	return list;
}
