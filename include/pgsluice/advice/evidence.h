/*
 * evidence.h - what is known of the pools at one moment, for advice.h.
 *
 * A pool has applications, and an application has shapes and holds. The collector owns all of
 * it. Members below "Worked out" start as zero, and are the rules' own notes. Threads: any.
 */
#pragma once

#include "pgsluice/stats/lately.h"

struct shape_facts {
	struct shape_facts *next;
	const char *text;
	const char *tags; /* or NULL */
	bool is_control;
	const struct lately *lately;
	const struct crowding *crowding;

	/* Worked out. */
	bool is_explained; /* its time is no fault of its own */
};

enum lock_state {
	LOCK_UNKNOWN, /* the monitor has not seen its backend */
	LOCK_FREE,
	LOCK_WAITING,
};

/* The backend at the head of a chain of lock waits. */
struct blocker_facts {
	int pid;          /* 0 is a prepared transaction */
	const char *user; /* NULL if the chain has no head, as in a deadlock */
	const char *application;
	const struct hold_facts *hold; /* if it is this pooler's */
};

struct hold_facts {
	struct hold_facts *next;
	struct application_facts *application;
	struct shape_facts *shape; /* NULL if that has no record */
	const char *text;          /* the shape, or "" */
	const char *tags;          /* or NULL */
	int id;
	int backend_pid;
	enum usage_counter state; /* the one that its time goes to */
	int64_t state_since;
	int64_t transaction_since; /* or 0 */
	uint64_t statements;
	unsigned pins;
	bool is_session;
	bool reads_slowly;
	enum lock_state lock;
	struct blocker_facts blocker; /* with LOCK_WAITING */
};

struct application_facts {
	struct application_facts *next;
	struct pool_facts *pool;
	const char *user;
	const char *name;
	const struct lately *lately;
	const struct usage *recent; /* over the last minute or two */
	struct shape_facts *shapes;
	struct hold_facts *holds;
	bool is_capped; /* its workload has its max_servers */
	bool has_low_priority;

	/* The waits that are going on, which `lately` lacks. */
	unsigned waiting;
	int64_t longest_wait;
	double waited[BEATS]; /* in the current beat, the one before, and so on */

	/* Worked out, in servers. */
	double explained;
	double crowding; /* these two are part of that */
	double storming;
	bool is_explained; /* wholly */
};

/* How long clients have had to wait for a full pool. */
enum pressure_level {
	CALM,
	PRESSED,  /* for long enough to name a holder that is plainly at fault */
	STRAINED, /* for longer than a burst lasts */
};

/* A shared limit that is used up. */
struct budget_facts {
	struct budget_facts *next;
	const char *level; /* "host", "database" or "user" */
	const char *name;
	const char *setting; /* that raises it */
	unsigned limit;
	unsigned listening; /* of its servers: the pools' shared LISTEN connections */

	/* Worked out, from the pools that it keeps below their size. */
	enum pressure_level pressure;
	double queue;
};

struct pool_facts {
	const char *database;
	const char *role;
	unsigned size; /* 0 is no limit */
	unsigned lent; /* servers */
	unsigned open; /* likewise, with the idle ones */
	unsigned opening;
	bool is_session;
	bool is_paused;
	const char *failure;         /* why it cannot connect, or NULL */
	struct budget_facts *budget; /* or NULL */
	struct application_facts *applications;

	/* Worked out. */
	enum pressure_level pressure;
	bool is_starved;  /* its budget keeps it below its size */
	int64_t since;    /* the start of the beat from which it is judged */
	double capacity;  /* servers, of which shares are taken */
	double queue;     /* clients that waited, on average */
	unsigned waiting; /* these two leave out capped workloads, as `queue` does */
	int64_t longest_wait;
	double quickest_call; /* the mean time of its quickest shape; 0 if there was no call */
	const struct application_facts *lightest; /* of those that have had to wait */
};

struct evidence {
	int64_t now;
	struct pool_facts *pools;
	size_t pool_count;
	struct budget_facts *budgets;
	int64_t hold_warning_time;
	unsigned workers;
	bool has_monitor;

	/* The last incident that is over, if there is one. */
	const char *incident_kind;
	const char *incident_database;
	const char *incident_role;
	int64_t incident_ended;
};
