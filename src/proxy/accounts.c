/* accounts.c - finds and names the records of applications and shapes. Threads: the worker. */
#include "pgsluice/proxy/accounts.h"

#include "pgsluice/pool/registry.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/long_holds.h"
#include "pgsluice/sql/shape.h"
#include "pgsluice/wire/messages.h"

#define LONGEST_SHAPE 1000
#define LONGEST_APPLICATION_NAME (SQL_NAME_SIZE - 1)
#define EXCERPT_HEAD ((size_t)3 * 1024)
#define EXCERPT (EXCERPT_HEAD + TAGS_REACH)
#define CUT_MARK " ..."
#define HALF_LIFE (600 * SECOND)

static uint64_t hash_after(uint64_t hash, struct span name)
{
	return XXH3_64bits_withSeed(name.bytes, name.length, hash) | 1;
}

static uint64_t pool_key(const char *database, const char *role)
{
	return hash_after(hash_after(0, span_of_text(database)), span_of_text(role));
}

static struct usage_names names_of_others(const char *database, const char *role)
{
	return (struct usage_names){
		.database = atom_intern_text(database),
		.role = atom_intern_text(role),
		.user = atom_intern_text(DIAGNOSTICS_OTHER),
		.application = atom_intern_text(DIAGNOSTICS_OTHER),
	};
}

static struct ranking_record *leftovers_of(const char *database, const char *role, uint64_t time)
{
	struct ranking *leftovers = &shard->accounts->leftovers;
	uint64_t key = pool_key(database, role);
	struct ranking_record *record = ranking_find(leftovers, key);

	if (!record && (record = ranking_admit(leftovers, key, time, &shard->accounts->period)))
		record->names = names_of_others(database, role);
	return record ? record : &leftovers->rest;
}

static struct ranking_record *heir_of_application(const struct ranking_record *record)
{
	const struct usage_names *names = &record->names;

	if (!names->database || !names->role)
		return &shard->accounts->leftovers.rest;
	return leftovers_of(atom_text(names->database), atom_text(names->role), record->weight);
}

struct accounts *accounts_new(int64_t origin)
{
	struct accounts *accounts = calloc(1, sizeof(*accounts));

	if (!accounts)
		return NULL;
	accounts->origin = accounts->aged_at = origin;
	accounts->applications.heir = heir_of_application;
	accounts->leftovers.rest.names = names_of_others(DIAGNOSTICS_OTHER, DIAGNOSTICS_OTHER);
	accounts->shapes.rest.names = usage_names_copy(&accounts->leftovers.rest.names);
	accounts->shapes.rest.names.shape = atom_intern_text(DIAGNOSTICS_OTHER);
	alarm_init(&accounts->long_hold_alarm, long_holds_on_alarm);
	return accounts;
}

void accounts_free(struct accounts *accounts)
{
	if (!accounts)
		return;
	alarm_clear(&accounts->long_hold_alarm);
	ranking_free(&accounts->applications);
	ranking_free(&accounts->shapes);
	ranking_free(&accounts->leftovers);
	free(accounts);
}

void accounts_enter_period(void)
{
	struct accounts *accounts = shard->accounts;

	accounts->period = period_at(accounts->origin, shard->config->stats_period, worker_now());
	if (worker_now() - accounts->aged_at >= HALF_LIFE) {
		accounts->aged_at = worker_now();
		ranking_age(&accounts->applications);
		ranking_age(&accounts->shapes);
		ranking_age(&accounts->leftovers);
	}
}

/* Applications */

static struct span application_of(const struct client *client)
{
	const char *name = settings_get(settings_span(client->session.heard), "application_name");

	return span_first(span_of_text(name ? name : ""), LONGEST_APPLICATION_NAME);
}

struct usage_names accounts_names_of(const struct client *client)
{
	return (struct usage_names){
		.database = atom_intern_text(client_database_name(client)),
		.role = atom_intern_text(pool_user(client->pool)),
		.user = atom_intern_text(client_user_name(client)),
		.application = atom_intern(application_of(client)),
	};
}

struct ranking_record *accounts_admit_application(struct client *client, int64_t time)
{
	struct accounts *accounts = shard->accounts;
	const char *database = client_database_name(client);
	const char *role = pool_user(client->pool);
	struct ranking_record *record = NULL;

	if (!client->account) {
		uint64_t user = hash_after(pool_key(database, role),
		                           span_of_text(client_user_name(client)));

		client->account = hash_after(user, application_of(client));
		record = ranking_find(&accounts->applications, client->account);
	}
	if (!record && (record = ranking_admit(&accounts->applications, client->account,
	                                       (uint64_t)time, &accounts->period)))
		record->names = accounts_names_of(client);
	return record ? record : leftovers_of(database, role, (uint64_t)time);
}

/* Shapes */

static struct span head_of(struct span sql)
{
	return sql.length >= EXCERPT ? span_first(sql, EXCERPT_HEAD) : sql;
}

uint64_t label_by_lexing(struct span sql, struct sql_dialect dialect)
{
	return label_of(shape_of(head_of(sql), dialect), sql);
}

struct atom *excerpt_of(struct span sql)
{
	uint8_t ends[EXCERPT];

	if (sql.length <= EXCERPT)
		return atom_private(sql);
	memcpy(ends, sql.bytes, EXCERPT_HEAD);
	memcpy(ends + EXCERPT_HEAD, sql.bytes + sql.length - TAGS_REACH, TAGS_REACH);
	return atom_private((struct span){ends, sizeof(ends)});
}

static bool ends_cut(struct span text)
{
	struct span mark = span_of_text(CUT_MARK);

	return text.length >= mark.length &&
	       span_equals(span_after(text, text.length - mark.length), mark);
}

void accounts_name_shape(struct usage_names *names, struct span sql, struct sql_dialect dialect)
{
	struct buffer text = {0};

	shape_write(&text, head_of(sql), dialect, LONGEST_SHAPE);
	if (sql.length >= EXCERPT && !ends_cut(buffer_span(&text)))
		buffer_append_text(&text, CUT_MARK);

	bool has_text = buffer_length(&text) > 0 &&
	                !span_equals(buffer_span(&text), span_of_text(CUT_MARK));

	names->shape = has_text ? atom_intern_buffer(&text) : atom_intern_text("(no text)");
	buffer_free(&text);
	if (has_text)
		tags_write(&text, sql);
	if (buffer_length(&text) > 0)
		names->tags = atom_intern_buffer(&text);
	buffer_free(&text);
}

static bool is_control(const char *shape)
{
	static const char *const verbs[] = {"abort", "begin", "commit", "end", "rollback", "start"};
	size_t length = strcspn(shape, " ");

	for (size_t i = 0; i < ARRAY_LENGTH(verbs); i++) {
		if (strlen(verbs[i]) == length && strncmp(shape, verbs[i], length) == 0)
			return !strchr(shape, ';');
	}
	return false;
}

struct ranking_record *accounts_admit_shape(const struct client *client, uint64_t key,
                                            struct span sql, struct sql_dialect dialect,
                                            int64_t time)
{
	struct accounts *accounts = shard->accounts;
	struct ranking_record *record =
		ranking_admit(&accounts->shapes, key, (uint64_t)time, &accounts->period);

	if (!record)
		return NULL;
	record->names = accounts_names_of(client);
	accounts_name_shape(&record->names, sql, dialect);
	if (record->names.shape) {
		record->is_control = is_control(atom_text(record->names.shape));
		record->is_cut = ends_cut(atom_span(record->names.shape));
	}
	return record;
}
