/*
 * census.h - how instances know one another. For monitor/ alone.
 *
 * Each shows its badge as the application_name of its monitor connections: its name,
 * its peer_id and where it listens. Threads: the control thread.
 */
#pragma once

#include "pgsluice/config/config.h"
#include "pgsluice/monitor/status.h"

#define BADGE_PREFIX "pgsluice "
#define BADGE_SIZE 64
#define CENSUS_MOST_INSTANCES 1024

struct badge {
	uint64_t name;             /* 48 bits, which end with door.peer_id */
	struct instance_door door; /* its port is 0 if it has none */
};

/* This instance's, for a connection whose own end is `local`; NULL leaves the door out. */
struct badge badge_of_self(const struct config *config, const struct address *local);

/* From now on, monitor_peer_id() gives one. */
void badge_draw_peer_id(void);

/* It holds no quote or backslash. */
void badge_write(const struct badge *badge, char text[BADGE_SIZE]);
bool badge_read(const char *text, struct badge *badge);

struct census {
	unsigned count; /* of names, ours included */
	bool is_heir;   /* another connection has our name, so the others count us already */
	bool has_rival; /* another instance has our peer_id */
	unsigned door_count;
	struct instance_door doors[CENSUS_MOST_INSTANCES]; /* the others' */
};

/* `lines` has the application_name of each of the role's other connections, and is changed. */
void census_take(struct census *census, const struct badge *self, char *lines);

/* Zeroed at first. */
struct headcount {
	unsigned count;   /* to divide the budget by; 0 until it is known */
	unsigned pending; /* the most seen while it waits to change */
	int64_t due;      /* when that wait ends; 0 if there is none */
};

/*
 * A larger count holds at once. A smaller one must last for `patience`, as the others may
 * only be reconnecting. The first waits for `notice`, in which they make room for us.
 */
void headcount_note(struct headcount *headcount, const struct census *census, int64_t notice,
                    int64_t patience, int64_t now);
