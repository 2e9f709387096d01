/*
 * probe.c - asks a server what state has been left on it.
 *
 * The questions run under the client's role, path and encoding, so every name is
 * qualified and every value is the server's own bytes. Named settings are read one
 * by one, which is some forty times cheaper than the scan that finds them all.
 *
 * Threads: the server's worker.
 */
#include "pgsluice/proxy/probe.h"

#include "pgsluice/proxy/aliases.h"
#include "pgsluice/proxy/copying.h"
#include "pgsluice/proxy/effects.h"
#include "pgsluice/proxy/hazard_watch.h"
#include "pgsluice/proxy/kept.h"
#include "pgsluice/proxy/listening.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login_trigger.h"
#include "pgsluice/proxy/setter.h"
#include "pgsluice/session/pins.h"
#include "pgsluice/session/settings.h"

#define MOST_ATTEMPTS 3

/* A client with more keeps them on its server. A scan may give each one several times. */
#define MOST_SETTINGS 1024
#define MOST_SETTINGS_BYTES 1048576
#define LONGEST_DRAFT ((size_t)8 * MOST_SETTINGS_BYTES)

/* Each PREPARE has all of them listed, so more than these are closed until they are needed. */
#define MOST_ALIASES_LISTED 256

#define EQUALS " OPERATOR(pg_catalog.=) "
#define BYTES(text) "pg_catalog.convert_to(" text ", 'SQL_ASCII')"
#define NAME "pg_catalog.convert_from($1, 'SQL_ASCII')"
#define VALUE "pg_catalog.current_setting(" NAME ", true)"
#define DIGITS(number) #number
#define CUT_AT(bytes, length) "pg_catalog.substr(" bytes ", 1, " DIGITS(length) ")"

/* A value that this cuts is over the limit, with its name. */
#define VALUE_BYTES(text) CUT_AT(BYTES(text), MOST_SETTINGS_BYTES)
#define SETTING_AS(value) "SELECT $1::pg_catalog.bytea, " VALUE_BYTES(value)

/* The value as v, for reading it only once. This doubles the cost of planning. */
#define FROM_VALUE " FROM (SELECT " VALUE " OFFSET 0) s(v)"

/* How a setting is read by name. Each gives the name, and the value or NULL. */
enum reading {
	READ_AS_IT_IS,
	READ_IF_SETTABLE, /* fails unless we could set it again */
	READ_IF_CHANGED,  /* NULL if it has its default, which is what a local reset returns */
	READ_IF_NOT_EMPTY,
	READINGS,
};

static const char *const reading_queries[READINGS] = {
	[READ_AS_IT_IS] = SETTING_AS(VALUE),
	[READ_IF_SETTABLE] =
		SETTING_AS("CASE WHEN " VALUE " IS NOT NULL THEN pg_catalog.set_config(" NAME
                           ", " VALUE ", true) END"),
	[READ_IF_CHANGED] = SETTING_AS("CASE WHEN v IS NULL THEN NULL WHEN v" EQUALS
                                       "pg_catalog.set_config(" NAME
                                       ", NULL, true) THEN NULL ELSE v END") FROM_VALUE,
	[READ_IF_NOT_EMPTY] =
		SETTING_AS("CASE WHEN " VALUE EQUALS "'' THEN NULL ELSE " VALUE " END"),
};

/* An extension's setting looks like a custom one, so this also says which of those are unset. */
static const char scan_query[] =
	"SELECT " BYTES("pg_catalog.lower(name COLLATE pg_catalog.\"C\")") ", CASE WHEN source" EQUALS "'session' THEN " VALUE_BYTES(
		"pg_catalog.current_setting(name)") " END FROM pg_catalog.pg_settings"
						    " WHERE source" EQUALS
						    "'session' OR name OPERATOR(pg_catalog.~~) '%.%'";

/* A row with no name counts our copies, and the others name every other statement. */
static const char statements_query[] = "SELECT CASE WHEN NOT pg_catalog.starts_with(name, $1) THEN " BYTES(
	"name") " END,"
		" pg_catalog.count(*)::pg_catalog.int4 FROM pg_catalog.pg_prepared_statements GROUP BY 1";

