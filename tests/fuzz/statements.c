/* statements.c - the SQL that the model backend knows: what a script sends, and the pooler's own.
 */
#include <stdlib.h>

#include "backend.h"
#include "catalog.h"
#include "pgsluice/pool/monitoring.h"

#define LARGE_ROW (300 * 1000)

/* One statement as it runs. */
struct run {
	struct backend *backend;
	const struct plan *plan;
	struct reader rest; /* of its text, after the words that it is known by */
	const char *tag;
};

static const char *const setting_names[BACKEND_SETTINGS] = {
	"application_name",      "work_mem",          "app.x",        "role",
	"session_authorization", "statement_timeout", "lock_timeout",
};

static void send_row(struct run *run, const struct span *values, uint16_t count)
{
	struct buffer *out = &run->backend->unflushed;
	size_t mark = write_begin(out, 'D');

	write_u16(out, count);
	for (size_t i = 0; i < count; i++)
		write_value(out, values[i]);
	write_end(out, mark);
}

static bool send_rows(struct run *run, const char *rows)
{
	struct buffer *out = &run->backend->unflushed;
	struct reader lines = reader_of(span_of_text(rows));

	do {
		size_t mark = write_begin(out, 'D');

		write_columns(out, take_until(&lines, '\n'));
		write_end(out, mark);
	} while (lines.left > 0);
	return true;
}

/* A word or a quoted text, or the value of $1. */
static const char *take_word(struct run *run, char word[BACKEND_NAME_SIZE])
{
	struct reader *rest = &run->rest;
	const char *text = (const char *)rest->next;

	read_bytes(rest, strspn(text, " =,()"));
	text = (const char *)rest->next;
	if (*text == '\'' || *text == '"')
		name_copy(word, take_until(rest, (char)read_u8(rest)));
	else
		name_copy(word, read_bytes(rest, strcspn(text, " ,()")));
	if (strcmp(word, "$1") == 0)
		name_copy(word, span_of_text(run->plan->values[0]));
	return word;
}

/* Settings */

static size_t setting_number(const char *name)
{
	size_t i = 0;

	while (i < BACKEND_SETTINGS && strcmp(setting_names[i], name) != 0)
		i++;
	return i;
}

void settings_begin(struct backend *backend, struct reader parameters)
{
	struct backend_state *defaults = &backend->defaults;

	name_copy(defaults->lasting[setting_number("role")], span_of_text("none"));
	name_copy(defaults->lasting[setting_number("work_mem")], span_of_text("4MB"));
	for (const char *name; *(name = read_string(&parameters));) {
		size_t i = setting_number(strcmp(name, "user") ? name : "session_authorization");
		struct span value = span_of_text(read_string(&parameters));

		if (i < BACKEND_SETTINGS)
			name_copy(defaults->lasting[i], value);
	}
	backend->now = *defaults;
}

/* NULL resets it. */
static bool assign(struct backend *backend, const char *name, const char *value, bool is_local)
{
	struct backend_state *now = &backend->now;
	size_t i = setting_number(name);

	if (i == BACKEND_SETTINGS)
		return backend_fail(backend, "42704");
	name_copy(now->current[i], span_of_text(value ? value : backend->defaults.lasting[i]));
	if (!is_local) {
		name_copy(now->lasting[i], span_of_text(now->current[i]));
		now->is_set[i] = value != NULL;
	}
	return true;
}

static bool set(struct run *run)
{
	char name[BACKEND_NAME_SIZE];
	char value[BACKEND_NAME_SIZE];
	bool is_local = strcmp(take_word(run, name), "LOCAL") == 0;

	if (is_local)
		take_word(run, name);
	return assign(run->backend, name, take_word(run, value), is_local);
}

static bool reset(struct run *run)
{
	char name[BACKEND_NAME_SIZE];

	return assign(run->backend, take_word(run, name), NULL, false);
}

static bool reset_role(struct run *run)
{
	return assign(run->backend, "role", NULL, false);
}

