/*
 * client.h - a connection from an application.
 *
 * A closed client stays readable until the end of the turn, so a caller checks
 * its state after anything that may close it. Threads: its worker.
 */
#pragma once

#include <netinet/in.h>

#include "pgsluice/base/hash.h"
#include "pgsluice/base/log.h"
#include "pgsluice/config/database.h"
#include "pgsluice/pool/pool.h"
#include "pgsluice/proxy/relay.h"
#include "pgsluice/proxy/shard.h"
#include "pgsluice/session/bindings.h"
#include "pgsluice/session/settings.h"
#include "pgsluice/stats/counters.h"

#define CANCEL_KEY_SIZE 32

enum client_state {
	CLIENT_IDLE,
	CLIENT_WAITING, /* in its pool's queue */
	CLIENT_LINKED,
	CLIENT_RIDING, /* in a batch */
	CLIENT_CLOSED,
};

/* What an error makes PostgreSQL do with the requests that follow. */
enum client_skip {
	SKIP_NOTHING,
	SKIP_TO_SYNC,
	SKIP_ONE_QUERY, /* the error was in what we sent ahead of a Query, and is that Query's */
};

/* What follows a client from server to server. Each atom is a set of settings. */
struct session {
	uint64_t id;           /* a server with this last_client holds nothing of another's */
	struct atom *startup;  /* what RESET returns to */
	struct atom *settings; /* all that differ from a new backend's */
	struct atom *heard;    /* the parameters that it has been told */
	struct bindings statements;
	uint64_t sequences;         /* equals that of the server where it last called nextval() */
	uint64_t write_shape;       /* of the statement that did */
	struct sql_dialect dialect; /* follows from `heard` */
	unsigned context_changes;   /* how often a setting of sql/context.h may have changed */
	bool settings_are_proven;   /* a server has taken them from us */
	bool identity_goes_first;   /* some of them need the rights of its role */
};

enum begin_state {
	BEGIN_NONE,
	BEGIN_SENT,
	BEGIN_DEFERRED, /* in the shard's queue */
	BEGIN_OVERDUE,
	BEGIN_FAILED, /* so has the transaction, before any server knew of it */
};

/* See begin.h. */
struct begin {
	enum begin_state state;
	bool was_refused; /* the client has had an error for the BEGIN itself */
	uint8_t ignored;  /* how many statements it has sent since */
	bool has_portal;  /* it came in the unnamed one, which lasts as long as the transaction */
	struct atom *sql; /* NULL for a plain one */
};

/* 0 turns one off. */
struct time_limits {
	int64_t idle;
	int64_t query_wait;
	int64_t query;
	int64_t idle_transaction;
	int64_t transaction;
	int64_t shortest; /* of the last three */
	int64_t lock_wait;
};

/* See timeouts.h. */
struct timing {
	struct atom *limits;     /* a struct time_limits, which thousands of clients share */
	int64_t given_lock_wait; /* as its settings have it */

	int64_t notified_at; /* of its wait */
	int64_t quiet_at;    /* when its request was last seen with nothing owed to it */
	int64_t next_look;   /* at a statement that is overdue */
};

struct client {
	struct stream stream;
	struct server *server; /* while linked */
	struct pool *pool;     /* once authenticated */
	struct counters *counters;
	uint64_t account; /* its key in accounts.h, or 0 until that is needed */
	enum client_state state : 8;
	enum pool_mode mode : 8;

	/* The requests that it is sending. */
	enum client_skip skip : 8;
	uint32_t group;         /* how many Syncs there have been */
	uint32_t request_left;  /* of a message that is passing through */
	bool request_is_passed; /* to its server, rather than dropped */
	bool is_held;           /* not read until client_resume() */
	bool has_request;       /* it is held at a message that is yet to be sent */
	bool is_requesting;     /* it is owed a ReadyForQuery */
	bool is_listed;         /* as a rider */
	uint8_t replication;    /* an enum startup_replication */
	uint8_t failed_replays;
	bool is_leaving : 1;     /* has sent Terminate */
	bool has_hung_up : 1;    /* since then */
	bool is_counted : 1;     /* against max_client_conn */
	bool is_admitted : 1;    /* see admission.h */
	bool is_handed_over : 1; /* its stream has been passed on */
	bool is_moving : 1;      /* see rejoin.h */
	bool may_pin : 1;
	uint8_t cancel_key_length;
	unsigned most_pins;      /* in its pool; 0 is no limit */
	struct refusal *refusal; /* or NULL */

	struct session session;
	struct subscriber *subscriber; /* while it listens through a hub */
	struct pool_waiter waiter;
	struct begin begin;
	uint64_t ride_shape;       /* of a plain read that has had to queue, or 0: see rider.h */
	struct likeness *likeness; /* once it has been compared with a server that differs */

