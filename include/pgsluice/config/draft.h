/* draft.h - a snapshot while it is being made. For config/ alone. */
#pragma once

#include "pgsluice/base/hash.h"
#include "pgsluice/config/database.h"
#include "pgsluice/config/lines.h"
#include "pgsluice/config/peer.h"
#include "pgsluice/config/setting.h"
#include "pgsluice/config/workload.h"

/* A member of one of the snapshot's hash tables. */
struct config_entry {
	UT_hash_handle hh;
	union {
		struct database_config database;
		struct user_config user;
		struct peer_config peer;
		struct workload_config workload;
	};
	const struct setting_table *keys; /* describes the union, if that is in use */
	char *text; /* a secret, a warning, or the file:line of a database; may be NULL */
	struct tls_context *tls; /* or NULL */
	char name[];
};

struct config_draft {
	struct config *config;
	const struct config *running;     /* NULL unless reloading */
	bool is_amendment;                /* by SET, so its old warnings have been heard */
	const struct config_lines *place; /* the line being applied, if any */
	struct error *err;                /* where every function here explains a failure */
};

/* What an entry overrides until it has keys. */
extern const struct pool_overrides inherit_all;

struct config_entry *config_entry_find(struct config_entry *table, const char *name);

/* Adds a zeroed entry, in place of any of that name. */
struct config_entry *draft_add_entry(struct config_draft *draft, struct config_entry **table,
                                     const char *name);

/* Makes draft->config, with every setting at its default. */
bool draft_begin(struct config_draft *draft);

/* Returns the snapshot if `valid`; otherwise frees it and returns NULL. */
const struct config *draft_end(struct config_draft *draft, bool valid);

/* Applies, passes over or refuses a value, as the setting's support says. */
bool draft_apply(struct config_draft *draft, const struct setting *setting, void *object,
                 const char *text);

/* These fail only for lack of memory. */
PRINTF_LIKE(2) bool draft_warn(struct config_draft *draft, const char *format, ...);
bool draft_warn_no_effect(struct config_draft *draft, const char *name, const char *reason);

bool draft_add_secret(struct config_draft *draft, const char *user, const char *secret);
bool draft_read_auth_file(struct config_draft *draft, struct config_lines *lines);

/* An entry whose keys are all at their defaults. */
struct config_entry *draft_add_database(struct config_draft *draft, const char *name);

/* Like draft_add_entry(), but it warns of a repeated name and refuses a long one. */
struct config_entry *draft_add_named(struct config_draft *draft, struct config_entry **table,
                                     const char *kind, const char *name, size_t limit);

/* Applies key=value pairs, by entry->keys. It changes the text. */
bool draft_apply_pairs(struct config_draft *draft, struct config_entry *entry, void *object,
                       char *text);

/* A line of [databases], [users] or [peers]. These change the text. */
bool draft_parse_database(struct config_draft *draft, const char *name, char *text);
bool draft_parse_user(struct config_draft *draft, const char *name, char *text);
bool draft_parse_peer(struct config_draft *draft, const char *name, char *text);

/* A line of [workloads], and what follows the last. */
bool draft_parse_workload(struct config_draft *draft, const char *name, char *text);
void draft_number_workloads(struct config_draft *draft);

/* Warns if the peers cannot be used. */
bool draft_check_peers(struct config_draft *draft);

/* Once every entry has its hosts: checks and completes the keys that say where servers go. */
bool draft_settle_routes(struct config_draft *draft);

/* The last step: reads the TLS files, and gives each database its sslmode and context. */
bool draft_prepare_tls(struct config_draft *draft);

/* Gives a new draft all that config_from_uri() promises, but for the last step. */
bool draft_build_from_uri(struct config_draft *draft, const char *uri);

/* Applies the parts that the URI has. */
bool draft_apply_uri(struct config_draft *draft, struct database_config *database, const char *uri);