/* Each gives a row while the state exists. */
static const struct {
	enum pin pin;
	enum effect effect;
	const char *query;
} pin_questions[] = {
	{PIN_TEMP, EFFECT_TEMP,
         "SELECT FROM pg_catalog.pg_depend WHERE refclassid" EQUALS
         "'pg_catalog.pg_namespace'::pg_catalog.regclass AND refobjid" EQUALS
         "pg_catalog.pg_my_temp_schema() LIMIT 1"},
	{PIN_ADVISORY, EFFECT_ADVISORY,
         "SELECT FROM pg_catalog.pg_lock_status() WHERE locktype" EQUALS "'advisory' AND pid" EQUALS
         "pg_catalog.pg_backend_pid() LIMIT 1"},
	{PIN_CURSOR, EFFECT_CURSOR, "SELECT FROM pg_catalog.pg_cursors WHERE is_holdable LIMIT 1"},
};

struct probe {
	bool is_for_base;
	unsigned attempts;
	uint32_t effects;
	bool scans;
	struct buffer settings; /* a draft, until the answers are in */
	bool has_dropped_settings;
	unsigned pins_asked;
	unsigned pins_found;
	unsigned statements;       /* on the server, ours aside */
	struct name_item *aliases; /* those of them that are */
	uint32_t copies;
	bool asks_channels;
	struct name_item *channels;
};

static void free_probe(void *errand)
{
	struct probe *probe = errand;

	buffer_free(&probe->settings);
	name_table_clear(&probe->aliases);
	name_table_clear(&probe->channels);
	free(probe);
}

/* Answers */

static const char *text_of(struct buffer *buffer, struct span value)
{
	write_bytes(buffer, value);
	return value.bytes ? buffer_text(buffer) : NULL;
}

static bool on_setting(struct server *server, const struct ledger_entry *entry, uint8_t type,
                       struct span body)
{
	struct probe *probe = server->errand;
	struct reader row = reader_of(body);
	struct buffer name = {0};
	struct buffer value = {0};

	(void)entry;
	if (type != 'D')
		return false;
	read_u16(&row);

	const char *name_text = text_of(&name, read_value(&row));
	const char *value_text = text_of(&value, read_value(&row));

	if (!name_text || value.failed || !reader_done(&row))
		probe->settings.failed = true;
	else if (buffer_length(&probe->settings) > LONGEST_DRAFT)
		probe->has_dropped_settings = true;
	else if (!setting_is_transactional(name_text))
		settings_note(&probe->settings, name_text, value_text);
	buffer_free(&name);
	buffer_free(&value);
	return false;
}

static bool on_pin(struct server *server, const struct ledger_entry *entry, uint8_t type,
                   struct span body)
{
	struct probe *probe = server->errand;

	(void)body;
	if (type == 'D')
		probe->pins_found |= entry->number;
	return false;
}

/* A function can make any number of either, so only names that matter are kept. */
static bool note_statement(const struct server *server, struct probe *probe, const char *name)
{
	probe->statements += strcmp(name, OWN_NAME) != 0;
	return !name_table_find(server->aliases, name) || name_table_open(&probe->aliases, name);
}

static bool note_channel(struct probe *probe, const char *name)
{
	return name_table_count(probe->channels) > MOST_CHANNELS ||
	       name_table_open(&probe->channels, name);
}

/* A statement or a channel, by entry->number. */
static bool on_name(struct server *server, const struct ledger_entry *entry, uint8_t type,
                    struct span body)
{
	struct probe *probe = server->errand;
	struct reader row = reader_of(body);
	struct buffer name = {0};

	if (type != 'D')
		return false;
	read_u16(&row);

	const char *name_text = text_of(&name, read_value(&row));
	struct reader count = reader_of(read_value(&row));

	if (name.failed)
		probe->settings.failed = true;
	else if (!name_text)
		probe->copies = read_u32(&count);
	else if (entry->number == PIN_LISTEN)
		probe->settings.failed |= !note_channel(probe, name_text);
	else
		probe->settings.failed |= !note_statement(server, probe, name_text);
	buffer_free(&name);
	return false;
}

/* Questions */