	int64_t request_began;     /* the one in progress; else when the last ended */
	int64_t transaction_began; /* or 0 */
	int64_t active_at;         /* when it joined the queue, or last became idle */
	struct timing timing;
	int64_t connected_at;
	int64_t gone_by; /* when a client that is leaving is given up, or NEVER */
	struct alarm alarm;

	struct client_login *login;  /* until it is first told ReadyForQuery */
	struct tls_session *relayed; /* stands for its TLS, if an older process has that */
	struct atom *user;
	uint64_t id;
	uint32_t pid; /* in BackendKeyData, but see peers.h */
	uint8_t cancel_key[CANCEL_KEY_SIZE];
	union {
		sa_family_t family;
		struct sockaddr_in6 network; /* large enough for either IP version */
	} peer;
	UT_hash_handle hh;
	STAILQ_ENTRY(client) visit_link;

	/* A client is in at most one of these at a time. */
	union {
		struct task task; /* its arrival, and its end */
		struct {
			TAILQ_ENTRY(client) link;
			int64_t due;
		} deferral; /* while begin.state is BEGIN_DEFERRED */
		struct {
			TAILQ_ENTRY(client) link;
			uint64_t list_version;
		} listing;         /* while is_listed */
		struct seat *seat; /* while riding */
	};
};

static inline const struct time_limits *client_limits(const struct client *client)
{
	static const struct time_limits none;

	return client->timing.limits ? (const void *)atom_span(client->timing.limits).bytes : &none;
}

static inline bool client_is_queued(const struct client *client)
{
	return client->state == CLIENT_WAITING || client->state == CLIENT_RIDING;
}

static inline struct buffer *client_output(struct client *client)
{
	return relay_output(&client->stream);
}

/* For the questions of tls.h. */
static inline const struct tls_session *client_tls(const struct client *client)
{
	return client->relayed ? client->relayed : stream_tls(&client->stream);
}

/* For asking who its peer is. A relay's socket would name our own user, so that gives -1. */
static inline int client_own_socket(const struct client *client)
{
	return client->relayed ? -1 : client->stream.fd;
}

static inline struct client *client_of_stream(struct stream *stream)
{
	return CONTAINER_OF(stream, struct client, stream);
}

/* Any thread: the client begins its life on that shard's worker. */
void client_accept(int fd, const struct address *peer, struct shard *owner);

/* Like a new one, but with the key that another process has given it. NULL if it is closed. */
struct client *client_adopt(int fd, uint32_t pid, struct span key);

struct client *client_find(uint32_t pid);

/* A visit may close any client. */
void shard_visit_clients(void (*visit)(struct client *client, void *argument), void *argument);

/* False if max_client_conn has been reached. */
bool client_count_in(struct client *client);
void client_count_in_anyway(struct client *client);

void client_hold(struct client *client);

/* Does nothing unless it is held. */
void client_resume(struct client *client);

/* Closes it and returns true, if a shutdown lets nobody wait for a server. */
bool client_is_turned_away(struct client *client);

/* Links it to a server and returns true, or queues it. It may be closed instead. */
bool client_seek_server_for_request(struct client *client);

/* The same outside the handling of a message, where a new link has to be advanced as well. */
bool client_seek_server(struct client *client);

/* Whether or not the pool has taken it out already. The caller gives it another state. */
void client_leave_queue(struct client *client);

/* Takes its old place in the queue again, with its old deadline. */
void client_wait_again(struct client *client);

/* It becomes idle, if it was waiting or riding. */
void client_stop_waiting(struct client *client);

/* Just before it is told ReadyForQuery. */
void client_count_query(struct client *client, uint8_t status);

void client_become_idle(struct client *client);

/* Sends the ParameterStatus messages that make it believe `reported`. */
void client_hear(struct client *client, struct atom *reported);

/* Takes those that a reload may change, with the keys of its workload laid over them. */
void client_take_settings(struct client *client, const struct pool_settings *settings);

/* Takes the shard's current settings. */
void client_reconfigure(struct client *client);

/* It has sent Terminate, and nothing is owed to it. */
void client_leave(struct client *client);

/* Tells it, logs, and closes. */
void client_fail(struct client *client, const struct error *err);
PRINTF_LIKE(2) void client_reject(struct client *client, const char *format, ...);
void client_out_of_memory(struct client *client);

/* Logs the reason unless it is NULL. Safe to repeat. */
void client_close(struct client *client, const char *reason);

/* For a stream_handler. */
void client_on_end(struct stream *stream, const struct error *err);
void client_on_hangup(struct stream *stream);
