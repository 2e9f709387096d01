/*
 * tables.c - every setting and key, once. The parser, the defaults, reloads,
 * SHOW CONFIG and the manual all come from these rows.
 *
 * Names and defaults are PgBouncer's. Threads: any.
 */
#include <limits.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/base/log.h"
#include "pgsluice/config/database.h"
#include "pgsluice/config/method.h"
#include "pgsluice/config/peer.h"
#include "pgsluice/config/setting.h"
#include "pgsluice/config/workload.h"

#define FIELD(owner, member, key, kind, ...)                                                       \
	{                                                                                          \
		.name = #key, .type = &setting_type_##kind, .offset = offsetof(owner, member),     \
		__VA_ARGS__                                                                        \
	}

/* The name, the type, the default, the help, and any more of struct setting. */
#define SETTING(key, kind, initial, ...)                                                           \
	FIELD(struct config, key, key, kind, .default_text = (initial), .help = __VA_ARGS__)
#define RESTART_SETTING(...) SETTING(__VA_ARGS__, .needs_restart = true)
/* NOLINTBEGIN(bugprone-macro-parentheses): `side` is part of a member's name */
#define TLS_SETTING(side, key, kind, initial, ...)                                                 \
	FIELD(struct config, side.key, side##_##key, kind, .default_text = (initial),              \
	      .help = __VA_ARGS__)
#define TLS13_SETTING(side)                                                                        \
	FIELD(struct config, side.tls13_ciphers, side##13_ciphers, text, .default_text = "",       \
	      .help = TLS13_CIPHERS)
/* NOLINTEND(bugprone-macro-parentheses) */

#define DATABASE_KEY(key, kind, ...)                                                               \
	FIELD(struct database_config, key, key, kind, .help = __VA_ARGS__)
#define DATABASE_OVERRIDE(key, kind, ...)                                                          \
	FIELD(struct database_config, overrides.key, key, kind, .help = __VA_ARGS__)
#define USER_OVERRIDE(key, kind, ...)                                                              \
	FIELD(struct user_config, overrides.key, key, kind, .help = __VA_ARGS__)

#define NO_EFFECT(key, reason)                                                                     \
	{                                                                                          \
		.name = #key, .support = SETTING_NO_EFFECT, .help = (reason)                       \
	}

#define PORTS .minimum = 1, .maximum = 65535
#define MAY_INHERIT .minimum = CONFIG_INHERIT
#define KEEPALIVE_LIMIT .maximum = (32767 * SECOND)

#define TLS_PROTOCOLS                                                                              \
	"The versions allowed: any of tlsv1.0 to tlsv1.3, secure (1.2 and 1.3) or all."
#define TLS_CIPHERS                                                                                \
	"The ciphers allowed up to TLS 1.2, as a list for OpenSSL. default is OpenSSL's."
#define TLS13_CIPHERS "The cipher suites allowed in TLS 1.3, between colons. Empty is OpenSSL's."
#define SYSTEM_RESOLVER "the system's resolver looks up host names"

