/* Verdicts on statements, under hazard lists built from rows such as query.c describes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/catalog/memo.h"

#include <cmocka.h>

#define WRITES EFFECT_SEQUENCE_WRITE
#define CREATES (EFFECT_TEMP | EFFECT_SEQUENCE_WRITE)
#define NEW (EFFECT_UNKNOWN | EFFECT_NEW_FUNCTION)
#define COMPUTED (EFFECT_SETTINGS | EFFECT_UNKNOWN)

#define TEXT_CONSTANT "{CONST :constisnull false :constvalue 7 [ 28 0 0 0 116 46 120 ]}"
#define SET_CONFIG_TREE(name, is_local)                                                            \
	"{FUNCEXPR :funcid 2078 :funcresulttype 25 :args (" name " {X :name \\\\} :y {Y}} "        \
	"{CONST :constvalue 1 [ " is_local " 0 0 0 ]}) :location 1}"

/* Columns are separated by "|". */
static const char *const usual_rows[] = {
	"u|count|d|i",
	"u|lower|d|i",
	"c|now|d|s",
	"c|pg_backend_pid|d|s",
	"u|pg_sleep|d|v",
	"u|nextval|d|v",
	"c|lastval|d|v",
	"u|setseed|d|v",
	"c|set_config|d|v",
	"u|pg_advisory_lock|d|v",
	"u|pg_advisory_xact_lock|d|v",
	"c|pg_advisory_unlock_all|d|v",
	"c|table_to_xml|d|s",
	"c|format|d|s",
	"u|python|d|x",
	"c|touch|d|u",
	"c|touch|p|BEGIN IF (NEW.a > 0) THEN NEW.updated_at := now(); END IF; RETURN NEW; END",
	"w|t|c|touch",
	"u|leak|d|u",
	"u|leak|p|BEGIN SET app.x = 1; RETURN outer_leak(); END",
	"c|outer_leak|d|u",
	"c|outer_leak|s|SELECT public.leak(1)",
	"r|leaky_view|c|outer_leak",
	"r|view_of_view|b|leaky_view",
	"r|good_view|b|t",
	"w|child|c|leak",
	"w|parent|w|child",
	"r|view_of_child|b|child",
	"p|indexed|c|touch",
	"r|locking_view|c|pg_advisory_lock",
	"c|handler|d|v",
	"r|remote|f|handler",
	"r|v\\303\\274|c|leak",
	"r|constant_view|t|" SET_CONFIG_TREE(TEXT_CONSTANT, "0"),
	"r|local_view|t|" SET_CONFIG_TREE("{VAR}", "1"),
	"r|computed_view|t|" SET_CONFIG_TREE("{OPEXPR :args (" TEXT_CONSTANT ")}", "0"),
	"q|operator ===|c|touch",
	NULL,
};

static struct hazards *list;
static struct sql_dialect dialect;
static struct verdict verdict;

static void append_column(struct buffer *row, const char *text, size_t length)
{
	uint8_t size[] = {0, 0, (uint8_t)(length >> 8), (uint8_t)length};

	buffer_append(row, size, sizeof(size));
	buffer_append(row, text, length);
}

static void add_row(struct hazards_builder *builder, const char *text)
{
	struct buffer row = {0};

	buffer_append(&row, "\0\4", 2);
	for (size_t length;; text += length + 1) {
		length = strcspn(text, "|");
		append_column(&row, text, length);
		if (!text[length])
			break;
	}
	hazards_builder_add(builder, buffer_span(&row));
	buffer_free(&row);
}

static struct hazards_builder *usual_builder(const char *header)
{
	struct hazards_builder *builder = hazards_builder_new();

	add_row(builder, header);
	for (const char *const *row = usual_rows; *row; row++)
		add_row(builder, *row);
	return builder;
}

static void adopt(struct hazards_builder *builder)
{
	struct error err;

	hazards_unref(list);
	list = builder ? hazards_builder_finish(builder, &err) : NULL;
	assert_true(list || !builder);
}

static void adopt_with(const char *row, const char *other_row)
{
	struct hazards_builder *builder = usual_builder("h|UTF8||1 2");

	add_row(builder, row);
	if (other_row)
		add_row(builder, other_row);
	adopt(builder);
}

