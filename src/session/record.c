/* record.c - reads and writes the hand-over format, from one table of fields. Threads: any. */
#include "pgsluice/session/record.h"

#include <stddef.h>

#include "pgsluice/base/macros.h"
#include "pgsluice/sql/dialect.h"
#include "pgsluice/wire/writer.h"

#define NAME_LIMIT 255
#define TEXT_LIMIT 1024
#define KEY_LIMIT 256
#define ADDRESS_LIMIT 112
#define NO_LIMIT (UINT32_MAX - 1)

/* Far enough from the ends of the type that no sum of times overflows. */
#define TIME_LIMIT (UINT64_C(1) << 60)

enum field_type {
	FIELD_END,
	FIELD_NUMBER, /* big-endian, in as many bytes as it has here */
	FIELD_TEXT,
	FIELD_BYTES,
	FIELD_STRINGS, /* `limit` is how many make a whole */
	FIELD_ITEMS,   /* `limit` is their type */
};

struct field {
	enum field_type type;
	const char *name;
	size_t offset;
	size_t size;
	uint64_t limit;
};

#define FIELD(type, member, limit)                                                                 \
	{                                                                                          \
		type, #member, offsetof(struct record, member),                                    \
			sizeof(((struct record *)0)->member), limit                                \
	}
#define UP_TO(member, limit) FIELD(FIELD_NUMBER, member, limit)
#define NUMBER(member) UP_TO(member, UINT64_MAX)
#define FLAG(member) UP_TO(member, 1)
#define TIME(member) UP_TO(member, TIME_LIMIT)
#define TEXT(member, limit) FIELD(FIELD_TEXT, member, limit)
#define BYTES(member, limit) FIELD(FIELD_BYTES, member, limit)
#define SETTINGS(member) FIELD(FIELD_STRINGS, member, 2)
#define FIELDS(...) ((const struct field[]){__VA_ARGS__, {FIELD_END, NULL, 0, 0, 0}})

#define POOL_FIELDS                                                                                \
	TEXT(pool.database, NAME_LIMIT), TEXT(pool.user, NAME_LIMIT), SETTINGS(pool.login_settings)

#define SLOT_FIELDS                                                                                \
	NUMBER(slot.id), NUMBER(slot.holder), NUMBER(slot.ddl_epoch), FLAG(slot.is_aside),         \
		FLAG(slot.is_stale), TIME(slot.logged_in), TIME(slot.used_at),                     \
		TIME(slot.reads_sequences_until), TEXT(slot.host, NAME_LIMIT),                     \
		TEXT(slot.identity, NAME_LIMIT), FLAG(slot.host_is_silent),                        \
		UP_TO(slot.max_connections, INT32_MAX), UP_TO(slot.reserved, INT32_MAX),           \
		UP_TO(slot.instances, INT32_MAX)

#define CALLER_FIELDS                                                                              \
	POOL_FIELDS, NUMBER(caller.id), NUMBER(caller.pid), BYTES(caller.key, KEY_LIMIT),          \
		BYTES(caller.address, ADDRESS_LIMIT), BYTES(caller.tls, NO_LIMIT),                 \
		BYTES(caller.input, NO_LIMIT), BYTES(caller.output, NO_LIMIT),                     \
		TIME(caller.connected_at), TIME(caller.queued_at)

#define CLIENT_FIELDS                                                                              \
	CALLER_FIELDS, TEXT(pool.role, NAME_LIMIT), UP_TO(client.mode, 2), UP_TO(client.skip, 2),  \
		NUMBER(client.group), NUMBER(client.request_left), FLAG(client.is_requesting),     \
		TIME(client.request_began), TIME(client.transaction_began),                        \
		TIME(client.active_at), TIME(client.given_lock_wait), TIME(client.notified_at),    \
		UP_TO(client.begin_state, 4), FLAG(client.begin_was_refused),                      \
		NUMBER(client.begin_ignored), BYTES(client.begin_sql, NO_LIMIT),                   \
		NUMBER(client.session_id), SETTINGS(client.startup), SETTINGS(client.settings),    \
		SETTINGS(client.heard), NUMBER(client.sequences), NUMBER(client.write_shape),      \
		FLAG(client.settings_are_proven), FLAG(client.identity_goes_first),                \
		FIELD(FIELD_ITEMS, client.statements, RECORD_STATEMENT),                           \
		FIELD(FIELD_STRINGS, client.channels, 1)

#define SERVER_FIELDS                                                                              \
	SLOT_FIELDS, BYTES(server.tls_host, TEXT_LIMIT), NUMBER(server.backend_pid),               \
		BYTES(server.key, KEY_LIMIT), BYTES(server.address, ADDRESS_LIMIT),                \
		BYTES(server.output, NO_LIMIT), TIME(server.connected_at),                         \
		SETTINGS(server.settings), SETTINGS(server.base), SETTINGS(server.reported),       \
		SETTINGS(server.defaults), NUMBER(server.last_client), FLAG(server.is_tainted),    \
		FLAG(server.needs_discard), FLAG(server.needs_reset_query), FLAG(server.is_spent), \
		NUMBER(server.sequences), FLAG(server.sequences_are_mixed), UP_TO(server.role, 2), \
		FLAG(server.is_read_only), NUMBER(server.unnamed), NUMBER(server.last_copy),       \
		FIELD(FIELD_ITEMS, server.copies, RECORD_COPY),                                    \
		FIELD(FIELD_ITEMS, server.aliases, RECORD_ALIAS)

