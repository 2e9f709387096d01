/*
 * record.h - the format in which a process hands its work to another: see docs/operations.md.
 *
 * A record is its type, its version and the fields of that type. Descriptors travel beside it.
 * Any change to a field, or to the meaning of a number in one (enum effect, enum pin, a name's
 * hash), needs a new RECORD_VERSION. HELLO and REFUSAL never change, so any two can disagree in
 * words. Times are the monotonic clock's, which both processes share.
 *
 * No sockets. Threads: any.
 */
#pragma once

#include "pgsluice/base/error.h"
#include "pgsluice/wire/reader.h"

#define RECORD_VERSION 1

enum record_type {
	RECORD_HELLO,   /* from the new process */
	RECORD_REFUSAL, /* from either, which then gives up */

	/* The offer. Samples of CLIENT and SERVER come with it, to be read and dropped. */
	RECORD_OFFER,
	RECORD_LISTENER,
	RECORD_KEY, /* more keys and secrets follow as logins bring them in */
	RECORD_SECRET,
	RECORD_OFFERED,
	RECORD_READY, /* from the new process, with the addresses that it listens on */

	/* The accounts. The old process opens no server from here on. */
	RECORD_SLOT,
	RECORD_DATABASE,
	RECORD_PREDECESSOR,
	RECORD_COMMIT,
	RECORD_SERVING, /* from the new process: once this is sent, there is no way back */

	/* What the old process lets go of. */
	RECORD_LOGIN,
	RECORD_CLIENT,
	RECORD_SERVER,
	RECORD_LINK, /* a client with its server */
	RECORD_CONSOLE,
	RECORD_GONE,    /* a slot's backend has stopped */
	RECORD_BACKLOG, /* a listening client's notifications, up to its marker */

	/* What the new process asks of it. A CANCEL may go either way. */
	RECORD_CANCEL,
	RECORD_FORGET, /* that backlog */
	RECORD_KILL,
	RECORD_DRAIN,
	RECORD_STOP,

	/* Items of the lists in other records. */
	RECORD_STATEMENT,
	RECORD_COPY,
	RECORD_ALIAS,
	RECORD_TYPES,
};

/* A span with no bytes is absent. No text is NULL once it has been read. */

struct process_part {
	uint32_t pid;
	uint16_t oldest_version; /* that it reads */
	uint16_t newest_version;
	uint32_t descriptors; /* that it may pass */
	const char *copy_prefix;
	uint64_t instance; /* what its name among the instances is made from */
	uint64_t last_serial;
	uint64_t last_id;
};

struct secret_part {
	uint8_t shelf;
	struct span label; /* in an OFFER, what labels are made with */
	struct span bytes;
	int64_t learnt_at;
};

/* Where servers log in. The pool's user is the role, and a client's is its own. */
struct pool_part {
	const char *database; /* "" is all of them */
	const char *user;
	const char *role; /* of a client's pool */
	struct span login_settings;
	uint64_t target; /* a hash of where the entry leads */
};

struct database_part {
	bool is_paused;
	int64_t resumes_at;
	bool is_disabled;
	struct span hazards;
	int64_t hazards_good_until;
};

struct slot_part {
	uint64_t id;     /* of its server */
	uint32_t holder; /* the process that has the server */
	uint32_t ddl_epoch;
	bool is_aside;
	bool is_stale;
	int64_t logged_in; /* or 0 */
	int64_t used_at;
	int64_t reads_sequences_until;
	const char *host; /* or "" */
	const char *identity;
	bool host_is_silent;
	int32_t max_connections;
	int32_t reserved;
	uint32_t instances;
};

/* The client's side of its connection. */
struct caller_part {
	uint64_t id;
	uint32_t pid;
	struct span key;
	struct span address;
	struct span tls; /* if its descriptor is a relay's: see tls_write_facts() */
	struct span input;
	struct span output;
	int64_t connected_at;
	int64_t queued_at; /* or 0 */
};

struct login_part {
	bool is_authenticated;
	bool is_process_owner;
	uint8_t replication;
	uint32_t minor_version;
	struct span settings;
};

struct client_part {
	uint8_t mode;
	uint8_t skip;
	uint32_t group;
	uint32_t request_left;
	bool is_requesting;
	int64_t request_began;
	int64_t transaction_began;
	int64_t active_at;
	int64_t given_lock_wait;
	int64_t notified_at;
	uint8_t begin_state;
	bool begin_was_refused;
	uint8_t begin_ignored;
	struct span begin_sql;
	uint64_t session_id;
	struct span startup;
	struct span settings;
	struct span heard;
	uint64_t sequences;
	uint64_t write_shape;
	bool settings_are_proven;
	bool identity_goes_first;
	struct span statements; /* STATEMENT items */
	struct span channels;   /* names, each ending in NUL */
};

struct server_part {
	struct span tls_host; /* the name in its certificate, if its descriptor is a relay's */
	uint32_t backend_pid;
	struct span key;
	struct span address;
	struct span output;
	int64_t connected_at;
	struct span settings;
	struct span base;
	struct span reported;
	struct span defaults;
	uint64_t last_client;
	bool is_tainted;
	bool needs_discard;
	bool needs_reset_query;
	bool is_spent;
	uint64_t sequences;
	bool sequences_are_mixed;
	uint8_t role;
	bool is_read_only;
	uint64_t unnamed;
	uint32_t last_copy;
	struct span copies;  /* COPY items, least recently used first */
	struct span aliases; /* ALIAS items */
};

struct link_part {
	uint32_t effects;
	struct span touched;
	uint32_t pins;
	int64_t pinned_at;
	int64_t reserved_at;
	bool has_failed;
};

/* A copy with no definition is one that is yet to be closed. */
struct statement_part {
	const char *name;
	uint64_t serial;
	uint32_t copy;
	struct span definition;
	struct span result;
	struct span context;
	uint8_t encoding;
	bool standard_strings;
	bool has_begun;
};

/* record.c says which fields each type has. */
struct record {
	enum record_type type;
	const char *text; /* a refusal's reason, or a console client's application_name */
	struct span
		bytes; /* those addresses, or whole messages; a BACKLOG that was lost has none */
	uint8_t kind;  /* of a listener */
	struct process_part process;
	struct secret_part secret;
	struct pool_part pool;
	struct database_part database;
	struct slot_part slot;
	struct caller_part caller;
	struct login_part login;
	struct client_part client;
	struct server_part server;
	struct link_part link;
	struct statement_part statement;
};

void record_write(struct buffer *out, const struct record *record);

/* Checks all of it, its lists too. The record then points into `bytes`. */
bool record_read(struct span bytes, struct record *record, struct error *err);

/* How many descriptors go with it, unless it is a sample. */
unsigned record_descriptors(enum record_type type);

void record_write_item(struct buffer *list, const struct record *item);

/* For the list of a record that has been read. False at the end. */
bool record_next_item(struct reader *list, struct record *item);
