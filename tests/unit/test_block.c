/* test_block.c - where texts open and end transaction blocks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pgsluice/base/macros.h"
#include "pgsluice/sql/block.h"

static struct block_edges edges_of(const char *sql)
{
	return block_edges_of(span_of_text(sql), sql_dialect_of("UTF8", "on"));
}

static void the_first_and_last_edges_are_found(void **state)
{
	static const struct {
		const char *sql;
		enum block_edge first, last;
	} cases[] = {
		{"SELECT 'begin' AS begin", BLOCK_NO_EDGE, BLOCK_NO_EDGE},
		{"DO $$ BEGIN COMMIT; END $$", BLOCK_NO_EDGE, BLOCK_NO_EDGE},
		{"; /* c */ Start Transaction; SELECT 1", BLOCK_OPENS, BLOCK_OPENS},
		{"SELECT 1; BEGIN; ABORT WORK", BLOCK_NO_EDGE, BLOCK_ENDS},
		{"END TRANSACTION AND NO CHAIN; BEGIN", BLOCK_ENDS, BLOCK_OPENS},
		{"commit and chain", BLOCK_CHAINS, BLOCK_CHAINS},
		{"COMMIT AND", BLOCK_NO_EDGE, BLOCK_NO_EDGE},
		{"COMMIT PREPARED 'x'; ROLLBACK WORK TO s", BLOCK_NO_EDGE, BLOCK_NO_EDGE},
		{"PREPARE TRANSACTION 'x'", BLOCK_ENDS, BLOCK_ENDS},
		{"PREPARE transaction AS SELECT 1", BLOCK_NO_EDGE, BLOCK_NO_EDGE},
		{"BEGIN; CREATE PROCEDURE p() BEGIN ATOMIC SELECT 1; END", BLOCK_OPENS,
	         BLOCK_OPENS},
		{"COMMIT; SELECT 'unclosed", BLOCK_ENDS, BLOCK_OPENS},
		{"'unclosed", BLOCK_NO_EDGE, BLOCK_OPENS},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct block_edges edges = edges_of(cases[i].sql);

		if (edges.first != cases[i].first || edges.last != cases[i].last || edges.is_empty)
			fail_msg("%s", cases[i].sql);
	}
}

static void comments_and_semicolons_are_empty(void **state)
{
	(void)state;
	assert_true(edges_of("; -- BEGIN\n;").is_empty);
	assert_int_equal(edges_of("").last, BLOCK_NO_EDGE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_and_last_edges_are_found),
		cmocka_unit_test(comments_and_semicolons_are_empty),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