static bool reset_all(struct run *run)
{
	for (size_t i = 0; i < BACKEND_SETTINGS; i++) {
		if (i != setting_number("role"))
			assign(run->backend, setting_names[i], NULL, false);
	}
	return true;
}

static bool show(struct run *run)
{
	char name[BACKEND_NAME_SIZE];
	size_t i = setting_number(take_word(run, name));

	return i < BACKEND_SETTINGS ? send_rows(run, run->backend->now.current[i])
	                            : backend_fail(run->backend, "42704");
}

static bool set_config(struct run *run)
{
	return set(run) && send_rows(run, "");
}

static bool leak(struct run *run)
{
	return assign(run->backend, "app.x", "leak", false) && send_rows(run, "");
}

static bool is_at_default(const struct backend *backend, const char *name)
{
	size_t i = setting_number(name);

	return i < BACKEND_SETTINGS && !backend->now.is_set[i] &&
	       strcmp(backend->now.current[i], backend->defaults.lasting[i]) == 0;
}

static bool replay_setting(struct run *run)
{
	const struct plan *plan = run->plan;

	if (strstr(plan->sql, " WHERE ") && !is_at_default(run->backend, plan->values[0]))
		return true;
	return assign(run->backend, plan->values[0], plan->is_null[1] ? NULL : plan->values[1],
	              plan->values[2][0]) &&
	       send_rows(run, "");
}

static bool read_setting(struct run *run)
{
	const struct backend *backend = run->backend;
	const char *name = run->plan->values[0];
	size_t i = setting_number(name);
	struct span row[2] = {span_of_text(name)};
	bool hides_default = strstr(run->plan->sql, "THEN NULL ELSE");

	if (i < BACKEND_SETTINGS &&
	    (!hides_default || strcmp(backend->now.current[i], backend->defaults.lasting[i]) != 0))
		row[1] = span_of_text(backend->now.current[i]);
	send_row(run, row, 2);
	return true;
}

/* pg_settings lacks the role and custom settings. */
static bool scan_settings(struct run *run)
{
	const struct backend_state *now = &run->backend->now;

	for (size_t i = 0; i < BACKEND_SETTINGS; i++) {
		struct span row[] = {span_of_text(setting_names[i]), span_of_text(now->current[i])};

		if (now->is_set[i] && i != setting_number("role") && i != setting_number("app.x"))
			send_row(run, row, 2);
	}
	return true;
}

/* Transactions */

static bool begin(struct run *run)
{
	run->backend->status = 'T';
	return true;
}

static bool roll_back(struct run *run)
{
	run->tag = "ROLLBACK";
	backend_roll_back(run->backend);
	return true;
}

static bool commit(struct run *run)
{
	if (run->backend->status == 'E')
		return roll_back(run);
	backend_commit(run->backend);
	return true;
}

static bool save(struct run *run)
{
	struct backend *backend = run->backend;

	if (backend->status == 'I')
		return backend_fail(backend, "25P01");
	backend->saved = backend->now;
	backend->has_savepoint = true;
	return true;
}

static bool restore(struct run *run)
{
	struct backend *backend = run->backend;

	if (!backend->has_savepoint)
		return backend_fail(backend, backend->status == 'I' ? "25P01" : "3B001");
	backend->now = backend->saved;
	return begin(run);
}

/* Prepared statements */

static bool prepare(struct run *run)
{
	struct backend *backend = run->backend;
	char name[BACKEND_NAME_SIZE];
	char as[BACKEND_NAME_SIZE];

	if (!*take_word(run, name) || plan_find(&backend->statements, name))
		return backend_fail(backend, "42P05");
	take_word(run, as);

	struct plan *plan = plan_new(name, read_rest(&run->rest));

	LIST_INSERT_HEAD(&backend->statements, plan, link);
	return true;
}

/* NULL if it is missing, or would only execute another. */
static const struct plan *executed_by(struct run *run)
{
	char name[BACKEND_NAME_SIZE];
	const struct plan *plan = plan_find(&run->backend->statements, take_word(run, name));

	return plan && *name && !strstr(plan->sql, "EXECUTE") ? plan : NULL;
}

