/*
 * database.h - the [databases] and [users] entries of a snapshot, and the
 * settings that they give a pool. Look-ups are by hash and case-sensitive.
 */
#pragma once

#include "pgsluice/config/config.h"
#include "pgsluice/config/hosts.h"

#define CONFIG_FALLBACK_NAME "*"
#define CONFIG_INHERIT (-1)

/* What an entry says itself; each field may be CONFIG_INHERIT. */
struct pool_overrides {
	int pool_mode; /* an enum pool_mode */
	int pool_size;
	int min_pool_size;
	int reserve_pool_size;
	int max_db_connections;
	int max_user_connections;
	int64_t server_lifetime;
	int64_t client_idle_timeout;
	int pinning; /* an enum pinning */
	int max_pinned_connections;
	int max_waiting_clients;
	int max_db_client_connections;
	int max_user_client_connections;
	int64_t query_wait_timeout;
	int64_t query_timeout;
	int64_t idle_transaction_timeout;
	int64_t transaction_timeout;
	int64_t lock_wait_timeout;
	int min_db_connections;
	int min_user_connections;
};

enum channel_binding {
	CHANNEL_BINDING_DISABLE,
	CHANNEL_BINDING_PREFER,
	CHANNEL_BINDING_REQUIRE,
};

enum load_balance {
	LOAD_BALANCE_ROUND_ROBIN,
	LOAD_BALANCE_DISABLE,
	LOAD_BALANCE_LEAST_BUSY,
};

enum target_session_attrs {
	TARGET_ANY,
	TARGET_READ_WRITE,
	TARGET_READ_ONLY,
	TARGET_PRIMARY,
	TARGET_STANDBY,
	TARGET_PREFER_STANDBY,
};

static inline bool target_is_for_writes(enum target_session_attrs target)
{
	return target == TARGET_READ_WRITE || target == TARGET_PRIMARY;
}

struct port_list {
	unsigned count;
	uint16_t each[CONFIG_MOST_HOSTS];
};

struct database_config {
	const char *name; /* what clients ask for, or CONFIG_FALLBACK_NAME */
	char *host;       /* names, addresses, "/directories" or "@abstract" ones: see hosts.h */
	int port;         /* of the first host: use database_config_port() */
	struct port_list ports;
	enum load_balance load_balance_hosts;
	enum target_session_attrs target_session_attrs;
	int64_t max_replica_lag; /* 0 is no limit */

	/* Each is NULL unless the entry gives it. */
	char *dbname;        /* use database_config_dbname() */
	char *user;          /* every client shares this role on the server */
	char *password;      /* only with user; if NULL, use config_find_secret() */
	char *password_file; /* use config_read_password() */
	char *replicas;      /* another entry's name */
	char *auth_user;
	char *auth_dbname;
	char *auth_query;
	char *connect_query;
	char *client_encoding; /* these four go in the server's startup packet */
	char *datestyle;
	char *timezone;
	char *application_name;
	char *sslrootcert;
	char *sslcert;
	char *sslkey;
	char *tls_name; /* stands for `host` in TLS */

	int sslmode; /* the enum sslmode in force; disable for a Unix socket */
	enum channel_binding channel_binding;
	const struct tls_context *tls; /* NULL if sslmode is disable */

	struct pool_overrides overrides;
};

struct user_config {
	const char *name;
	struct pool_overrides overrides;
};

/* What holds for one pool. The values mean what they do in struct config. */
struct pool_settings {
	enum pool_mode pool_mode;
	int pool_size; /* 0 is no limit */
	int min_pool_size;
	int reserve_pool_size;
	int max_db_connections;
	int max_user_connections;
	int64_t server_lifetime;
	int64_t client_idle_timeout;
	enum pinning pinning;
	int max_pinned_connections;
	int max_waiting_clients;
	int max_db_client_connections;
	int max_user_client_connections;
	int64_t query_wait_timeout;
	int64_t query_timeout;
	int64_t idle_transaction_timeout;
	int64_t transaction_timeout;
	int64_t lock_wait_timeout;
	int min_db_connections;
	int min_user_connections;
};

/* "pgbouncer" or "pgsluice". No entry has such a name, and "*" does not cover it. */
bool config_is_console_name(const char *name);

/* The entry of that name, else the "*" entry, else NULL. */
const struct database_config *config_find_database(const struct config *config, const char *name);

/* In the order of the file, "*" included. Pass NULL for the first; NULL follows the last. */
const struct database_config *config_next_database(const struct config *config,
                                                   const struct database_config *previous);

const struct user_config *config_find_user(const struct config *config, const char *name);

/* The user's entry comes first, then the database's (it may be NULL), then the global setting. */
struct pool_settings config_pool_settings(const struct config *config,
                                          const struct database_config *database, const char *user);

/* Of the host with that index. */
int database_config_port(const struct database_config *database, unsigned index);

const char *target_session_attrs_name(const struct database_config *database);

/* NULL unless the entry has several hosts. */
const char *database_config_balancing(const struct database_config *database);

bool database_config_is_fallback(const struct database_config *database);

/* Whether the entry has a `user`, and it is this one. */
bool database_config_forces(const struct database_config *database, const char *user);

/* The database to open on the server for a client that asked for `requested`. */
const char *database_config_dbname(const struct database_config *database, const char *requested);

/*
 * Whether a server opened for `requested` through one entry would do for the
 * other: the same addresses, role, database, login, TLS settings and files, startup
 * parameters and connect_query.
 */
bool database_config_same_server(const struct database_config *a, const struct database_config *b,
                                 const char *requested);

/* Of all that, but for the content of TLS files. */
uint64_t database_config_hash_server(const struct database_config *entry, const char *requested);
