/*
 * server.h - a connection to PostgreSQL.
 *
 * A closed server stays readable until the end of the turn. Threads: its worker.
 */
#pragma once

#include "pgsluice/pool/registry.h"
#include "pgsluice/proxy/gather.h"
#include "pgsluice/proxy/hold.h"
#include "pgsluice/proxy/relay.h"
#include "pgsluice/proxy/role.h"
#include "pgsluice/proxy/shard.h"
#include "pgsluice/session/copies.h"
#include "pgsluice/session/name_table.h"
#include "pgsluice/session/settings.h"
#include "pgsluice/wire/ledger.h"

#define LONGEST_SERVER_KEY 256

enum server_state {
	SERVER_LOGIN,
	SERVER_IDLE, /* the pool has it */
	SERVER_BUSY, /* with a client, or with an errand of ours */
	SERVER_MOVING,
	SERVER_CLOSING, /* it counts until its backend has stopped */
	SERVER_CLOSED,
};

/* The extended requests sent since the last Sync, which share a transaction. */
enum server_group {
	GROUP_NONE,
	GROUP_OURS,    /* a Sync from us would commit nothing of a client's */
	GROUP_CLIENTS, /* only its client may end it */
};

/* Which of the client's requests wait until the ledger is empty. Stricter ones come later. */
enum barrier {
	BARRIER_NONE,
	BARRIER_AFTER_SYNC,
	BARRIER_EXCEPT_SYNC,
	BARRIER_ALL,
};

/* Whether this transaction has called nextval(), on a server that has others' values too. */
enum sequence_check {
	SEQUENCES_UNCHECKED,
	SEQUENCES_ARE_FOREIGN,
	SEQUENCES_ARE_OWN,
};

/* The progress of the latest fence: see fence.h. */
enum fence {
	FENCE_MET, /* by a ReadyForQuery that may be its own; also when there is none */
	FENCE_DUE, /* in the ledger, but not to be written in mid-message */
	FENCE_WRITTEN,
};

/* Whether the channels that the client hears through the hub are on its server too. */
enum channels {
	CHANNELS_ABSENT,
	CHANNELS_COMING, /* its server has them, and the marker is on its way */
	CHANNELS_MARKED, /* which its server has heard */
	CHANNELS_PLACED,
	CHANNELS_PROPOSED, /* in the client's transaction, with no marker */
	CHANNELS_DOUBTFUL, /* and then something was rolled back */
};

/* The steps by which the hub takes channels over: see listening.h. */
enum takeover {
	TAKEOVER_NONE,
	TAKEOVER_DUE,
	TAKEOVER_ASKED,
	TAKEOVER_MARKED, /* the client's server has heard the marker */
	TAKEOVER_ENDING,
};

enum restore_stage {
	RESTORE_FORESEEN,
	RESTORE_DUE,
	RESTORE_MADE, /* in a block, which may yet undo it and leave the RESET */
};

/* Sets of settings to give again after a RESET: see replay.h. */
struct restore {
	struct buffer session;
	struct buffer local;
	struct buffer masked; /* a local change may have made the server take these to be set */
	enum restore_stage stage;
	bool is_doubtful;   /* only the server knows which of them are reset */
	bool outlasts_undo; /* a reset may hold though the last reply undid all before it */
};

static inline bool restore_is_empty(const struct restore *restore)
{
	return buffer_length(&restore->session) + buffer_length(&restore->local) == 0 &&
	       !restore->session.failed && !restore->local.failed;
}

static inline void restore_free(struct restore *restore)
{
	buffer_free(&restore->session);
	buffer_free(&restore->local);
	buffer_free(&restore->masked);
	*restore = (struct restore){0};
}

/* What holds from checkout to release. Zeroed between. */
struct link {
	enum barrier barrier;
	bool is_used;           /* has carried a request of the client's */
	uint8_t awaited;        /* the type of the client's message that is being prepared for */
	bool group_has_run;     /* an Execute, since the last Sync */
	bool group_has_portal;  /* likewise a Bind */
	bool group_has_result;  /* likewise one that was answered, and was not empty */
	bool group_has_query;   /* a Query or FunctionCall after such an Execute */
	bool unnamed_is_unseen; /* parsed since then, and neither described nor bound */
	enum fence fence;
	bool fence_passed_ready;
	bool may_recall; /* server->recall has all that the client has sent, and none is answered */
	struct gather gather;
	size_t bytes_passed;
	size_t bytes_kept;         /* for the sake of replies that are owed */
	struct name_item *portals; /* those whose Execute needs attention */
	struct name_item *imports; /* statements from SQL's PREPARE whose types are not known */

	/* What may have happened since the session was last read. */
	uint32_t effects;
	unsigned ddl_epoch;
	uint64_t unconfirmed_list; /* the version of an old hazard list that was used, or 0 */
	struct buffer touched;     /* a set of settings; the values are in effects.h */
	bool has_set;              /* a SET or an ending, since the last ReadyForQuery */
	bool has_undone;           /* an error or a ROLLBACK, since then and since the last SET */
	bool has_kept;             /* a COMMIT or a SAVEPOINT, since the last ReadyForQuery */
	bool has_turned;           /* any of those, an error or a ROLLBACK, likewise */
	bool has_ended_block;      /* the last that ran in this group was COMMIT or ROLLBACK */
	bool has_failed;           /* an error, at any time */
	bool list_is_fresh;        /* the hazard list has been refreshed for this probe */
	struct restore restore;    /* start-up settings that a Query may have reset */

	enum channels channels;
	bool may_have_listened; /* a subscriber's own request, since its channels were last read */
	struct buffer early; /* notifications from after the marker, while the hub's come first */
	enum takeover takeover;
	struct name_item *listened; /* the channels being taken over */