static const struct setting global_rows[] = {
	RESTART_SETTING(
		listen_addr, names, "",
		"The addresses or host names on which to accept TCP clients; * is all of them. "
		"If empty, there is only the Unix socket."),
	RESTART_SETTING(listen_port, integer, "6432",
                        "The TCP port. It also names the Unix socket, .s.PGSQL.PORT.", PORTS),
	RESTART_SETTING(listen_backlog, integer, "128",
                        "How many new connections the kernel queues until they are accepted."),
	RESTART_SETTING(
		unix_socket_dir, text, "/tmp",
		"The directory of the Unix socket. @NAME is an abstract socket, and empty is "
		"none. A database with no host looks for its server here too."),
	RESTART_SETTING(unix_socket_mode, file_mode, "0777", "The permissions of the Unix socket.",
                        .maximum = 0777),
	RESTART_SETTING(unix_socket_group, text, "", "The group that owns the Unix socket."),
	RESTART_SETTING(
		so_reuseport, boolean, "0",
		"Lets several processes listen on one TCP port. They do not share limits, as "
		"workers do."),
	RESTART_SETTING(user, text, "", "The system account to switch to when started as root."),
	RESTART_SETTING(pidfile, text, "", "The file in which to write the process id."),
	RESTART_SETTING(
		workers, workers, "auto",
		"How many threads serve clients, from 1 to 16. They share the pools and the "
		"limits. auto is half of the cores that the process may use.",
		.minimum = 1, .maximum = CONFIG_MOST_WORKERS),
	RESTART_SETTING(
		peer_id, integer, "0",
		"This process's number among those that share its clients, from 1 to 16383; see PEERS. 0 has no peers.",
		.maximum = CONFIG_LARGEST_PEER_ID),
	RESTART_SETTING(
		http_port, integer, "0",
		"The TCP port that serves metrics, health checks and the console's tables over HTTP. 0 serves none.",
		.maximum = 65535),
	RESTART_SETTING(
		http_addr, names, "127.0.0.1",
		"The addresses or host names of that port; * is all of them. It has no TLS, and its metrics need no password."),
	SETTING(http_hosts, names, "",
                "Public DNS names that a request for /metrics may have in its Host header. Others are refused if this is set, or if http_addr is only loopback, so that a web page cannot read the metrics."),
	RESTART_SETTING(
		metrics_max_pools, integer, "100",
		"How many pools have metrics under their own names. Any more are summed as (other).",
		.maximum = 10000),
	RESTART_SETTING(conffile, text, "", "a reload reads the file named on the command line",
                        .support = SETTING_READ_ONLY),

	SETTING(pool_mode, pool_mode, "session",
                "When a server is free for another client: once its client disconnects, after "
                "each transaction, or after each statement. Statement mode refuses transactions "
                "of several statements."),
	SETTING(max_client_conn, integer, "100", "The most clients that may be connected at once.",
                .minimum = 1),
	SETTING(default_pool_size, integer, "20",
                "The most servers in a pool. There is one pool for each pair of database and "
                "server user. 0 is no limit.",
                .alias = "server_pool_size"),
	SETTING(min_pool_size, integer, "0",
                "How many servers a pool keeps open while it has a client, or always if its "
                "database names a user."),
	SETTING(reserve_pool_size, integer, "0",
                "How many more servers a full pool may open once a client has waited for "
                "reserve_pool_timeout."),
	SETTING(reserve_pool_timeout, duration, "5",
                "How long a client waits before the reserve is used."),
	SETTING(max_db_connections, integer, "0",
                "The most servers for one database, over all of its pools. 0 is no limit."),
	SETTING(max_user_connections, integer, "0",
                "The most servers for one user, over all of its pools. 0 is no limit."),
	SETTING(min_db_connections, integer, "0",
                "How many servers a database is sure to get when it needs them and its host or user is at its limit. Until then they are lent to others."),
	SETTING(min_user_connections, integer, "0",
                "How many servers a user is sure to get when it needs them and its host or database is at its limit. Until then they are lent to others."),
	SETTING(host_budget, boolean, "1",
                "Asks each PostgreSQL host for its max_connections, and keeps all pools together within that, less its reserved slots and host_headroom."),
	SETTING(host_headroom, integer, "-1",
                "How many of a host's slots are left for administrators and migrations. -1 is a tenth of max_connections and at least 5, but at most a quarter of the slots that are not reserved.",
                .minimum = -1),
	SETTING(max_host_connections, integer, "0",
                "The most servers on one host, whatever it reports. 0 is no limit."),
	SETTING(instances, count_or_auto, "1",
                "How many pgsluice processes use the same hosts. Each takes that part of the budget that a host reports, rounded down. auto has the monitor count them at each host, and needs monitor_user.",
                .minimum = 1),
	SETTING(instance_address, text, "",
                "The IP address at which other instances can pass cancel requests to this one, if NAT stands between them. Empty is a listener's."),
	SETTING(instance_port, integer, "0", "The port at that address. 0 is a listener's.",
                .maximum = 65535),
	SETTING(monitor_user, text, "",
                "The role of one more connection to each host, which reads lock waits, replication lag and the other instances. It needs its plain password in auth_file, and should have pg_monitor. Empty is no monitor.",
                .maximum = CONFIG_USER_NAME_LIMIT),
	SETTING(monitor_dbname, text, "postgres",
                "The database on each host that the monitor connects to.",
                .maximum = CONFIG_DATABASE_NAME_LIMIT),
	SETTING(monitor_interval, duration, "1",
                "How often the monitor reads each host's role, lag and instances.",
                .minimum = (10 * MILLISECOND)),
	SETTING(max_db_client_connections, integer, "0",
                "The most clients of one database. 0 is no limit."),
	SETTING(max_user_client_connections, integer, "0",
                "The most clients that log in as one user. 0 is no limit. Neither limit keeps an "
                "admin from the console."),
	SETTING(max_waiting_clients, integer, "0",
                "The most clients of one workload that wait for the busy servers of one pool. One more gets an error at once. With 0, only the limits on clients bound the queue."),
	SETTING(pinning, pinning, "allow",
                "What happens outside session mode when a client makes state that cannot move to "
                "another server, such as a temporary table or an advisory lock: it keeps its server "
                "while the state exists, or the statement is refused."),
	SETTING(max_pinned_connections, integer, "0",
                "The most servers of one pool that may be pinned. Beyond it, a statement that would "
                "pin another is refused. 0 is no limit."),
	SETTING(read_batching, boolean, "1",
                "While clients queue for servers, sends several of their plain autocommit reads to "
                "one server at once, in a read-only transaction."),
	SETTING(defer_begin, boolean, "1",
                "Answers a lone BEGIN at once, and sends it with the next statement. The "
                "transaction's now() is then that statement's."),
	SETTING(server_round_robin, boolean, "0",
                "Reuses the server that has been idle longest, instead of the one used last."),
	SETTING(disable_pqexec, boolean, "0",
                "Closes a client that sends a simple query, which may hold several statements. "
                "The console and replication are exempt."),
	SETTING(login_notify_message, text, "", "Sent to each client as a NOTICE when it logs in."),
	SETTING(max_prepared_statements, integer, "200",
                "How many prepared statements a server keeps between clients. With 0 it keeps "
                "none; prepared statements still work."),
	SETTING(ignore_startup_parameters, names_any_case, "",
                "Startup parameters to drop, in any letter case. pgsluice applies every other "
                "one itself, so none needs listing just to let a client in. The name options "
                "drops nothing."),

	SETTING(auth_type, auth_type, "md5",
                "How clients log in. md5 uses SCRAM for a user whose secret is a SCRAM verifier. "
                "trust asks for no password, but the user must be in auth_file. any disregards "
                "the user name, so each database must name a user. cert takes the name in a client's certificate, pam and ldap pass the password on, and hba follows auth_hba_file."),
	SETTING(auth_file, text, "",
                "The file of users and their secrets; see AUTH FILE. A reload reads it again."),
	SETTING(auth_user, text, "",
                "The role that runs auth_query for users whom auth_file lacks. Its own password is "
                "in auth_file. If empty, nobody is looked up.",
                .maximum = CONFIG_USER_NAME_LIMIT),
	SETTING(auth_query, text,
                "SELECT rolname, CASE WHEN rolvaliduntil < pg_catalog.now() THEN NULL ELSE "
                "rolpassword END FROM pg_catalog.pg_authid WHERE rolname = $1 AND rolcanlogin",
                "Returns the name and secret of the user $1, or no row. It runs at every login."),
	SETTING(auth_dbname, text, "",
                "The entry of [databases] in which auth_query runs. If empty, the client's own.",
                .maximum = CONFIG_DATABASE_NAME_LIMIT),
	SETTING(auth_hba_file, text, "",
                "For auth_type hba: rules as in pg_hba.conf. A line that is not understood is an error."),
	SETTING(auth_ident_file, text, "", "The maps that those rules name, as in pg_ident.conf."),
	SETTING(auth_ldap_options, ldap_options, "",
                "For auth_type ldap: the options of an ldap line in pg_hba.conf."),
	SETTING(auth_pam_service, text, "pgbouncer",
                "The PAM service: a name in /etc/pam.d, or the absolute path of its file."),
	SETTING(proxy_protocol_networks, subnets, "",
                "The addresses or ranges, such as 10.0.0.0/8, of load balancers. A connection from "
                "one must begin with a PROXY header, version 1 or 2, which gives the client's address."),
	SETTING(application_name_add_host, boolean, "0",
                "Adds the client's address and port to the application_name that it logs in with."),
	SETTING(scram_iterations, integer, "4096",
                "The iteration count of SCRAM verifiers made from plain passwords.", .minimum = 1),
	SETTING(admin_users, names, "", "The users who may run any console command."),
	SETTING(stats_users, names, "", "The users who may run the console's SHOW commands."),

	TLS_SETTING(client_tls, sslmode, sslmode, "disable",
                    "Whether TCP clients use TLS. allow and prefer leave it to them, and require "
                    "refuses plain ones. verify-ca and verify-full also demand a certificate from "
                    "client_tls_ca_file's authorities."),
	TLS_SETTING(
		client_tls, cert_file, text, "",
		"The certificate shown to clients, followed by any intermediate ones, in PEM form. "
		"A reload reads every TLS file again, and drops no client."),
	TLS_SETTING(client_tls, key_file, text, "",
                    "Its private key, in PEM form with no passphrase."),
	TLS_SETTING(client_tls, ca_file, text, "",
                    "The authorities that sign clients' certificates. If it is set, a client that "
                    "shows a certificate must show one of theirs."),
	TLS_SETTING(client_tls, protocols, names, "secure", TLS_PROTOCOLS),
	TLS_SETTING(client_tls, ciphers, text, "default", TLS_CIPHERS),
	TLS13_SETTING(client_tls),
	SETTING(client_tls_ecdhcurve, text, "auto",
                "The curves allowed for key exchange, between colons. auto is OpenSSL's."),
	SETTING(client_tls_dheparams, dheparams, "auto",
                "none turns the DHE ciphers off. auto and legacy size their group by the key."),
	TLS_SETTING(
		server_tls, sslmode, sslmode, "prefer",
		"Whether TCP servers are reached by TLS. allow tries without it first, and prefer "
		"with it. require insists. verify-ca also checks the certificate's authority, and "
		"verify-full its host name too. A reload that changes any server_tls setting or "
		"file replaces the open servers."),
	TLS_SETTING(server_tls, ca_file, text, "",
                    "The authorities that sign servers' certificates. Empty is the system's."),
	TLS_SETTING(server_tls, cert_file, text, "",
                    "A certificate to show to servers, in PEM form."),
	TLS_SETTING(server_tls, key_file, text, "",
                    "Its private key, in PEM form with no passphrase."),
	TLS_SETTING(server_tls, protocols, names, "secure", TLS_PROTOCOLS),
	TLS_SETTING(server_tls, ciphers, text, "default", TLS_CIPHERS),
	TLS13_SETTING(server_tls),

	SETTING(logfile, text, "", "A file to log to, as well as to standard error."),
	SETTING(log_json, boolean, "0", "Logs each line as a JSON object, wherever it goes."),
	SETTING(syslog, boolean, "0", "Logs to syslog too."),
	SETTING(syslog_ident, text, "pgbouncer", "The program's name in syslog.",
                .maximum = LOG_IDENT_LIMIT),
	SETTING(syslog_facility, text, "daemon",
                "One of auth, authpriv, daemon, user and local0 to local7."),
	SETTING(stats_period, whole_seconds, "60",
                "The period over which averages are taken and logged.", .minimum = SECOND),
	SETTING(log_connections, boolean, "1", "Logs each login."),
	SETTING(log_disconnections, boolean, "1", "Logs each closed connection, with the reason."),
	SETTING(log_pooler_errors, boolean, "1", "Logs the errors that pgsluice sends to clients."),
	SETTING(log_stats, boolean, "1", "Logs the averages every stats_period."),
	SETTING(hold_warning_time, duration, "30",
                "A client that has held a server this long is logged and kept in SHOW INCIDENTS. In "
                "session mode its transaction counts. 0 turns that off."),
	SETTING(exhaustion_warning_time, duration, "1",
                "A pool is logged as exhausted, with its top holders, once a client has waited this "
                "long for it or has been refused. 0 turns that off."),
	SETTING(verbose, verbosity, "0", "1 adds DEBUG lines to the log, and 2 NOISE lines too."),

	SETTING(server_reset_query, text, "DISCARD ALL",
                "Run on a server when its client leaves, in session mode. Empty runs nothing."),
	SETTING(server_reset_query_always, boolean, "0",
                "Runs server_reset_query whenever a server is released, in every mode."),
	SETTING(server_fast_close, boolean, "0",
                "In session mode, closes a server that RECONNECT or a reload has made stale at the "
                "end of its transaction, with its client, instead of when the client leaves."),
	SETTING(server_check_query, text, SETTING_EMPTY_QUERY,
                "Run to check an idle server before it is reused. " SETTING_EMPTY_QUERY
                " sends an empty query, and an empty value turns checks off."),
	SETTING(server_check_delay, duration, "30",
                "How long a server may be idle and still be reused unchecked. 0 always checks."),
	SETTING(server_check_interval, duration, "60",
                "How often an idle server is checked although no client wants it, so that a dead one is found early. 0 never does."),
	SETTING(server_lifetime, duration, "3600",
                "A server is closed when it is not in use and about this old: up to an eighth sooner, so that they do not all go at once. 0 uses each once."),
	SETTING(server_idle_timeout, duration, "600",
                "A server idle for this long is closed, down to min_pool_size. 0 never closes it."),
	SETTING(server_connect_timeout, duration, "15",
                "How long it may take to connect, log in and run connect_query, or to run server_check_query. 0 is no limit."),
	SETTING(server_login_retry, duration, "15",
                "The longest pause after a failed connection. Pauses double from 25 ms, and stay within 250 ms while clients wait for a server that cannot be reached."),
	SETTING(server_silence_timeout, whole_seconds, "15",
                "A server is given up once its host has acknowledged nothing for this long, not even a keepalive probe. A slow query does not count. It is off at 0, with tcp_keepalive off, or if tcp_keepcnt, tcp_keepidle, tcp_keepintvl or tcp_user_timeout is set.",
                KEEPALIVE_LIMIT),
	SETTING(client_login_timeout, duration, "60",
                "How long a client may take to log in. 0 is no limit."),
	SETTING(client_idle_timeout, duration, "0",
                "A client that holds no server and is idle for this long is closed. 0 never "
                "closes it."),
	SETTING(query_wait_timeout, duration, "120",
                "How long a client may wait for a server before its request gets an error. 0 waits forever."),
	SETTING(query_wait_notify, duration, "5",
                "A client that has waited this long for a server is sent a NOTICE. 0 sends none."),
	SETTING(query_timeout, duration, "0",
                "How long a query may take, with its wait for a server. A running one is "
                "cancelled, and its client is told what the server then answers; a waiting one is "
                "never sent. 0 is no limit."),
	SETTING(lock_wait_timeout, duration, "0",
                "How long a statement may wait for any one lock. It becomes the lock_timeout of "
                "each client that sets none itself. 0 leaves that to the server."),
	SETTING(idle_transaction_timeout, duration, "0",
                "A client that is idle in a transaction for this long is closed. 0 is no limit."),
	SETTING(transaction_timeout, duration, "0",
                "How long a transaction may last. A running statement is cancelled, and the client "
                "is closed if the transaction is still open then. 0 is no limit."),
	SETTING(http_timeout, duration, "30",
                "How long an HTTP connection has to read a reply and send its next request. 0 is no limit."),
	SETTING(suspend_timeout, duration, "10",
                "How long SUSPEND waits for clients to take their replies before it closes them. "
                "0 is no limit."),
	SETTING(drain_delay, duration, "0",
                "How long DRAIN goes on serving as usual after /readyz has begun to fail, so that "
                "a load balancer has time to notice."),
	SETTING(drain_timeout, duration, "25",
                "How long DRAIN then waits for transactions, before it closes their clients and "
                "exits. 0 is no limit."),
	SETTING(pool_idle_timeout, duration, "0",
                "A pool with no client and no server is forgotten after this long. With 0 it is "
                "forgotten after a minute, and the log does not say so."),
	SETTING(dns_max_ttl, duration, "15",
                "How long the addresses of a host name are remembered. If a name has lost one when "
                "it is next looked up, the servers there are replaced as they come free."),
	SETTING(dns_nxdomain_ttl, duration, "15",
                "How long it is remembered that a host name does not exist."),
	SETTING(cancel_wait_timeout, duration, "10",
                "How long a cancel request may take to reach its server or peer, and a statement that has timed out may take to stop. 0 is no limit."),
	SETTING(autodb_idle_timeout, duration, "3600",
                "A database made from the * entry is forgotten once unused for this long. 0 keeps "
                "it."),

	SETTING(max_packet_size, integer, "2147483647", "The largest protocol message, in bytes.",
                .minimum = 1),
	SETTING(tcp_defer_accept, boolean, "1",
                "Leaves a new TCP connection with the kernel until its first bytes come, or for a second, which saves a wake-up."),
	SETTING(tcp_keepalive, boolean, "1",
                "Turns on TCP keepalive for clients and servers. While the next four settings are all 0, probes begin after 60 seconds and come every 10, and a peer that is silent or takes no data for 5 minutes is dropped; but servers follow server_silence_timeout."),
	SETTING(tcp_keepcnt, integer, "0",
                "How many unanswered keepalive probes end a connection. 0 is the system's default.",
                .maximum = 127),
	SETTING(tcp_keepidle, whole_seconds, "0",
                "The idle time before the first keepalive probe. 0 is the system's default.",
                KEEPALIVE_LIMIT),
	SETTING(tcp_keepintvl, whole_seconds, "0",
                "The time between keepalive probes. 0 is the system's default.", KEEPALIVE_LIMIT),
	SETTING(tcp_user_timeout, milliseconds, "0",
                "How long sent data may go unacknowledged before the connection ends. 0 is the "
                "system's default.",
                .maximum = (INT_MAX * MILLISECOND)),
	SETTING(tcp_socket_buffer, integer, "0",
                "The size of each socket's kernel buffers, in bytes. 0 is the system's default."),

	NO_EFFECT(dns_zone_check_period, SYSTEM_RESOLVER),
	NO_EFFECT(job_name, "it names a Windows service"),
	NO_EFFECT(pkt_buf, "buffers size themselves"),
	NO_EFFECT(resolv_conf, SYSTEM_RESOLVER),
	NO_EFFECT(sbuf_loopcnt, "connections take turns without tuning"),
	NO_EFFECT(service_name, "it names a Windows service"),
	NO_EFFECT(track_extra_parameters, "every parameter that the server reports is tracked"),

};