static const struct purpose for_setting = {ROUTE_NOBODY, on_setting, NULL};
static const struct purpose for_pin = {ROUTE_NOBODY, on_pin, NULL};
static const struct purpose for_name = {ROUTE_NOBODY, on_name, NULL};

/* Prepares a query again only when the kind of reading changes. */
struct setting_reader {
	struct server *server;
	enum reading reading; /* READINGS at first */
	struct own_statement statement;
	bool trusts_copies; /* nothing can have deallocated them unseen */
};

static void read_setting(struct setting_reader *reader, enum reading reading, const char *name)
{
	struct span value = span_of_text(name);

	if (reader->reading != reading)
		reader->statement = (reader->trusts_copies ? kept_prepare : own_prepare)(
			reader->server, &for_setting, reading_queries[reading]);
	reader->reading = reading;
	own_execute(&reader->statement, &value, 1);
}

/*
 * Reading the role resets it until the Sync, so the rest is read with the rights of a replay.
 * Where connect_query has set one, a replay starts from that, and the default is a change too.
 */
static void read_identity(struct setting_reader *reader)
{
	bool has_role = settings_get(settings_span(reader->server->base), "role");

	read_setting(reader, READ_AS_IT_IS, "session_authorization");
	read_setting(reader, has_role ? READ_AS_IT_IS : READ_IF_CHANGED, "role");
}

static void read_custom_settings(struct setting_reader *reader, struct span set)
{
	struct setting_pair pair;

	for (struct reader names = reader_of(set); settings_next(&names, &pair);) {
		if (setting_is_custom(pair.name))
			read_setting(reader, READ_AS_IT_IS, pair.name);
	}
}

static void scan_settings(struct setting_reader *reader, struct probe *probe, struct span known)
{
	struct server *server = reader->server;
	struct buffer listed = {0};

	if (probe->effects & EFFECT_UNKNOWN) {
		/* Anyone may have named one that this client has no right to read. */
		if (probe->attempts < MOST_ATTEMPTS)
			hazard_watch_new_settings(server->member.pool, &listed);
		hazards_setting_names(hazard_watch_list(server->member.pool).list, &listed);
	}
	read_identity(reader);

	/* An empty one may only be the trace of another client's. */
	for (struct reader names = reader_of(buffer_span(&listed)); names.left > 0;) {
		const char *name = read_string(&names);

		if (setting_is_custom(name))
			read_setting(reader, READ_IF_NOT_EMPTY, name);
	}
	probe->settings.failed |= listed.failed;
	buffer_free(&listed);
	read_custom_settings(reader, settings_span(server->base));
	read_custom_settings(reader, known);
	read_custom_settings(reader, buffer_span(&server->link.touched));
	own_run(server, &for_setting, 0, scan_query);
}

static void read_touched_settings(struct setting_reader *reader, struct span startup)
{
	struct span touched = buffer_span(&reader->server->link.touched);
	struct setting_pair pair;

	if (settings_have_identity(touched))
		read_identity(reader);
	for (struct reader names = reader_of(touched); settings_next(&names, &pair);) {
		bool may_be_default = strcmp(pair.value, TOUCHED_BY_RESET) == 0 &&
		                      !setting_is_custom(pair.name) &&
		                      !settings_get(startup, pair.name);

		if (!setting_is_identity(pair.name) && !setting_is_transactional(pair.name))
			read_setting(reader, may_be_default ? READ_IF_CHANGED : READ_IF_SETTABLE,
			             pair.name);
	}
	if (reader->reading != READINGS)
		own_close(&reader->statement);
}

static void ask_about_settings(struct server *server, struct probe *probe)
{
	static const struct session none;
	const struct session *session = server->client ? &server->client->session : &none;
	struct setting_reader reader = {.server = server, .reading = READINGS};

	buffer_free(&probe->settings);
	probe->settings.failed = server->link.touched.failed;
	if (probe->scans) {
		scan_settings(&reader, probe, settings_span(session->settings));
	} else {
		reader.trusts_copies = !(probe->effects & EFFECT_PREPARE);
		settings_note_all(&probe->settings, settings_span(session->settings));
		read_touched_settings(&reader, settings_span(session->startup));
	}
}