static int set_up(void **state)
{
	(void)state;
	dialect = sql_dialect_of("UTF8", "on");
	adopt(usual_builder("h|UTF8||1 2"));
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	adopt(NULL);
	verdict_free(&verdict);
	return 0;
}

/* The text is given without its terminator, so that a sanitizer sees any read beyond it. */
static const struct verdict *on(const char *sql)
{
	size_t length = strlen(sql);
	uint8_t *copy = malloc(length + !length);

	assert_non_null(copy);
	for (size_t i = 0; i < length; i++)
		copy[i] = (uint8_t)sql[i];
	verdict_free(&verdict);
	judge(list, (struct span){copy, length}, dialect, &verdict);
	free(copy);
	return &verdict;
}

#define EACH(field, expected, ...)                                                                 \
	for (const char *const *each = (const char *const[]){__VA_ARGS__, NULL}; *each; each++)    \
	check_field(*each, on(*each)->field, expected)

static void check_field(const char *sql, unsigned found, unsigned expected)
{
	if (found != expected)
		fail_msg("%s: %#x instead of %#x", sql, found, expected);
}

/* A reset has a minus before its name. */
static const char *settings_of(const char *sql)
{
	static char text[1 << 20];
	struct reader changes = reader_of(buffer_span(&on(sql)->setting_changes));
	struct setting_change change;
	size_t length = 0;

	text[0] = '\0';
	while (verdict_next_setting_change(&changes, &change)) {
		length += (size_t)snprintf(text + length, sizeof(text) - length, "%s%s ",
		                           change.kind == SETTING_SET ? "" : "-", change.name);
		assert_true(length < sizeof(text));
	}
	return text;
}

static void ordinary_statements_leave_nothing(void **state)
{
	(void)state;
	EACH(effects, 0, "SELECT a FROM t FOR NO KEY UPDATE",
	     "SELECT 'set_config(1,2,3)' -- leak()", "SELECT pg_advisory_xact_lock(1)",
	     "SELECT leak FROM child", "COPY child TO STDOUT",
	     "SET LOCAL app.x = 1; SET TRANSACTION READ ONLY; SET CONSTRAINTS ALL DEFERRED",
	     "DECLARE c CURSOR WITHOUT HOLD FOR TABLE pg_settings", "PREPARE TRANSACTION 'x'",
	     "GRANT EXECUTE ON FUNCTION leak(int) TO r", "NOTIFY c");
	EACH(effects, WRITES, "UPDATE t SET a = 1", "INSERT INTO t (a) SELECT a FROM child",
	     "INSERT INTO s.t AS x (a) VALUES (1) ON CONFLICT (a) DO UPDATE SET (a) = ROW(1)",
	     "MERGE INTO t USING u ON true WHEN NOT MATCHED THEN INSERT (a) VALUES (1)",
	     "SELECT nextval('s')");
}

static void the_text_shows_state(void **state)
{
	(void)state;
	EACH(effects, EFFECT_SETTINGS, "SET a = 1", "set session role r", "RESET ALL",
	     "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY", "SET local.x = 1",
	     "SELECT 1; SET transaction.x TO 1", "SELECT set_config('a', 'b', true AND false)");
	EACH(effects, EFFECT_SETTINGS | EFFECT_ANY_SETTING | WRITES,
	     "UPDATE pg_catalog.pg_settings SET setting = 1");
	EACH(effects, EFFECT_UNPINS, "SELECT pg_advisory_unlock_all()");
	EACH(effects, EFFECT_ADVISORY, "SELECT (1::bigint).pg_advisory_lock");
	EACH(effects, EFFECT_LISTEN, "LISTEN c");
	EACH(effects, EFFECT_UNLISTEN, "UNLISTEN *");
	EACH(effects, EFFECT_UNLISTEN | NEW, "SELECT pg_listening_channels()");
	EACH(effects, EFFECT_SEQUENCE_READ, "SELECT lastval()");
	EACH(effects, EFFECT_COPY_IN | WRITES, "COPY t (a) FROM STDIN (FORMAT csv)",
	     "COPY t FROM stdout");
	EACH(effects, EFFECT_UNPINS, "CLOSE ALL", "DISCARD TEMP");
	EACH(effects, CREATES | EFFECT_DDL, "CREATE TABLE u (a sometype(3))",
	     "CREATE FUNCTION leak() BEGIN ATOMIC SELECT setseed(1); END");
}

