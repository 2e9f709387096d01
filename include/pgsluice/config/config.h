/*
 * config.h - the configuration, as immutable counted snapshots.
 *
 * A snapshot exists only if all of its input was valid. Whatever is reached
 * through it is borrowed, and lives as long as the snapshot does.
 *
 * Threads: any may read, config_ref() and config_unref(); one loads at a time.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "pgsluice/base/error.h"
#include "pgsluice/config/names.h"
#include "pgsluice/config/subnet.h"

/* The longest names and secret, in bytes. */
#define CONFIG_DATABASE_NAME_LIMIT 63
#define CONFIG_USER_NAME_LIMIT 127
#define CONFIG_SECRET_LIMIT 65536

#define CONFIG_MOST_WORKERS 16
#define CONFIG_AUTO 0

enum pool_mode {
	POOL_MODE_SESSION,
	POOL_MODE_TRANSACTION,
	POOL_MODE_STATEMENT,
};

enum pinning {
	PINNING_ALLOW,
	PINNING_REFUSE,
};

enum auth_type {
	AUTH_TYPE_ANY,
	AUTH_TYPE_TRUST,
	AUTH_TYPE_PLAIN,
	AUTH_TYPE_MD5,
	AUTH_TYPE_SCRAM,
	AUTH_TYPE_CERT,
	AUTH_TYPE_HBA,
	AUTH_TYPE_PAM,
	AUTH_TYPE_LDAP,
	AUTH_TYPE_PEER, /* these two only in an hba file */
	AUTH_TYPE_REJECT,
};

/* Each demands more than the one before. */
enum sslmode {
	SSLMODE_DISABLE,
	SSLMODE_ALLOW,
	SSLMODE_PREFER,
	SSLMODE_REQUIRE,
	SSLMODE_VERIFY_CA,
	SSLMODE_VERIFY_FULL,
};

enum dheparams {
	DHEPARAMS_NONE,
	DHEPARAMS_AUTO,
	DHEPARAMS_LEGACY,
};

/* The settings client_tls_NAME or server_tls_NAME. */
struct tls_settings {
	enum sslmode sslmode;
	char *ca_file;
	char *cert_file;
	char *key_file;
	struct name_list protocols;
	char *ciphers;
	char *tls13_ciphers;
};

struct tls_context;

/*
 * Each setting is the field of its name. Texts are never NULL: unset is "".
 * Every int64_t is a duration in microseconds. Unless a comment says
 * otherwise, 0 turns a limit or a time-out off.
 */
struct config {
	/* The same in every snapshot of a process. */
	struct name_list listen_addr; /* addresses, host names or "*"; none means no TCP */
	int listen_port;
	int listen_backlog;
	char *unix_socket_dir; /* "@name" is abstract; "" means no socket */
	int unix_socket_mode;
	char *unix_socket_group;
	bool so_reuseport;
	char *user;
	char *pidfile;
	int workers;
	int http_port; /* 0 means no HTTP */
	struct name_list http_addr;
	struct name_list http_hosts;
	int metrics_max_pools;
	int peer_id;    /* 0 without peers */
	char *conffile; /* "" when made from a URI */

	/* For the values of one pool, use config_pool_settings(). */
	enum pool_mode pool_mode;
	int max_client_conn; /* at least 1 */
	int default_pool_size;
	int min_pool_size;
	int reserve_pool_size;
	int64_t reserve_pool_timeout;
	int max_db_connections;
	int max_user_connections;
	int min_db_connections;
	int min_user_connections;
	bool host_budget;
	int host_headroom; /* negative: by the host's size */
	int max_host_connections;
	int instances; /* or CONFIG_AUTO */
	char *instance_address;
	int instance_port;
	char *monitor_user;
	char *monitor_dbname;
	int64_t monitor_interval;
	int max_db_client_connections;
	int max_user_client_connections;
	enum pinning pinning;
	int max_pinned_connections;
	int max_waiting_clients;
	bool read_batching;
	bool defer_begin;
	bool server_round_robin;
	bool disable_pqexec;
	char *login_notify_message;
	int max_prepared_statements;                /* kept between clients; 0 keeps none */
	struct name_list ignore_startup_parameters; /* any letter case */

	enum auth_type auth_type;
	char *auth_file;
	char *auth_user; /* for these three, use config_look_up_settings() */
	char *auth_dbname;
	char *auth_query;
	char *auth_hba_file;
	char *auth_ident_file;
	char *auth_ldap_options;
	char *auth_pam_service;
	struct name_set *ident_maps;
	struct subnet_list proxy_protocol_networks;
	bool application_name_add_host;
	int scram_iterations;
	struct name_list admin_users;
	struct name_list stats_users;