static void ask_about_pins(struct server *server, struct probe *probe)
{
	uint32_t effects = probe->effects;
	unsigned may_have_ended =
		effects & (EFFECT_UNPINS | EFFECT_UNKNOWN) ? server->link.pins : 0;

	probe->pins_found = probe->statements = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(pin_questions); i++) {
		enum pin pin = pin_questions[i].pin;

		if ((effects & (pin_questions[i].effect | EFFECT_UNKNOWN)) ||
		    (may_have_ended & pin)) {
			probe->pins_asked |= pin;
			own_run(server, &for_pin, pin, pin_questions[i].query);
		}
	}
	if ((effects & (EFFECT_PREPARE | EFFECT_UNKNOWN)) ||
	    (may_have_ended & PIN_HIDDEN_STATEMENT)) {
		struct own_statement statement = own_prepare(server, &for_name, statements_query);
		struct span prefix = span_of_text(copy_prefix());

		probe->pins_asked |= PIN_HIDDEN_STATEMENT;
		own_execute(&statement, &prefix, 1);
		own_close(&statement);
	}
	probe->asks_channels =
		(effects & (EFFECT_LISTEN | EFFECT_UNKNOWN)) || (server->link.pins & PIN_LISTEN);
	if (probe->asks_channels)
		own_run(server, &for_name, PIN_LISTEN, "SELECT pg_catalog.pg_listening_channels()");
}

static void conclude(struct server *server);

static void ask_all(struct server *server, struct probe *probe)
{
	probe->attempts++;
	ask_about_settings(server, probe);
	if (server->client)
		ask_about_pins(server, probe);
	errand_sync(server, conclude);
}

/* Conclusions */

/* The server has any other name in its own encoding, and we have it in the client's. */
static bool is_ascii(const char *name)
{
	while (*name > 0 && *name < 0x7f)
		name++;
	return *name == '\0';
}

/* A function may have prepared or deallocated anything. */
static void compare_statements(struct server *server, struct probe *probe)
{
	struct name_item *next;

	if (probe->copies < copies_count(&server->copies))
		copies_trim(&server->copies, 0);
	for (struct name_item *alias = server->aliases; alias; alias = next) {
		char name[SQL_NAME_SIZE];

		next = name_table_next(alias);
		statement_cut_name(name, alias->name);
		if (!name_table_find(probe->aliases, name) && is_ascii(name))
			aliases_note_deallocated(server, name);
	}
	if (probe->statements > name_table_count(server->aliases))
		probe->pins_found |= PIN_HIDDEN_STATEMENT;
}

static void drop_login_user(const struct server *server, struct buffer *settings)
{
	const char *user = settings_get(buffer_span(settings), "session_authorization");

	if (user && strcmp(user, pool_user(server->member.pool)) == 0 &&
	    !settings_get(settings_span(server->base), "session_authorization"))
		settings_put(settings, "session_authorization", NULL);
}

static void add_missing(struct buffer *settings, struct span first_values)
{
	struct setting_pair pair;

	for (struct reader reader = reader_of(first_values); settings_next(&reader, &pair);) {
		if (!setting_is_identity(pair.name) &&
		    !settings_get(buffer_span(settings), pair.name))
			settings_put(settings, pair.name, pair.value);
	}
}

static void after_catching_up(struct server *server)
{
	if (server->errand_has_failed || !server->client)
		server->is_tainted = true;
	else
		atom_assign(&server->settings, server->client->session.settings);
}

/* Code that resets a setting unseen takes it back to the start-up value, as a RESET would. */
static bool take_settings(struct server *server, struct probe *probe)
{
	struct session *session = &server->client->session;
	struct atom *before = session->settings;
	struct buffer merged = {0};

	if (!settings_keep(&server->settings, &probe->settings))
		return false;

	struct span found = settings_span(server->settings);

	write_bytes(&merged, found);
	add_missing(&merged, settings_span(session->startup));
	if (probe->scans)
		add_missing(&merged, settings_span(server->base));
	if (!settings_keep(&session->settings, &merged))
		return false;
	if (session->settings != before) {
		session->settings_are_proven = false;
		session->identity_goes_first = false;
		if (probe->scans || (probe->effects & EFFECT_UNREPORTED_CONTEXT))
			session->context_changes++;
	}

	/* A client that keeps its server gets no replay, and the next may seem to need none. */
	if (session->settings != server->settings) {
		setter_change(server, &for_nobody, found, settings_span(session->settings),
		              FOR_SESSION);
		errand_sync(server, after_catching_up);
	}
	return true;
}

