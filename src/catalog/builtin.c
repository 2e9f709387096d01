/*
 * builtin.c - the few trusted functions that have effects, and those that a batch may call.
 *
 * Threads: any. The index is filled before main() and only read afterwards.
 */
#include "pgsluice/catalog/builtin.h"

#include "pgsluice/sql/token.h"

#define SLOT_BITS 8

/* set_config() is not here: its arguments decide, in setting.c. */
static const struct builtin builtins[] = {
	{.name = "pg_advisory_lock", .effects = EFFECT_ADVISORY | EFFECT_PINS},
	{.name = "pg_advisory_lock_shared", .effects = EFFECT_ADVISORY | EFFECT_PINS},
	{.name = "pg_try_advisory_lock", .effects = EFFECT_ADVISORY | EFFECT_PINS},
	{.name = "pg_try_advisory_lock_shared", .effects = EFFECT_ADVISORY | EFFECT_PINS},
	{.name = "pg_listening_channels", .effects = EFFECT_UNLISTEN},
	{.name = "pg_advisory_unlock", .effects = EFFECT_UNPINS},
	{.name = "pg_advisory_unlock_shared", .effects = EFFECT_UNPINS},
	{.name = "pg_advisory_unlock_all", .effects = EFFECT_UNPINS},
	{.name = "currval", .effects = EFFECT_SEQUENCE_READ},
	{.name = "lastval", .effects = EFFECT_SEQUENCE_READ},
	{.name = "nextval", .effects = EFFECT_SEQUENCE_WRITE},
	{.name = "setval", .effects = EFFECT_SEQUENCE_WRITE},
	{.name = "setseed", .effects = EFFECT_STICKY | EFFECT_PINS},
	{.name = "pg_backup_start", .effects = EFFECT_STICKY | EFFECT_PINS},
	{.name = "pg_start_backup", .effects = EFFECT_STICKY},
	{.name = "pg_replication_origin_session_setup", .effects = EFFECT_STICKY | EFFECT_PINS},

	/* A slot may be temporary. */
	{.name = "pg_create_logical_replication_slot", .effects = EFFECT_STICKY},
	{.name = "pg_create_physical_replication_slot", .effects = EFFECT_STICKY},
	{.name = "pg_copy_logical_replication_slot", .effects = EFFECT_STICKY},
	{.name = "pg_copy_physical_replication_slot", .effects = EFFECT_STICKY},

	/* These run queries that they are given or that they make. */
	{.name = "query_to_xml", .effects = EFFECT_UNKNOWN},
	{.name = "query_to_xmlschema", .effects = EFFECT_UNKNOWN},
	{.name = "query_to_xml_and_xmlschema", .effects = EFFECT_UNKNOWN},
	{.name = "table_to_xml", .effects = EFFECT_UNKNOWN},
	{.name = "table_to_xml_and_xmlschema", .effects = EFFECT_UNKNOWN},
	{.name = "schema_to_xml", .effects = EFFECT_UNKNOWN},
	{.name = "schema_to_xml_and_xmlschema", .effects = EFFECT_UNKNOWN},
	{.name = "database_to_xml", .effects = EFFECT_UNKNOWN},
	{.name = "database_to_xml_and_xmlschema", .effects = EFFECT_UNKNOWN},
	{.name = "ts_stat", .effects = EFFECT_UNKNOWN},
	{.name = "ts_rewrite", .effects = EFFECT_UNKNOWN},

	{.name = "dblink_connect", .effects = EFFECT_STICKY | EFFECT_PINS},
	{.name = "dblink_connect_u", .effects = EFFECT_STICKY | EFFECT_PINS},
	{.name = "isn_weak", .effects = EFFECT_STICKY},
	{.name = "set_limit",
         .effects = EFFECT_SETTINGS,
         .setting = "pg_trgm.similarity_threshold"},
};

static const char *const plain_exceptions[] = {
	"random",    "gen_random_uuid", "clock_timestamp", "system",
	"bernoulli", "pg_typeof",       "pg_column_size",  "uuidv4",
	"uuidv7",    "random_normal",   "array_sample",    "array_shuffle",
};

/* Stable functions that tell which backend, transaction or settings a statement runs with. */
static const char *const revealing_prefixes[] = {"pg_", "txid_", "inet_client_",
                                                 "statement_timestamp", "current_setting"};

static struct slot {
	uint64_t hash;
	const struct builtin *builtin;
} slots[1 << SLOT_BITS];

static struct slot *slot_of(uint64_t hash)
{
	size_t at = name_hash_spread(hash) >> (32 - SLOT_BITS);

	while (slots[at].builtin && slots[at].hash != hash)
		at = (at + 1) % ARRAY_LENGTH(slots);
	return &slots[at];
}

__attribute__((constructor)) static void fill_slots(void)
{
	for (size_t i = 0; i < ARRAY_LENGTH(builtins); i++) {
		uint64_t hash = name_hash(span_of_text(builtins[i].name));

		*slot_of(hash) = (struct slot){hash, &builtins[i]};
	}
}

const struct builtin *builtin_find(uint64_t hash)
{
	return slot_of(hash)->builtin;
}

bool builtin_is_plain(const char *name, char volatility)
{
	for (size_t i = 0; i < ARRAY_LENGTH(plain_exceptions); i++) {
		if (strcmp(name, plain_exceptions[i]) == 0)
			return true;
	}
	for (size_t i = 0; volatility == 's' && i < ARRAY_LENGTH(revealing_prefixes); i++) {
		if (strncmp(name, revealing_prefixes[i], strlen(revealing_prefixes[i])) == 0)
			return false;
	}
	return volatility != 'v';
}