static void pins_are_certain_only_in_the_text_itself(void **state)
{
	(void)state;
	EACH(effects, CREATES | EFFECT_PINS, "CREATE TEMP TABLE u ()",
	     "CREATE OR REPLACE LOCAL TEMPORARY VIEW v AS SELECT",
	     "CREATE TABLE IF NOT EXISTS pg_temp.u ()", "SELECT 1 AS insert INTO TEMP u");
	EACH(effects, CREATES, "CREATE TEMP TABLE u () ON COMMIT DROP",
	     "EXPLAIN CREATE TEMP TABLE u AS SELECT", "DO 'BEGIN CREATE TEMP TABLE u (); END'");
	EACH(effects, EFFECT_TEMP, "SELECT 1 INTO u", "SELECT 1 INTO temp FROM t");
	EACH(effects, EFFECT_ADVISORY | EFFECT_PINS, "SELECT pg_catalog.\"pg_advisory_lock\"(1)");
	EACH(effects, EFFECT_ADVISORY, "EXPLAIN SELECT pg_advisory_lock(1)", "TABLE locking_view");
	EACH(effects, EFFECT_CURSOR | EFFECT_PINS,
	     "DECLARE c NO SCROLL CURSOR WITH HOLD FOR SELECT");
	EACH(effects, EFFECT_STICKY | EFFECT_PINS, "LOAD 'x'", "SELECT setseed(1)");
	EACH(effects, EFFECT_STICKY, "SET LOCAL seed = 1");
}

static void hazards_are_reached_through_functions_and_relations(void **state)
{
	(void)state;
	EACH(effects, EFFECT_SETTINGS, "SELECT outer_leak()", "SELECT t.leak FROM t",
	     "SELECT * FROM s.view_of_view", "CALL leak(1)", "TRUNCATE parent",
	     "TABLE constant_view");
	EACH(effects, EFFECT_SETTINGS | WRITES, "INSERT INTO s.child VALUES (1)",
	     "WITH d AS (DELETE FROM ONLY (parent)) SELECT", "UPDATE view_of_child SET a = 1",
	     "COPY child FROM 'file'");
	EACH(effects, COMPUTED, "TABLE computed_view");
}

static void bodies_are_read_like_statements(void **state)
{
	(void)state;
	EACH(effects, EFFECT_SETTINGS | EFFECT_ANY_SETTING,
	     "DO $$BEGIN IF a THEN NULL; ELSE RESET ALL; END IF; END$$");
	EACH(effects, EFFECT_SETTINGS,
	     "DO LANGUAGE 'plpgsql' E'<<l>> BEGIN LOOP S\\x45T a = ''b''; END LOOP; END'",
	     "DO $$DECLARE start int := leak(1); BEGIN END$$",
	     "DO $$BEGIN DO $a$BEGIN SET a = 1; END$a$; END$$");
	EACH(effects, 0,
	     "DO $$DECLARE load int; BEGIN reset := 1; SELECT replace FROM t INTO temp; END$$",
	     "DO $$BEGIN PERFORM '\\', '\\\\'; END$$");
	EACH(effects, EFFECT_SETTINGS | WRITES,
	     "DO $$BEGIN OPEN c FOR UPDATE child SET a = 1; END$$");
}

static void what_cannot_be_seen_is_unknown(void **state)
{
	(void)state;
	EACH(effects, EFFECT_UNKNOWN, "SELECT python(1)", "SELECT table_to_xml('t')",
	     "FROBNICATE t", "DO $$pass$$ LANGUAGE plpython3u", "DO $$BEGIN EXECUTE q; END$$",
	     "DO $$BEGIN PERFORM '\\''; SET a = 1; --'\nEND$$");
	EACH(effects, EFFECT_UNKNOWN | EFFECT_COPY_IN, "SELECT 'a", "SELECT (1");
	EACH(effects, EFFECT_UNKNOWN | EFFECT_TEMP, "SELECT pg_temp.f()");
	EACH(effects, EFFECT_UNKNOWN | EFFECT_DDL | WRITES, "ALTER VIEW v RENAME TO w; TABLE w",
	     "ALTER EXTENSION e UPDATE");
	EACH(effects, COMPUTED, "SELECT set_config('a' || b, '', false)",
	     "SELECT set_config('a.bc'::varchar(3), '', false)", "SET app.\xc3\xbc = 1",
	     "DO $$BEGIN PERFORM set_config($1, '', false); END$$");
}

