/* A record of a live upgrade. One that is accepted is written back as the same bytes. */
#include "fuzz.h"
#include "pgsluice/catalog/verdict.h"
#include "pgsluice/session/record.h"

static void check_items(struct span list, enum record_type type)
{
	struct reader reader = reader_of(list);
	struct record item = {.type = type};
	struct buffer again = {0};

	while (record_next_item(&reader, &item))
		record_write_item(&again, &item);
	CHECK(reader_done(&reader) && span_equals(buffer_span(&again), list));
	buffer_free(&again);
}

static void check_hazards(struct span bytes)
{
	struct hazards *list = hazards_read(bytes);
	struct buffer names = {0};
	struct verdict verdict;

	hazards_setting_names(list, &names);
	CHECK(buffer_length(&names) == 0 || buffer_bytes(&names)[buffer_length(&names) - 1] == 0);
	judge(list, span_of_text("INSERT INTO t SELECT f(a.b) FROM v"),
	      sql_dialect_of("UTF8", NULL), &verdict);
	CHECK(verdict.statements == 1 && verdict.read != READ_PLAIN);
	verdict_free(&verdict);
	buffer_free(&names);
	hazards_unref(list);
}

void fuzz(struct reader *input)
{
	enum {
		HEADER_SIZE = 3
	};
	struct span bytes = read_rest(input);
	struct buffer again = {0};
	struct record record;
	struct error err;

	if (!record_read(bytes, &record, unexplained(&err))) {
		check_explained(&err);
		return;
	}
	CHECK(record.type < RECORD_STATEMENT && record_descriptors(record.type) <= 2);
	record_write(&again, &record);
	CHECK(again.memory);
	CHECK(span_equals(span_after(buffer_span(&again), HEADER_SIZE),
	                  span_after(bytes, HEADER_SIZE)));
	check_items(record.client.statements, RECORD_STATEMENT);
	check_items(record.server.copies, RECORD_COPY);
	check_items(record.server.aliases, RECORD_ALIAS);
	check_hazards(record.database.hazards);
	CHECK(!record_read(span_first(bytes, bytes.length - 1), &record, &err));
	buffer_free(&again);
}