#define OVERRIDES "Overrides the setting of this name."
#define OVERRIDES_UNLESS_ZERO "Overrides the setting of this name, unless it is 0."
#define SENT_AT_STARTUP "Sent to the server as a startup parameter."

static const struct setting database_rows[] = {
	DATABASE_KEY(
		host, hosts,
		"A host name, IP address, /socket/directory or @abstract socket, or up to 64 of "
		"them between commas. The default is unix_socket_dir."),
	DATABASE_KEY(port, ports, "The server's port, or one for each host between commas.",
                     .default_text = "5432", PORTS),
	DATABASE_KEY(
		target_session_attrs, target,
		"The kind of host that servers must be on, as in libpq. prefer-standby takes a primary "
		"only while no standby can be had.",
		.default_text = "any"),
	DATABASE_KEY(
		load_balance_hosts, load_balance,
		"Whether new servers go to each host, and each address of a name, in turn; to one until "
		"it fails; or, like each transaction, to the least busy. The default is round-robin for "
		"target_session_attrs=any, disable for primary and read-write, and otherwise least-busy."),
	DATABASE_KEY(max_replica_lag, duration,
                     "A standby that is further behind than this is not used. 0 is no limit.",
                     .default_text = "0"),
	DATABASE_KEY(replicas, text,
                     "The entry that serves this database to workloads with use_replicas.",
                     .maximum = CONFIG_DATABASE_NAME_LIMIT),
	DATABASE_KEY(
		dbname, text,
		"The database on the server. The default is the name that the client asked for."),
	DATABASE_KEY(
		user, text,
		"The role with which to log in to the server, whoever the client is, so that the "
		"database has one pool. The default is the client's own.",
		.maximum = CONFIG_USER_NAME_LIMIT),
	DATABASE_KEY(password, text,
                     "That role's password. The default is its secret in auth_file.",
                     .maximum = CONFIG_SECRET_LIMIT),
	DATABASE_KEY(password_file, text,
                     "A file that holds the password of user, or else of auth_user. It is read "
                     "whenever a server logs in."),
	DATABASE_KEY(auth_user, text, OVERRIDES, .maximum = CONFIG_USER_NAME_LIMIT),
	DATABASE_KEY(auth_query, text, OVERRIDES),
	DATABASE_KEY(auth_dbname, text, OVERRIDES, .maximum = CONFIG_DATABASE_NAME_LIMIT),
	DATABASE_KEY(connect_query, text, "Run on each new server before any client uses it."),
	DATABASE_KEY(client_encoding, text, SENT_AT_STARTUP),
	DATABASE_KEY(datestyle, text, SENT_AT_STARTUP),
	DATABASE_KEY(timezone, text, SENT_AT_STARTUP),
	DATABASE_KEY(application_name, text, SENT_AT_STARTUP),
	DATABASE_KEY(sslmode, sslmode, "Overrides server_tls_sslmode."),
	DATABASE_KEY(
		sslrootcert, text,
		"Overrides server_tls_ca_file. As in libpq, it makes require check the authority, "
		"and the value system means the system's authorities with verify-full."),
	DATABASE_KEY(sslcert, text, "Overrides server_tls_cert_file."),
	DATABASE_KEY(sslkey, text, "Overrides server_tls_key_file."),
	DATABASE_KEY(
		tls_name, host,
		"The name that is sent to the server in TLS, and that verify-full looks for in its "
		"certificate. The default is host."),
	DATABASE_KEY(
		channel_binding, channel_binding,
		"Whether a SCRAM login is tied to the server's certificate. require refuses every "
		"other kind of login.",
		.default_text = "prefer"),
	DATABASE_OVERRIDE(pool_mode, pool_mode, OVERRIDES),
	DATABASE_OVERRIDE(pool_size, integer, "Overrides default_pool_size.", MAY_INHERIT),
	DATABASE_OVERRIDE(min_pool_size, integer, OVERRIDES, MAY_INHERIT),
	DATABASE_OVERRIDE(reserve_pool_size, integer, OVERRIDES, MAY_INHERIT,
                          .alias = "reserve_pool"),
	DATABASE_OVERRIDE(max_db_connections, integer, OVERRIDES_UNLESS_ZERO, MAY_INHERIT),
	DATABASE_OVERRIDE(max_waiting_clients, integer, OVERRIDES_UNLESS_ZERO),
	DATABASE_OVERRIDE(min_db_connections, integer, OVERRIDES, MAY_INHERIT),
	DATABASE_OVERRIDE(pinning, pinning, OVERRIDES),
	DATABASE_OVERRIDE(max_pinned_connections, integer, OVERRIDES_UNLESS_ZERO, MAY_INHERIT),
	DATABASE_OVERRIDE(max_db_client_connections, integer, OVERRIDES_UNLESS_ZERO, MAY_INHERIT),
	DATABASE_OVERRIDE(query_wait_timeout, duration, OVERRIDES),
	DATABASE_OVERRIDE(lock_wait_timeout, duration, OVERRIDES),
	DATABASE_OVERRIDE(query_timeout, duration, OVERRIDES_UNLESS_ZERO),
	DATABASE_OVERRIDE(idle_transaction_timeout, duration, OVERRIDES_UNLESS_ZERO),
	DATABASE_OVERRIDE(transaction_timeout, duration, OVERRIDES_UNLESS_ZERO),
	DATABASE_OVERRIDE(client_idle_timeout, duration, OVERRIDES_UNLESS_ZERO),
	DATABASE_OVERRIDE(server_lifetime, duration, OVERRIDES_UNLESS_ZERO),

};

