/*
 * rig.h - the real proxy and console, run turn by turn on the fuzzer's thread.
 *
 * Clients and servers are socket pairs, so nothing is bound and no address is connected to. Time
 * passes only when it is told to.
 */
#pragma once

#include "backend.h"
#include "files.h"
#include "pgsluice/base/clock.h"

#define RIG_CLIENTS 6

/* Our end of a connection. */
struct peer {
	bool is_open;
	bool has_ended; /* the pooler has closed its end */
	bool is_deaf;
	int fd;
	struct buffer unsent;
	struct buffer received;
};

/* Zeroed by rig_start(). */
struct rig {
	struct peer clients[RIG_CLIENTS];
	bool servers_are_stalled;
	bool clients_are_remote; /* they seem to come from 127.0.0.1 */
	unsigned orders;         /* that the console has given to the daemon */

	/* Takes each message of a server, in place of sending it. False ends the connection. */
	bool (*tamper)(struct buffer *out, uint8_t type, struct span body);
};

extern struct rig rig;

/* Borrows the files, which the console may have read again. */
void rig_start(const struct config *config, const struct span files[FILE_COUNT]);

/* Runs that as mail, in one turn. */
void rig_call(void (*function)(void *config));

/* As a new process would start. Our ends of the connections stay as they are. */
void rig_restart(void);

/* Checks that every connection has been closed. */
void rig_stop(void);

void rig_connect(struct peer *client);
void rig_close(struct peer *peer);

/* Connects, and writes a start-up packet. `application` may be NULL. */
void rig_log_in(struct peer *client, const char *database, const char *user,
                const char *application);

/* Sends that much of what the client has to send, and lets the pooler take one turn. */
void rig_trickle(struct peer *client, size_t length);

/* Runs until nothing more happens. */
void rig_settle(void);
void rig_pass_time(int64_t time);

/* With an SQLSTATE, a backend says that first. */
void rig_kill_server(unsigned number, const char *sqlstate);

/* Closes every connection of ours, and checks that a new client is then served. */
void rig_check_recovery(const char *database, const char *user);