#define KEY_FIELDS                                                                                 \
	NUMBER(statement.copy), BYTES(statement.definition, NO_LIMIT),                             \
		BYTES(statement.result, NO_LIMIT), SETTINGS(statement.context)

#define NAMED_FIELDS TEXT(statement.name, SQL_NAME_SIZE - 1), NUMBER(statement.serial)

static const struct layout {
	const struct field *fields; /* NULL if it has none */
	unsigned descriptors;
} layouts[RECORD_TYPES] = {
	[RECORD_HELLO] = {FIELDS(UP_TO(process.pid, INT32_MAX), NUMBER(process.oldest_version),
                                 NUMBER(process.newest_version)),
                          0},
	[RECORD_REFUSAL] = {FIELDS(TEXT(text, TEXT_LIMIT)), 0},
	[RECORD_OFFER] = {FIELDS(UP_TO(process.pid, INT32_MAX), NUMBER(process.descriptors),
                                 NUMBER(process.instance),
                                 TEXT(process.copy_prefix, SQL_NAME_SIZE - 1),
                                 BYTES(secret.label, KEY_LIMIT)),
                          0},
	[RECORD_LISTENER] = {FIELDS(NUMBER(kind)), 1},
	[RECORD_KEY] = {FIELDS(NUMBER(secret.shelf), BYTES(secret.label, KEY_LIMIT),
                               BYTES(secret.bytes, KEY_LIMIT)),
                        0},
	[RECORD_SECRET] = {FIELDS(POOL_FIELDS, TEXT(text, NO_LIMIT), TIME(secret.learnt_at)), 0},
	[RECORD_READY] = {FIELDS(FIELD(FIELD_STRINGS, bytes, 1)), 0},
	[RECORD_SLOT] = {FIELDS(POOL_FIELDS, NUMBER(pool.target), SLOT_FIELDS), 0},
	[RECORD_DATABASE] = {FIELDS(TEXT(pool.database, NAME_LIMIT), NUMBER(pool.target),
                                    FLAG(database.is_paused), UP_TO(database.resumes_at, INT64_MAX),
                                    FLAG(database.is_disabled), BYTES(database.hazards, NO_LIMIT),
                                    TIME(database.hazards_good_until)),
                             0},
	[RECORD_PREDECESSOR] = {FIELDS(UP_TO(process.pid, INT32_MAX),
                                       NUMBER(process.newest_version)),
                                1},
	[RECORD_COMMIT] = {FIELDS(TIME(process.last_serial), TIME(process.last_id)), 0},
	[RECORD_LOGIN] = {FIELDS(CALLER_FIELDS, FLAG(login.is_authenticated),
                                 UP_TO(login.replication, 2), NUMBER(login.minor_version),
                                 SETTINGS(login.settings)),
                          1},
	[RECORD_CLIENT] = {FIELDS(CLIENT_FIELDS), 1},
	[RECORD_SERVER] = {FIELDS(SERVER_FIELDS), 1},
	[RECORD_LINK] = {FIELDS(CLIENT_FIELDS, SERVER_FIELDS, NUMBER(link.effects),
                                SETTINGS(link.touched), NUMBER(link.pins), TIME(link.pinned_at),
                                TIME(link.reserved_at), FLAG(link.has_failed)),
                         2},
	[RECORD_CONSOLE] = {FIELDS(CALLER_FIELDS, FLAG(login.is_process_owner),
                                   TEXT(text, NAME_LIMIT), BYTES(bytes, NO_LIMIT)),
                            1},
	[RECORD_GONE] = {FIELDS(NUMBER(slot.id), NUMBER(slot.ddl_epoch)), 0},
	[RECORD_BACKLOG] = {FIELDS(NUMBER(caller.pid), BYTES(bytes, NO_LIMIT)), 0},
	[RECORD_CANCEL] = {FIELDS(NUMBER(caller.pid), BYTES(caller.key, KEY_LIMIT)), 1},
	[RECORD_FORGET] = {FIELDS(NUMBER(caller.pid)), 0},
	[RECORD_KILL] = {FIELDS(TEXT(pool.database, NAME_LIMIT)), 0},
	[RECORD_STATEMENT] = {FIELDS(NAMED_FIELDS, KEY_FIELDS,
                                     UP_TO(statement.encoding, SQL_ENCODING_PAIRS),
                                     FLAG(statement.standard_strings), FLAG(statement.has_begun)),
                              0},
	[RECORD_COPY] = {FIELDS(KEY_FIELDS), 0},
	[RECORD_ALIAS] = {FIELDS(NAMED_FIELDS), 0},
};