static bool execute(struct run *run)
{
	const struct plan *statement = executed_by(run);

	if (!statement)
		return backend_fail(run->backend, "26000");

	struct plan *portal = plan_new("", span_of_text(statement->sql));

	take_word(run, portal->values[0]);

	bool ok = !*portal->sql || statement_run(run->backend, portal, &run->tag);

	free(portal);
	return ok;
}

static bool deallocate(struct run *run)
{
	char name[BACKEND_NAME_SIZE];

	if (!plan_find(&run->backend->statements, take_word(run, name)))
		return backend_fail(run->backend, "26000");
	plan_drop(&run->backend->statements, name);
	return true;
}

static bool deallocate_all(struct run *run)
{
	struct plans *statements = &run->backend->statements;
	struct plan *unnamed = plan_find(statements, "");

	if (unnamed)
		LIST_REMOVE(unnamed, link);
	plans_clear(statements);
	if (unnamed)
		LIST_INSERT_HEAD(statements, unnamed, link);
	return true;
}

static bool list_statements(struct run *run)
{
	const char *prefix = run->plan->values[0];
	uint8_t copies[4] = {0};

	for (const struct plan *plan = LIST_FIRST(&run->backend->statements); plan;
	     plan = LIST_NEXT(plan, link)) {
		struct span row[] = {span_of_text(plan->name), {(const uint8_t *)"\0\0\0\1", 4}};

		if (strncmp(plan->name, prefix, strlen(prefix)) == 0)
			copies[3]++;
		else if (*plan->name)
			send_row(run, row, 2);
	}
	if (copies[3] > 0)
		send_row(run, (struct span[]){{0}, {copies, sizeof(copies)}}, 2);
	return true;
}

/* Channels */

static bool unlisten(struct run *run)
{
	char name[BACKEND_NAME_SIZE];

	take_word(run, name);
	for (size_t i = 0; i < BACKEND_CHANNELS; i++) {
		char *channel = run->backend->now.channels[i];

		if (*name == '*' || strcmp(channel, name) == 0)
			*channel = '\0';
	}
	return true;
}

static bool listen_to(struct run *run)
{
	struct run again = *run;

	unlisten(&again);
	for (size_t i = 0; i < BACKEND_CHANNELS; i++) {
		if (!*run->backend->now.channels[i])
			return take_word(run, run->backend->now.channels[i]);
	}
	return backend_fail(run->backend, "54000");
}

static bool notify(struct run *run)
{
	struct buffer body = {0};
	char word[BACKEND_NAME_SIZE];

	write_u32(&body, run->backend->pid);
	write_string(&body, take_word(run, word));
	write_string(&body, take_word(run, word));
	write_value(&run->backend->notifying, buffer_span(&body));
	buffer_free(&body);
	return true;
}

static bool list_channels(struct run *run)
{
	for (size_t i = 0; i < BACKEND_CHANNELS; i++) {
		if (*run->backend->now.channels[i])
			send_rows(run, run->backend->now.channels[i]);
	}
	return true;
}

/* State that pins */

static bool toggle_temp(struct run *run)
{
	bool creates = *run->tag == 'C';

	if (run->backend->now.has_temp == creates)
		return backend_fail(run->backend, creates ? "42P07" : "42P01");
	run->backend->now.has_temp = creates;
	return true;
}

static bool toggle_cursor(struct run *run)
{
	bool declares = *run->tag == 'D';

	if (declares && run->backend->now.has_cursor)
		return backend_fail(run->backend, "42P03");
	run->backend->now.has_cursor = declares;
	return true;
}

static bool toggle_lock(struct run *run)
{
	run->backend->has_lock = !strstr(run->plan->sql, "unlock");
	return send_rows(run, "");
}

static bool find_temp(struct run *run)
{
	return !run->backend->now.has_temp || send_rows(run, "");
}