static void only_a_real_call_is_a_new_function(void **state)
{
	(void)state;
	EACH(effects, NEW, "SELECT f()", "SELECT 1, s.f(1)", "SELECT * FROM t JOIN f(1) ON true",
	     "CALL refresh()", "WITH a AS (SELECT) SELECT 1, f()", "DO 'BEGIN PERFORM f(); END'",
	     "SELECT * FROM lower(a) WITH ORDINALITY, f()");
	EACH(effects, 0, "WITH RECURSIVE a(x) AS (SELECT), b(y) AS MATERIALIZED (SELECT) TABLE b",
	     "SELECT * FROM (VALUES (1)) v(a), t u(b), lower(c) WITH ORDINALITY w(d)",
	     "SELECT a::money2(3), coalesce(b)",
	     "SELECT count(*) FILTER (WHERE c IN (1)) OVER (ORDER BY (d))");
}

static void without_a_list_only_what_reaches_no_code_is_known(void **state)
{
	(void)state;
	adopt(NULL);
	EACH(effects, 0, "", "BEGIN", "SAVEPOINT s; ROLLBACK TO s; COMMIT", "SHOW a", "FETCH c");
	EACH(effects, EFFECT_SETTINGS, "SET app.x = 1");
	EACH(effects, EFFECT_UNKNOWN, "SELECT f(a) FROM t", "COMMENT ON TABLE t IS ''");
	EACH(effects, EFFECT_UNKNOWN | EFFECT_ADVISORY | EFFECT_PINS, "SELECT pg_advisory_lock(1)");
	EACH(read, READ_UNKNOWN, "TABLE t");
}

static void even_a_local_change_of_how_texts_are_read_is_seen(void **state)
{
	(void)state;
	EACH(effects, EFFECT_CONTEXT, "SET LOCAL TIME ZONE 'UTC'",
	     "SELECT set_config('DateStyle', $1, true)",
	     "SELECT set_config(a, b, true), set_config($1, f.g, 't'::bool)", "TABLE local_view");
	EACH(effects, EFFECT_UNREPORTED_CONTEXT, "SET LOCAL XML OPTION DOCUMENT");
	EACH(effects, EFFECT_SETTINGS | EFFECT_CONTEXT, "RESET IntervalStyle");
}

static void settings_are_named_in_order(void **state)
{
	size_t count;

	(void)state;
	assert_string_equal(settings_of("SET App.\"X\".y = 1; RESET \"b.c\"; SET work_mem = 1; "
	                                "SET session.id = 1"),
	                    "app.x.y -b.c work_mem session.id ");
	assert_string_equal(settings_of("SET TIME ZONE 'UTC'; SET TIME ZONE LOCAL; SET NAMES; "
	                                "SET SESSION SCHEMA 'a'; SET SESSION ROLE r; RESET ROLE"),
	                    "timezone -timezone -client_encoding search_path role -role ");
	assert_string_equal(settings_of("SET a TO DEFAULT; SET b = \"default\"; SET c = 'default'; "
	                                "SET SESSION SESSION AUTHORIZATION DEFAULT; RESET ALL"),
	                    "-a b c -session_authorization - ");
	assert_string_equal(settings_of("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY"),
	                    "default_transaction_isolation default_transaction_read_only "
	                    "default_transaction_deferrable ");
	assert_string_equal(settings_of("SELECT set_config(CAST('A.b' AS text), "
	                                "set_config($$c.d$$::text, lower(x, y), false), $1)"),
	                    "a.b c.d ");
	assert_string_equal(settings_of("SET LOCAL no.no = 1; SET LOCAL a TO DEFAULT"), "-a ");
	assert_string_equal(settings_of("TABLE view_of_view"), "app.x ");
	assert_string_equal(settings_of("TABLE constant_view"), "t.x ");
	assert_string_equal(settings_of("DO $$BEGIN s := 'SET a.b = 1'; t := 'SET a.c = 1';"
	                                " EXECUTE s; END$$"),
	                    "a.b ");
	assert_string_equal(settings_of("DO $$BEGIN EXECUTE format('SET a.b = %L', x); END$$"),
	                    "a.b ");

	const uint16_t *numbers = verdict_setting_parameters(
		on("SELECT set_config($2::text, $1, false), set_config($3, $1, true)"), &count);

	assert_int_equal(verdict.effects, EFFECT_SETTINGS | EFFECT_CONTEXT);
	assert_int_equal(count, 1);
	assert_int_equal(numbers[0], 2);
	EACH(effects, COMPUTED | EFFECT_PREPARE, "PREPARE p AS SELECT set_config($1, '', false)");
}