	unsigned pins;
	int64_t pinned_at;
	bool counts_as_pinned;

	enum sequence_check sequence_check;
	int64_t reserved_at; /* for a currval() that may follow, or 0 */

	const char *overdue; /* the time-out for which we have cancelled, or NULL */
	int64_t overdue_since;
};

/* See placement.h. */
struct placement {
	struct health_record *host;
	struct role_facts facts;
	int64_t review_at;
	bool has_news;
	bool was_asked; /* for its role and lag, in the review that is going on */
};

/* See recall.h. */
struct recall {
	uint16_t written; /* bytes for the server, our own among them */
	uint16_t length;
	uint8_t request[2048];
};

struct server {
	struct stream stream;
	struct client *client; /* or NULL */
	struct batch *batch;   /* or this, as its errand */
	struct hub *hub;       /* if it listens for its pool, which it then does for life */
	enum server_state state;
	bool has_served;    /* it has been offered to the pool */
	bool is_broken;     /* memory ran out: nothing more is sent, and its stream will end */
	bool has_lost_work; /* it may be running requests that the ledger no longer has */
	bool is_paused;     /* until its client has read more */

	/* The conversation. */
	struct ledger ledger;
	enum server_group group;
	uint8_t status;        /* of the last ReadyForQuery */
	bool is_unflushed;     /* it may be keeping replies back */
	bool reply_is_passed;  /* the message below goes to the client */
	bool reply_is_partial; /* a message has begun to arrive */
	uint32_t reply_left;   /* of a message that is passing through */
	struct link link;
	struct holding hold;
	unsigned cancels; /* on their way to it */

	/* Our own requests: `then` runs once they have all been answered. */
	void (*then)(struct server *server);
	void *errand; /* its state, which it frees in `then` or `drop` */
	void (*drop)(void *errand);
	bool errand_has_failed;

	/* The backend's session. */
	struct atom *settings; /* a client's, applied on top of `base` */
	struct atom *base;     /* what connect_query set */
	struct atom *reported;
	struct atom *defaults; /* what it reported at login */
	struct likeness likeness;
	uint64_t last_client;
	bool is_tainted;    /* may have settings besides those: scrub it for another client */
	bool needs_discard; /* before its release, like the next two */
	bool needs_reset_query;
	bool needs_rollback;
	bool is_spent;            /* close it instead */
	bool uses_list;           /* a look at the hazard list */
	bool has_used_list;       /* before its last release */
	unsigned list_misses;     /* see struct hazard_watch; as of that release */
	uint64_t sequences;       /* see struct session; 0 if it has none */
	bool sequences_are_mixed; /* some are not from the holder of that number */
	struct copies copies;
	struct name_item *aliases; /* statements under last_client's own names: see aliases.h */
	uint64_t unnamed;          /* serial of its unnamed statement, or as in prepared.h */
	uint32_t unnamed_group;    /* the client's Sync group in which that was last certain */
	bool keeps_unnamed;        /* the client has no other copy of it */

	struct pool_member member;
	struct server_login *login;
	unsigned generation;       /* of its database entry */
	struct atom *relayed_host; /* if an older process has its TLS: the name that it checked */
	uint32_t backend_pid;
	uint16_t key_length;
	uint8_t key[LONGEST_SERVER_KEY];
	struct address address;
	struct placement placement;

	uint64_t id;
	int64_t connected_at;
	int64_t requested_at;
	int64_t gone_by;      /* when a login or a close is given up */
	int64_t cancel_delay; /* between cancels of abandoned work; 0 if there is none */
	struct alarm alarm;
	LIST_ENTRY(server) sibling;
	LIST_ENTRY(server) roll_link; /* see slots.c */
	STAILQ_ENTRY(server) visit_link;
	struct task task;
	unsigned destination; /* of a move */
	struct error failure; /* of the errand */
	struct recall recall;
};

static inline struct buffer *server_output(struct server *server)
{
	return relay_output(&server->stream);
}

static inline struct server *server_of_stream(struct stream *stream)
{
	return CONTAINER_OF(stream, struct server, stream);
}

static inline bool server_is_open(const struct server *server)
{
	return server->state < SERVER_CLOSING && !server->is_broken;
}

/* Reads on, if it was waiting for its client. */
static inline void server_resume(struct server *server)
{
	if (server->is_paused) {
		server->is_paused = false;
		stream_resume(&server->stream);
	}
}

/* Fills the slot of a POOL_OPEN. */
void server_open(struct pool *pool);

/* Makes it busy, on a socket that another process has logged in on. See slots_fill(). */
void server_adopt(struct server *server, int fd);

/* Passes an unlinked server to another shard, which offers it to the pool. */
void server_move(struct server *server, unsigned destination);

/* Moves that have begun and not ended. Any thread. */
unsigned servers_moving(void);

/* Ends it through its stream, later in this turn. */
void server_out_of_memory(struct server *server);

/*
 * It must have no client. Work in progress is cancelled, and its slot is given
 * back when the backend has stopped.
 */
void server_close(struct server *server, const char *reason);

/* It has misbehaved: its client is told why and closed too. */
PRINTF_LIKE(2) void server_fail(struct server *server, const char *format, ...);

/*
 * The connection has ended. So does its client's, unless that has sent it nothing. If a shortage
 * of ours ended it, the rest is as for server_close().
 */
void server_lose(struct server *server, const char *reason);

/* Cancels again and again, until it closes or cancel_delay is set to 0. */
void server_cancel_until_done(struct server *server);

/* PostgreSQL has taken a cancel for it, so its backend is within reach. */
void server_on_cancel_taken(struct server *server);

/* The same when the backend is ending, and its client has been told why. */
void server_on_fatal(struct server *server);

/* Frees it without waiting for its backend. It must have no client. */
void server_finish(struct server *server);