static bool has_too_many_settings(const struct probe *probe)
{
	return probe->has_dropped_settings ||
	       buffer_length(&probe->settings) > MOST_SETTINGS_BYTES ||
	       settings_count(buffer_span(&probe->settings)) > MOST_SETTINGS;
}

static void shed_aliases(struct server *server)
{
	if (name_table_count(server->aliases) > MOST_ALIASES_LISTED && !server->link.pins &&
	    server->client->session.statements.oversized == 0) {
		aliases_close_all(server);
		errand_sync(server, NULL);
	}
}

static void take_answers(struct server *server, struct probe *probe)
{
	struct link *link = &server->link;

	if (probe->pins_asked & PIN_HIDDEN_STATEMENT)
		compare_statements(server, probe);
	link->pins = (link->pins & ~(probe->pins_asked | PIN_UNREADABLE)) | probe->pins_found;
	if (probe->asks_channels)
		listening_take(server, &probe->channels);
	link->has_failed = false;

	/* No list will have the names that temporary code has. */
	if (!(link->pins & PIN_TEMP))
		buffer_free(&link->touched);
	if (has_too_many_settings(probe))
		link->pins |= PIN_STICKY | PIN_LARGE_SETTINGS;
	else if (!take_settings(server, probe))
		server_out_of_memory(server);
	if ((probe->effects & EFFECT_PREPARE) && ledger_is_empty(&server->ledger))
		shed_aliases(server);
}

static void conclude(struct server *server)
{
	struct probe *probe = server->errand;
	bool is_wanted = server->client || probe->is_for_base;

	if (is_wanted && server->errand_has_failed && probe->attempts < MOST_ATTEMPTS) {
		probe->scans = true;
		ask_all(server, probe);
		return;
	}
	server->errand = NULL;
	settings_settle(&probe->settings);
	drop_login_user(server, &probe->settings);
	if (probe->is_for_base)
		login_trigger_trim(server, &probe->settings);
	if (is_wanted && server->errand_has_failed) {
		server_log(server, LEVEL_WARNING, "could not read the session's state: %s",
		           server->failure.text);
		if (server->client)
			server->link.pins |= PIN_UNREADABLE;
	} else if (server->client) {
		take_answers(server, probe);
	} else if (probe->is_for_base && has_too_many_settings(probe)) {
		server_fail(server, "connect_query leaves more settings than can be kept");
	} else if (probe->is_for_base && !settings_keep(&server->base, &probe->settings)) {
		server_out_of_memory(server);
	}
	if (!server->client)
		buffer_free(&server->link.touched);
	server->link.effects = 0;
	free_probe(probe);
}

bool probe_is_due(const struct server *server)
{
	const struct link *link = &server->link;

	return (link->effects & EFFECTS_OF_STATE) ||
	       (link->pins && (link->effects & (EFFECT_UNPINS | EFFECT_UNLISTEN)));
}

void probe_start(struct server *server)
{
	struct link *link = &server->link;
	struct probe *probe = calloc(1, sizeof(*probe));

	if (!probe) {
		server_out_of_memory(server);
		return;
	}
	if (link->effects & EFFECT_STICKY)
		link->pins |= PIN_STICKY;

	/* Temporary views, triggers and functions are in no hazard list. */
	probe->effects = link->effects;
	if ((link->effects & EFFECT_TEMP) || (link->pins & PIN_TEMP))
		probe->effects |= EFFECT_UNKNOWN;
	if (probe->effects & EFFECT_UNKNOWN)
		server->is_tainted = true;
	probe->is_for_base = !server->client;
	probe->scans = probe->is_for_base ||
	               (probe->effects & (EFFECT_UNKNOWN | EFFECT_ANY_SETTING)) ||
	               (link->has_failed && (probe->effects & EFFECT_SETTINGS));
	server->errand = probe;
	server->drop = free_probe;
	ask_all(server, probe);
}