static void prepared_statements_are_referred_to_in_order(void **state)
{
	static const char sql[] =
		"PREPARE P(int) AS SELECT 1;; EXPLAIN (ANALYZE) EXECUTE \"Q\"(1);"
		" SELECT 1 AS execute;"
		"CREATE TEMP TABLE u AS EXECUTE r WITH DATA; DEALLOCATE prepare;"
		" DEALLOCATE PREPARE \"all\";"
		"DO 'BEGIN DEALLOCATE x; END'; DEALLOCATE PREPARE ALL; DISCARD ALL;"
		" PREPARE transaction AS TABLE t";
	static const struct reference expected[] = {
		{REFERENCE_PREPARE, 0, .name = "p"},
		{REFERENCE_EXECUTE, 1, .name = "Q"},
		{REFERENCE_EXECUTE, 3, .name = "r"},
		{REFERENCE_DEALLOCATE, 4, .name = "prepare"},
		{REFERENCE_DEALLOCATE, 5, .name = "all"},
		{REFERENCE_DEALLOCATE_ALL, 7, .name = ""},
		{REFERENCE_DISCARD_ALL, 8, .name = ""},
		{REFERENCE_PREPARE, 9, .name = "transaction"},
	};
	size_t count;
	const struct reference *found = verdict_references(on(sql), &count);

	(void)state;
	assert_int_equal(count, ARRAY_LENGTH(expected));
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(found[i].kind, expected[i].kind);
		assert_int_equal(found[i].statement, expected[i].statement);
		assert_string_equal(found[i].name, expected[i].name);
	}
	assert_ptr_equal(sql + found[1].start, strstr(sql, "EXPLAIN"));
	assert_ptr_equal(sql + found[1].end, strstr(sql, "; SELECT 1 AS"));
	assert_ptr_equal(sql + found[0].body_start, strstr(sql, " SELECT 1;;"));
	assert_ptr_equal(sql + found[7].body_start, strstr(sql, " TABLE t"));
	EACH(effects, EFFECT_EXECUTE, "EXECUTE p(1)");
}

static void an_ordinary_verdict_owns_no_memory(void **state)
{
	(void)state;
	on("UPDATE t SET a = set_config('a.b', 'c', true)");
	assert_null(verdict.setting_changes.memory);
	assert_null(verdict.setting_parameters.memory);
	assert_null(verdict.references.memory);
}

static void plain_reads_reach_only_the_allow_list(void **state)
{
	(void)state;
	EACH(read, READ_PLAIN, "SELECT count(*), now() FROM t WHERE lower(a) IN ($1);",
	     "(TABLE good_view) UNION VALUES (1)",
	     "WITH a AS (TABLE indexed) SELECT a.update FROM a");
	EACH(read, READ_NOT_SELECT, "", "SHOW a", "EXPLAIN SELECT", "DELETE FROM t");
	EACH(read, READ_MANY_STATEMENTS, "SELECT; SELECT");
	EACH(read, READ_WRITES, "SELECT 1 INTO u", "WITH a AS (UPDATE t SET a = 1) SELECT");
	EACH(read, READ_LOCKS_ROWS, "TABLE t FOR UPDATE", "SELECT (TABLE t FOR KEY SHARE)");
	EACH(read, READ_FUNCTION, "SELECT touch()", "SELECT pg_sleep(1)", "SELECT pg_backend_pid()",
	     "TABLE leaky_view", "TABLE local_view", "SELECT set_config('a', 'b', true)");
	EACH(read, READ_RELATION, "TABLE remote");
	EACH(read, READ_UNKNOWN, "SELECT f()");
	assert_string_equal(read_class_text(READ_LOCKS_ROWS), "locks rows");

	uint64_t shape = on("SELECT a FROM t WHERE b IN (1, 2)")->shape;

	assert_int_equal(on("select a from t where b in (3)")->shape, shape);
	assert_int_not_equal(on("select a from u where b in (3)")->shape, shape);
}