static bool find_cursor(struct run *run)
{
	return !run->backend->now.has_cursor || send_rows(run, "");
}

static bool find_lock(struct run *run)
{
	return !run->backend->has_lock || send_rows(run, "");
}

static bool discard_all(struct run *run)
{
	struct backend *backend = run->backend;

	if (backend->status != 'I')
		return backend_fail(backend, "25001");
	backend->now = backend->defaults;
	backend->has_lock = false;
	backend_commit(backend);
	return deallocate_all(run);
}

/* Data */

/* The row has the table's name and the key, and so shows which statement it answers, and whose. */
static bool select_by_key(struct run *run)
{
	char table[BACKEND_NAME_SIZE];
	char key[BACKEND_NAME_SIZE];
	struct buffer row = {0};

	take_word(run, table);
	while (run->rest.left > 0 && strcmp(take_word(run, key), "k") != 0)
		continue;
	if (strcmp(table, "failing") == 0)
		return backend_fail(run->backend, "22012");
	if (strcmp(table, "noisy") == 0)
		write_report(&run->backend->unflushed,
		             &(struct report){"NOTICE", "00000", .message = "noise"});
	buffer_printf(&row, "%s %s", table, take_word(run, key));
	if (strcmp(table, "large") == 0) {
		memset(buffer_reserve(&row, LARGE_ROW), 'x', LARGE_ROW);
		buffer_commit(&row, LARGE_ROW);
	}
	send_row(run, (struct span[]){buffer_span(&row)}, 1);
	buffer_free(&row);
	return true;
}

static bool copy(struct run *run)
{
	static const uint8_t formats[3];
	struct buffer *out = &run->backend->unflushed;
	bool is_in = strstr(run->plan->sql, "STDIN");

	write_message(out, is_in ? 'G' : 'H', (struct span){formats, sizeof(formats)});
	if (is_in) {
		run->backend->phase = BACKEND_COPYING;
	} else {
		write_message(out, 'd', span_of_text("row\n"));
		write_header(out, 'c', 0);
	}
	return true;
}

static bool read_catalog(struct run *run)
{
	return send_rows(run, usual_catalog);
}

static bool read_fingerprint(struct run *run)
{
	return send_rows(run, CATALOG_FINGERPRINT);
}

static bool read_capacity(struct run *run)
{
	return send_rows(run, "100|3|0|5432/1");
}

static bool do_nothing(struct run *run)
{
	(void)run;
	return true;
}

/* The first whose words begin the text. With no tag it gives rows. */
static const struct kind {
	const char *words;
	bool (*run)(struct run *run);
	const char *tag;
} kinds[] = {
	{"SELECT v FROM ", select_by_key, NULL},
	{"SELECT set_config(", set_config, NULL},
	{"SELECT leak(", leak, NULL},
	{"SELECT pg_advisory_", toggle_lock, NULL},
	{"SELECT $1::pg_catalog.bytea", read_setting, NULL},
	{"SELECT pg_catalog.set_config(pg_catalog.convert_from($1", replay_setting, NULL},
	{"SELECT pg_catalog.convert_to(pg_catalog.lower(name", scan_settings, NULL},
	{"SELECT CASE WHEN NOT pg_catalog.starts_with(name", list_statements, NULL},
	{"SELECT pg_catalog.pg_listening_channels", list_channels, NULL},
	{"SELECT FROM pg_catalog.pg_depend", find_temp, NULL},
	{"SELECT FROM pg_catalog.pg_lock_status", find_lock, NULL},
	{"SELECT FROM pg_catalog.pg_cursors", find_cursor, NULL},
	{HOST_REPORT_QUESTION, read_capacity, NULL},
	{"SELECT ", do_nothing, NULL},
	{"SHOW ", show, NULL},
	{"BEGIN", begin, "BEGIN"},
	{"COMMIT", commit, "COMMIT"},
	{"ROLLBACK TO ", restore, "ROLLBACK"},
	{"ROLLBACK", roll_back, "ROLLBACK"},
	{"SAVEPOINT ", save, "SAVEPOINT"},
	{"SET SESSION AUTHORIZATION DEFAULT", reset_role, "SET"},
	{"SET ", set, "SET"},
	{"RESET ROLE", reset_role, "RESET"},
	{"RESET ALL", reset_all, "RESET"},
	{"RESET ", reset, "RESET"},
	{"DISCARD ALL", discard_all, "DISCARD ALL"},
	{"DISCARD SEQUENCES", do_nothing, "DISCARD SEQUENCES"},
	{"PREPARE ", prepare, "PREPARE"},
	{"EXECUTE ", execute, "EXECUTE"},
	{"DEALLOCATE ALL", deallocate_all, "DEALLOCATE ALL"},
	{"DEALLOCATE ", deallocate, "DEALLOCATE"},
	{"LISTEN ", listen_to, "LISTEN"},
	{"UNLISTEN ", unlisten, "UNLISTEN"},
	{"NOTIFY ", notify, "NOTIFY"},
	{"CREATE TEMP TABLE ", toggle_temp, "CREATE TABLE"},
	{"DROP TABLE ", toggle_temp, "DROP TABLE"},
	{"DECLARE ", toggle_cursor, "DECLARE CURSOR"},
	{"CLOSE ALL", toggle_cursor, "CLOSE CURSOR ALL"},
	{"INSERT ", do_nothing, "INSERT 0 1"},
	{"DO ", do_nothing, "DO"},
	{"COPY ", copy, "COPY 1"},
};