unsigned record_descriptors(enum record_type type)
{
	return layouts[type].descriptors;
}

/* Writing */

static void write_number(struct buffer *out, const void *place, size_t size)
{
	if (size == sizeof(uint8_t))
		write_u8(out, *(const uint8_t *)place);
	else if (size == sizeof(uint16_t))
		write_u16(out, *(const uint16_t *)place);
	else if (size == sizeof(uint32_t))
		write_u32(out, *(const uint32_t *)place);
	else
		write_u64(out, *(const uint64_t *)place);
}

static void write_fields(struct buffer *out, const struct record *record)
{
	for (const struct field *field = layouts[record->type].fields; field && field->type;
	     field++) {
		const void *place = (const char *)record + field->offset;
		const char *const *text = place;

		if (field->type == FIELD_NUMBER)
			write_number(out, place, field->size);
		else if (field->type == FIELD_TEXT)
			write_string(out, *text ? *text : "");
		else
			write_value(out, *(const struct span *)place);
	}
}

void record_write(struct buffer *out, const struct record *record)
{
	write_u8(out, (uint8_t)record->type);
	write_u16(out, RECORD_VERSION);
	write_fields(out, record);
}

void record_write_item(struct buffer *list, const struct record *item)
{
	write_fields(list, item);
}

/* Reading */

static bool read_number(struct reader *reader, const struct field *field, void *place)
{
	struct span bytes = read_bytes(reader, field->size);
	uint64_t value = 0;

	for (size_t i = 0; i < bytes.length; i++)
		value = value << 8 | bytes.bytes[i];
	if (value > field->limit)
		return false;
	if (field->size == sizeof(uint8_t))
		*(uint8_t *)place = (uint8_t)value;
	else if (field->size == sizeof(uint16_t))
		*(uint16_t *)place = (uint16_t)value;
	else if (field->size == sizeof(uint32_t))
		*(uint32_t *)place = (uint32_t)value;
	else
		*(uint64_t *)place = value;
	return true;
}

static bool are_whole_strings(struct span bytes, uint64_t together)
{
	struct reader reader = reader_of(bytes);
	uint64_t count = 0;

	for (; reader.left > 0 && !reader.failed; count++)
		read_string(&reader);
	return !reader.failed && count % together == 0;
}

/* Lists are left to the caller. */
static bool read_field(struct reader *reader, const struct field *field, struct record *record)
{
	void *place = (char *)record + field->offset;
	const char **text = place;
	struct span *bytes = place;

	if (field->type == FIELD_NUMBER)
		return read_number(reader, field, place);
	if (field->type == FIELD_TEXT) {
		*text = read_string(reader);
		return strlen(*text) <= field->limit;
	}
	*bytes = read_value(reader);
	if (field->type == FIELD_STRINGS)
		return are_whole_strings(*bytes, field->limit);
	return field->type == FIELD_ITEMS || bytes->length <= field->limit;
}

/* Returns the field that is wrong, or NULL. */
static const struct field *read_fields(struct reader *reader, struct record *record)
{
	for (const struct field *field = layouts[record->type].fields; field && field->type;
	     field++) {
		if (!read_field(reader, field, record) || reader->failed)
			return field;
	}
	return NULL;
}

bool record_next_item(struct reader *list, struct record *item)
{
	return list->left > 0 && !read_fields(list, item);
}

static bool are_whole_items(const struct record *record, const struct field *field)
{
	const void *place = (const char *)record + field->offset;
	struct reader list = reader_of(*(const struct span *)place);
	struct record item = {.type = (enum record_type)field->limit};

	while (list.left > 0) {
		if (!record_next_item(&list, &item))
			return false;

		struct span definition = item.statement.definition;

		/* It begins with a text. */
		if (definition.bytes && !memchr(definition.bytes, '\0', definition.length))
			return false;
	}
	return true;
}

static const struct field *check_lists(const struct record *record)
{
	for (const struct field *field = layouts[record->type].fields; field && field->type;
	     field++) {
		if (field->type == FIELD_ITEMS && !are_whole_items(record, field))
			return field;
	}
	return NULL;
}

bool record_read(struct span bytes, struct record *record, struct error *err)
{
	struct reader reader = reader_of(bytes);
	unsigned type = read_u8(&reader);
	unsigned version = read_u16(&reader);

	if (reader.failed)
		return fail(err, "a hand-over record is too short");
	if (type > RECORD_REFUSAL && version != RECORD_VERSION)
		return fail(err, "a hand-over record is in format %u, and this process reads %u",
		            version, RECORD_VERSION);
	if (type >= RECORD_STATEMENT)
		return fail(err, "a hand-over record has the unknown type %u", type);
	*record = (struct record){.type = (enum record_type)type};

	const struct field *wrong = read_fields(&reader, record);

	if (!wrong)
		wrong = check_lists(record);
	if (wrong)
		return fail(err, "a hand-over record of type %u has a bad %s", type, wrong->name);
	return reader_done(&reader) || fail(err, "a hand-over record of type %u is too long", type);
}