static void lone_transaction_commands_are_told_apart(void **state)
{
	(void)state;
	EACH(kind, TEXT_EMPTY, "", ";", "-- ping");
	EACH(kind, TEXT_BEGIN, "begin;", "BEGIN WORK", "BEGIN READ WRITE",
	     "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY, NOT DEFERRABLE");
	EACH(kind, TEXT_START, "START TRANSACTION ISOLATION LEVEL READ COMMITTED");
	EACH(kind, TEXT_COMMIT, "COMMIT", "END TRANSACTION;");
	EACH(kind, TEXT_ROLLBACK, "ROLLBACK WORK", "ABORT");
	EACH(kind, TEXT_OTHER, "BEGIN; SHOW a", "SHOW a; COMMIT", "BEGIN READ", "BEGIN , READ ONLY",
	     "BEGIN READ ONLY,", "START", "COMMIT AND CHAIN", "ROLLBACK TO s", "BEGIN /*", "/*");
	EACH(begin_has_options, false, "BEGIN TRANSACTION");
	EACH(begin_has_options, true, "BEGIN READ ONLY");
}

static void names_beyond_ascii_are_exact_only_in_utf8(void **state)
{
	(void)state;
	EACH(effects, EFFECT_SETTINGS, "TABLE V\xc3\xbc", "TABLE U&\"v\\00fc\"");
	EACH(effects, 0, "TABLE w\xc3\xbc");
	dialect = sql_dialect_of("LATIN1", "on");
	EACH(effects, EFFECT_SETTINGS, "TABLE v\xfc", "TABLE w\xfc");
	EACH(effects, 0, "TABLE w");
	dialect = sql_dialect_of("UTF8", "on");
	adopt(usual_builder("h|EUC_JP||1"));
	EACH(effects, EFFECT_SETTINGS, "TABLE w\xc3\xbc");
}

static void a_hazardous_operator_makes_every_query_unknown(void **state)
{
	(void)state;
	assert_null(hazards_summarize(list).queries_unknown);
	adopt_with("q|operator ###|c|leak", NULL);
	EACH(effects, COMPUTED, "SELECT 1");
	EACH(effects, 0, "BEGIN; SHOW a");
	assert_string_equal(hazards_summarize(list).queries_unknown, "operator ###");
	assert_null(hazards_summarize(list).ddl_unknown);
}

static void a_hazardous_event_trigger_makes_only_ddl_unknown(void **state)
{
	(void)state;
	adopt_with("e|event trigger e|c|python", "m||c|leak");
	EACH(effects, EFFECT_UNKNOWN, "GRANT ALL ON t TO r");
	EACH(effects, EFFECT_SETTINGS, "VACUUM");
	EACH(effects, 0, "SELECT 1");
	assert_string_equal(hazards_summarize(list).ddl_unknown, "event trigger e");
}

static void a_long_chain_with_many_settings_loses_none(void **state)
{
	struct hazards_builder *builder = usual_builder("h|UTF8||1");
	size_t before = hazards_summarize(list).hazardous;
	enum {
		LENGTH = 20000
	};
	char text[100];

	(void)state;
	for (int i = 0; i < LENGTH; i++) {
		snprintf(text, sizeof(text), "c|f%d|s|SET a.s%d = 1; SELECT f%d()", i, i, i + 1);
		add_row(builder, text);
	}
	adopt(builder);
	assert_int_equal(hazards_summarize(list).hazardous, before + LENGTH);
	assert_non_null(strstr(settings_of("SELECT f0()"), "a.s19999 "));
}