static const struct setting user_rows[] = {
	USER_OVERRIDE(pool_mode, pool_mode, OVERRIDES),
	USER_OVERRIDE(pool_size, integer, "Overrides pool_size and default_pool_size.",
                      MAY_INHERIT),
	USER_OVERRIDE(reserve_pool_size, integer, OVERRIDES, MAY_INHERIT),
	USER_OVERRIDE(min_user_connections, integer, OVERRIDES, MAY_INHERIT),
	USER_OVERRIDE(max_user_connections, integer, OVERRIDES_UNLESS_ZERO, MAY_INHERIT),
	USER_OVERRIDE(client_idle_timeout, duration, OVERRIDES_UNLESS_ZERO),
	USER_OVERRIDE(max_waiting_clients, integer, OVERRIDES_UNLESS_ZERO),
	USER_OVERRIDE(max_user_client_connections, integer, OVERRIDES_UNLESS_ZERO, MAY_INHERIT),
	USER_OVERRIDE(query_wait_timeout, duration, OVERRIDES),
	USER_OVERRIDE(lock_wait_timeout, duration, OVERRIDES),
	USER_OVERRIDE(query_timeout, duration, OVERRIDES_UNLESS_ZERO),
	USER_OVERRIDE(idle_transaction_timeout, duration, OVERRIDES_UNLESS_ZERO),
	USER_OVERRIDE(transaction_timeout, duration, OVERRIDES_UNLESS_ZERO),
};