	struct tls_settings client_tls;
	char *client_tls_ecdhcurve;
	enum dheparams client_tls_dheparams;
	struct tls_context *client_tls_context; /* NULL if clients get no TLS */
	struct tls_settings server_tls;         /* use those of struct database_config */

	char *logfile;
	bool log_json;
	bool syslog;
	char *syslog_ident;
	char *syslog_facility; /* the log checks it */
	int64_t stats_period;  /* at least a second */
	bool log_connections;
	bool log_disconnections;
	bool log_pooler_errors;
	int64_t hold_warning_time;
	int64_t exhaustion_warning_time;
	bool log_stats;
	int verbose;

	char *server_reset_query;
	bool server_reset_query_always;
	bool server_fast_close;
	char *server_check_query;   /* use config_check_query() */
	int64_t server_check_delay; /* 0 always checks */
	int64_t server_lifetime;    /* 0 uses a server once */
	int64_t server_check_interval;
	int64_t server_idle_timeout;
	int64_t server_connect_timeout;
	int64_t server_login_retry;
	int64_t server_silence_timeout;
	int64_t client_login_timeout;
	int64_t client_idle_timeout;
	int64_t query_wait_timeout;
	int64_t cancel_wait_timeout;
	int64_t autodb_idle_timeout;
	int64_t pool_idle_timeout;
	int64_t query_wait_notify;
	int64_t query_timeout;
	int64_t idle_transaction_timeout;
	int64_t transaction_timeout;
	int64_t lock_wait_timeout;
	int64_t suspend_timeout;
	int64_t http_timeout;
	int64_t drain_delay;
	int64_t drain_timeout;
	int64_t dns_max_ttl;
	int64_t dns_nxdomain_ttl;

	int max_packet_size; /* never 0 */
	bool tcp_defer_accept;
	bool tcp_keepalive;
	/* For these five, 0 leaves the system's default. */
	int tcp_keepcnt;
	int64_t tcp_keepidle;  /* whole seconds */
	int64_t tcp_keepintvl; /* whole seconds */
	int64_t tcp_user_timeout;
	int tcp_socket_buffer;

	/* For config/ alone. */
	atomic_uint references;
	struct config_entry *databases;
	struct config_entry *users;
	struct config_entry *peers;
	struct config_entry *workloads;
	struct config_entry *secrets;
	struct config_entry *spellings;    /* the names of `users`, by their folded forms */
	struct login_method *login_method; /* for auth_type pam or ldap */
	struct hba_rule *hba_rules;
	struct config_entry *warnings;
	struct config_entry *server_tls_contexts;
	struct script *script; /* NULL if it would be empty */
	char *uri;             /* NULL unless made from one */
};

/* Each of these four returns a new reference, or NULL with the reason in err. */
const struct config *config_load(const char *path, struct error *err);

/* One database in transaction mode on 127.0.0.1:6432, for the URI's user alone. */
const struct config *config_from_uri(const char *uri, struct error *err);

/*
 * Reads running->conffile again. Settings that need a restart keep their
 * running value, with a warning. A snapshot made from a URI reloads as itself.
 */
const struct config *config_reload(const struct config *running, struct error *err);

/*
 * What `running` was made from, with one setting changed until the next reload.
 * The ini file is not read again, but the files that it names are.
 */
const struct config *config_set(const struct config *running, const char *name, const char *value,
                                struct error *err);

/* Whether text begins with postgresql:// or postgres://. */
bool config_is_uri(const char *text);

/*
 * Logs what the operator should know about a snapshot just loaded. A setting
 * that has no effect is reported by the first snapshot that has it only.
 */
void config_log_warnings(const struct config *config);

/* These accept NULL. The last unref wipes the secrets. */
const struct config *config_ref(const struct config *config);
void config_unref(const struct config *config);

/* The user's secret as auth_file has it (it may be ""), or NULL for an unknown user. */
const char *config_find_secret(const struct config *config, const char *user);

/* The query that checks an idle server (it may be ""), or NULL if checks are off. */
const char *config_check_query(const struct config *config);

/* Reads a time as a setting would: "5", "0.5", "500ms". */
bool config_parse_duration(const char *text, int64_t *duration, struct error *err);

/* Each user of auth_file, of [users] and of a database entry; maybe more than once. */
void config_visit_users(const struct config *config, void (*visit)(const char *user, void *context),
                        void *context);

const char *pool_mode_name(enum pool_mode mode);