static void a_list_knows_its_fingerprint(void **state)
{
	static const uint8_t same[] = {0, 1, 0, 0, 0, 3, '1', ' ', '2'};
	static const uint8_t other[] = {0, 1, 0, 0, 0, 3, '1', ' ', '3'};

	(void)state;
	hazards_unref(hazards_ref(list));
	assert_true(hazards_are_current(list, (struct span){same, sizeof(same)}));
	assert_false(hazards_are_current(list, (struct span){other, sizeof(other)}));
	assert_false(hazards_are_current(list, (struct span){same, sizeof(same) - 1}));
	assert_false(hazards_are_current(NULL, (struct span){same, sizeof(same)}));
}

static bool is_missed(const char *row, const char *other_row)
{
	set_up(NULL);

	struct hazards *old = hazards_ref(list);

	adopt_with(row, other_row);

	bool was_missed = hazards_were_missed(list, old);

	hazards_unref(old);
	return was_missed;
}

static void a_list_knows_what_an_older_one_took_for_quiet(void **state)
{
	(void)state;
	assert_true(is_missed("w|t|c|pg_advisory_lock", NULL));
	assert_true(is_missed("r|new_view|c|leak", NULL));
	assert_true(is_missed("c|touch|s|SELECT python()", NULL));
	assert_true(is_missed("u|leak|p|BEGIN SET app.y = 1; END", NULL));
	assert_true(is_missed("q|operator ===|c|leak", NULL));
	assert_false(is_missed("w|new_table|c|nextval", NULL));
	assert_false(is_missed("c|new_function|d|u", "c|new_function|s|SELECT leak(1)"));
}

static void one_bad_row_fails_the_list(void **state)
{
	static const char *const rows[] = {"?|a|c|b",   "c|a|?|b",   "c|a|c",
	                                   "c|a|c|b|c", "h|UTF8||1", "c|a\\3|c|b"};
	struct error err;

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
		struct hazards_builder *builder = usual_builder("h|UTF8||1");

		add_row(builder, rows[i]);
		assert_null(hazards_builder_finish(builder, &err));
		assert_non_null(strstr(err.text, "malformed"));
	}
	assert_null(hazards_builder_finish(hazards_builder_new(), &err));
	assert_null(hazards_builder_finish(usual_builder("c|a|c|b"), &err));
}

static void repetition_costs_no_more_than_its_length(void **state)
{
	static const char *const patterns[][3] = {
		{"SELECT ", "set_config(", ""},
		{"DO $$", "THEN COPY a ", "$$"},
		{"SELECT ", "+-", ""},
		{"SELECT ", "(", ""},
		{"SELECT ", "U&'a' uescape ", ""},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++) {
		struct buffer sql = {0};

		buffer_append_text(&sql, patterns[i][0]);
		while (buffer_length(&sql) < 500000)
			buffer_append_text(&sql, patterns[i][1]);
		buffer_append_text(&sql, patterns[i][2]);
		assert_true(on(buffer_text(&sql))->effects & EFFECT_UNKNOWN);
		buffer_free(&sql);
	}
}

static unsigned random_below(size_t limit)
{
	static uint64_t seed = 1;

	seed = seed * 6364136223846793005U + 1442695040888963407U;
	return (unsigned)((seed >> 33) % limit);
}

static void no_text_hides_a_statement_on_its_own_line_after_it(void **state)
{
	static const char *const pieces[] = {
		"'",         "\"",        "$$",        "$a$",        "\\",
		"E'",        "U&",        " uescape ", "--",         "/*",
		"*/",        "\n",        ";",         "(",          ")",
		",",         ".",         "::",        "1",          "$1",
		"\x95",      "\xb1",      " CREATE ",  " FUNCTION ", " BEGIN ",
		" ATOMIC ",  " END ",     " DO ",      " SET ",      " set_config(",
		" EXECUTE ", " PREPARE ", " AS ",      " EXPLAIN ",  " COPY ",
		" SELECT ",  " INTO ",    " a ",       " CAST(",     " DEALLOCATE ",
	};

	(void)state;
	for (int round = 0; round < 50000; round++) {
		struct buffer sql = {0};

		dialect = (struct sql_dialect){random_below(SQL_ENCODING_PAIRS + 1), round % 2};
		for (unsigned left = random_below(12); left > 0; left--)
			buffer_append_text(&sql, pieces[random_below(ARRAY_LENGTH(pieces))]);
		assert_true(on(buffer_text(&sql))->read != READ_PLAIN || verdict.effects == 0);
		buffer_append_text(&sql, "\n; LISTEN c");
		if (!(on(buffer_text(&sql))->effects & (EFFECT_LISTEN | EFFECT_UNKNOWN)))
			fail_msg("%s", buffer_text(&sql));
		buffer_free(&sql);
	}
}