#define WORKLOAD_KEY(key, kind, ...)                                                               \
	FIELD(struct workload_config, key, key, kind, .help = __VA_ARGS__)
#define WORKLOAD_OVERRIDE(key, kind, ...)                                                          \
	FIELD(struct workload_config, overrides.key, key, kind, .help = __VA_ARGS__)

static const struct setting workload_rows[] = {
	WORKLOAD_KEY(
		user, text,
		"The names with which its clients log in, between commas. * stands for any text."),
	WORKLOAD_KEY(application_name, text,
                     "The same for their application_name, as it is when they ask for a server."),
	WORKLOAD_KEY(max_servers, integer,
                     "The most servers of one pool that its clients hold at once. 0 is no limit.",
                     .default_text = "0"),
	WORKLOAD_KEY(
		priority, priority,
		"Workloads that all have clients waiting share a pool's servers as 1 for low, 4 for normal and 16 for high.",
		.default_text = "normal"),
	WORKLOAD_KEY(
		use_replicas, boolean,
		"Clients that match it when they log in are served by the entry that their database names in replicas, if it names one.",
		.default_text = "0"),
	WORKLOAD_OVERRIDE(max_waiting_clients, integer, OVERRIDES_UNLESS_ZERO),
	WORKLOAD_OVERRIDE(query_wait_timeout, duration, OVERRIDES),
	WORKLOAD_OVERRIDE(lock_wait_timeout, duration, OVERRIDES),
	WORKLOAD_OVERRIDE(query_timeout, duration, OVERRIDES_UNLESS_ZERO),
	WORKLOAD_OVERRIDE(idle_transaction_timeout, duration, OVERRIDES_UNLESS_ZERO),
	WORKLOAD_OVERRIDE(transaction_timeout, duration, OVERRIDES_UNLESS_ZERO),
	WORKLOAD_OVERRIDE(client_idle_timeout, duration, OVERRIDES_UNLESS_ZERO),
};

#define PEER_KEY(key, kind, ...) FIELD(struct peer_config, key, key, kind, .help = __VA_ARGS__)

static const struct setting peer_rows[] = {
	PEER_KEY(host, host,
                 "Where that process alone listens, such as its own unix_socket_dir. Required."),
	PEER_KEY(port, integer, "Its listen_port.", .default_text = "6432", PORTS),
	PEER_KEY(pool_size, integer,
                 "The most cancel requests on their way to it at once; up to 256 more wait. The "
                 "default is default_pool_size.",
                 MAY_INHERIT),
};

const struct setting_table global_settings = {global_rows, global_rows + ARRAY_LENGTH(global_rows)};
const struct setting_table database_keys = {database_rows,
                                            database_rows + ARRAY_LENGTH(database_rows)};
const struct setting_table user_keys = {user_rows, user_rows + ARRAY_LENGTH(user_rows)};
const struct setting_table workload_keys = {workload_rows,
                                            workload_rows + ARRAY_LENGTH(workload_rows)};
const struct setting_table peer_keys = {peer_rows, peer_rows + ARRAY_LENGTH(peer_rows)};
