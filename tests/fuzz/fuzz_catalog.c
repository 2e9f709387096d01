/* A statement, and then the rows of a hazard list, with functions' bodies and stored trees. */
#include "catalog.h"
#include "pgsluice/catalog/verdict.h"

static void check_alike(const struct hazards *list, const struct hazards *copy, struct span sql)
{
	struct sql_dialect dialect = {SQL_ENCODING_UTF8, true};
	struct verdict a;
	struct verdict b;

	judge(list, sql, dialect, &a);
	judge(copy, sql, dialect, &b);
	CHECK(a.effects == b.effects && a.read == b.read);
	CHECK(span_equals(buffer_span(&a.setting_changes), buffer_span(&b.setting_changes)));
	CHECK(a.read != READ_PLAIN || !(a.effects & EFFECTS_OF_STATE));
	verdict_free(&a);
	verdict_free(&b);
}

/* More rows take no hazard away, unless they define a function that was unknown. */
static void check_growth(const struct hazards *list, struct span rows, struct span sql)
{
	struct sql_dialect dialect = {SQL_ENCODING_UTF8, true};
	const uint8_t *cut = memrchr(rows.bytes, '\n', rows.length);
	struct hazards *less = cut ? catalog_build(span_first(rows, cut - rows.bytes)) : NULL;
	struct verdict before;
	struct verdict after;

	judge(less, sql, dialect, &before);
	judge(list, sql, dialect, &after);
	if (less && !((before.effects | after.effects) & EFFECT_UNKNOWN))
		CHECK((after.effects & before.effects) == before.effects);
	verdict_free(&before);
	verdict_free(&after);
	hazards_unref(less);
}

void fuzz(struct reader *input)
{
	struct span sql = take_until(input, '\n');
	struct span rows = read_rest(input);
	struct hazards *list = catalog_build(rows);
	struct buffer bytes = {0};

	if (!list)
		return;
	CHECK(hazards_summarize(list).hazardous <= hazards_summarize(list).names);
	check_growth(list, rows, sql);
	hazards_write(list, &bytes);

	struct hazards *copy = hazards_read(buffer_span(&bytes));

	CHECK(copy);
	check_alike(list, copy, sql);
	hazards_unref(copy);
	hazards_unref(list);
	buffer_free(&bytes);
}