/* Whether the memo, having often seen `first`, spares the lexing of `second`. */
static bool is_recalled(const char *first, const char *second, uint64_t second_version)
{
	struct memo *memo = memo_new();
	struct verdict recalled;

	for (int i = 0; i < 20; i++) {
		memo_judge(memo, list, 1, span_of_text(first), dialect, &recalled);
		verdict_free(&recalled);
	}

	bool is_spared =
		memo_judge(memo, list, second_version, span_of_text(second), dialect, &recalled);

	assert_int_equal(recalled.effects, on(second)->effects);
	assert_int_equal(recalled.shape, verdict.shape);
	assert_int_equal(recalled.read, verdict.read);
	verdict_free(&recalled);
	memo_free(memo);
	return is_spared;
}

static void a_verdict_is_recalled_for_other_literals_and_nothing_else(void **state)
{
	static const char read[] = "SELECT a1 FROM t WHERE b = 1 AND c = 'x'";
	static const char local[] = "SELECT set_config('a.b', '1', true)";

	(void)state;
	assert_true(is_recalled(read, "SELECT a1 FROM t WHERE b = 4096 AND c = '\303\274;'", 1));
	assert_true(is_recalled("UPDATE t SET a = 1", "UPDATE t SET a = 2", 1));
	assert_true(is_recalled(local, local, 1));
	assert_false(is_recalled(read, read, 2));
	assert_false(is_recalled(read, "SELECT a2 FROM t WHERE b = 1 AND c = 'x'", 1));
	assert_false(is_recalled(read, "SELECT a1 FROM t WHERE b = 1 AND c = 'x\\'", 1));
	assert_false(is_recalled(read, "SELECT a1 FROM t WHERE b = 1 AND c = 'x'; SET a = 'y'", 1));
	assert_false(is_recalled("SELECT 1x1", "SELECT 0x1", 1));
	assert_false(is_recalled(local, "SELECT set_config('seed', '1', true)", 1));
	assert_false(is_recalled("DO 'BEGIN END'", "DO 'BEGIN SET a.b = 1; END'", 1));
	dialect = sql_dialect_of("SJIS", "on");
	assert_false(is_recalled(read, "SELECT a1 FROM t WHERE b = 1 AND c = '\225'", 1));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(ordinary_statements_leave_nothing),
		TEST(the_text_shows_state),
		TEST(pins_are_certain_only_in_the_text_itself),
		TEST(hazards_are_reached_through_functions_and_relations),
		TEST(bodies_are_read_like_statements),
		TEST(what_cannot_be_seen_is_unknown),
		TEST(only_a_real_call_is_a_new_function),
		TEST(without_a_list_only_what_reaches_no_code_is_known),
		TEST(even_a_local_change_of_how_texts_are_read_is_seen),
		TEST(settings_are_named_in_order),
		TEST(prepared_statements_are_referred_to_in_order),
		TEST(an_ordinary_verdict_owns_no_memory),
		TEST(plain_reads_reach_only_the_allow_list),
		TEST(lone_transaction_commands_are_told_apart),
		TEST(names_beyond_ascii_are_exact_only_in_utf8),
		TEST(a_hazardous_operator_makes_every_query_unknown),
		TEST(a_hazardous_event_trigger_makes_only_ddl_unknown),
		TEST(a_long_chain_with_many_settings_loses_none),
		TEST(a_verdict_is_recalled_for_other_literals_and_nothing_else),
		TEST(a_list_knows_its_fingerprint),
		TEST(a_list_knows_what_an_older_one_took_for_quiet),
		TEST(one_bad_row_fails_the_list),
		TEST(repetition_costs_no_more_than_its_length),
		TEST(no_text_hides_a_statement_on_its_own_line_after_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