bool statement_is_whole(const char *sql)
{
	return strcmp(sql, hazards_query()) == 0 || strcmp(sql, hazards_fingerprint_query()) == 0;
}

/* NULL if it is unknown. */
static const struct kind *kind_of(const char *sql, struct reader *rest)
{
	static const struct kind catalog = {"", read_catalog, NULL};
	static const struct kind fingerprint = {"", read_fingerprint, NULL};

	if (statement_is_whole(sql))
		return strcmp(sql, hazards_query()) == 0 ? &catalog : &fingerprint;
	sql += strspn(sql, " ");
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_LENGTH(kinds); kind++) {
		if (*sql == *kind->words && strncmp(sql, kind->words, strlen(kind->words)) == 0) {
			*rest = reader_of(span_of_text(sql + strlen(kind->words)));
			return kind;
		}
	}
	return NULL;
}

bool statement_gives_rows(const struct backend *backend, const char *sql)
{
	struct plan none = {0};
	struct run run = {.backend = (struct backend *)backend, .plan = &none};
	const struct kind *kind = kind_of(sql, &run.rest);

	if (!kind || kind->run != execute)
		return kind && !kind->tag;

	const struct plan *statement = executed_by(&run);

	return statement && statement_gives_rows(backend, statement->sql);
}

bool statement_is_allowed(struct backend *backend, const char *sql)
{
	struct reader rest;
	const struct kind *kind = backend->status == 'E' ? kind_of(sql, &rest) : NULL;

	return backend->status != 'E' ||
	       (kind && (kind->run == commit || kind->run == roll_back || kind->run == restore)) ||
	       backend_fail(backend, "25P02");
}

bool statement_parse(struct backend *backend, const char *sql)
{
	struct reader rest;

	if (!kind_of(sql, &rest) || (backend->is_extended && strstr(sql, "; ")))
		return backend_fail(backend, "42601");
	return statement_is_allowed(backend, sql);
}

bool statement_run(struct backend *backend, const struct plan *plan, const char **tag)
{
	struct run run = {.backend = backend, .plan = plan};
	const struct kind *kind = kind_of(plan->sql, &run.rest);

	if (!kind || backend->is_cancelled) {
		backend->is_cancelled = false;
		return backend_fail(backend, kind ? "57014" : "42601");
	}
	run.tag = kind->tag ? kind->tag : "SELECT 1";

	bool ok = kind->run(&run);

	*tag = run.tag;
	return ok;
}
