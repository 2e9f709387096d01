/*
 * listener.h - the set of sockets that accept clients.
 *
 * Threads: one at a time; from listeners_start() until listeners_close(), the
 * worker that started them.
 */
#pragma once

#include <sys/queue.h>

#include "pgsluice/net/socket.h"

/* Of a failure because another process has the address. */
#define SQLSTATE_IN_USE "55006"

struct listen_options {
	int port;
	int backlog;
	bool reuse_port;
	struct tcp_options tcp; /* accepted sockets inherit them */
	mode_t file_mode;       /* of a Unix socket */
	const char *file_group; /* likewise; "" leaves it */

	/* Another process's, or NULL. One with the right address is shared, and left as it is. */
	const struct listeners *inherited;
};

/* Takes a non-blocking, close-on-exec socket. */
typedef void accept_callback(int fd, const struct address *peer);

/* Zeroed, it is empty. */
struct listeners {
	LIST_HEAD(, listener) all;
	accept_callback *accept;
	int64_t quiet_until; /* no warning about accept() before then */
};

/*
 * Listens on every address of `host`: a number, a name (which blocks) or "*".
 * An address that this machine lacks is passed over with a warning; one that
 * another process holds is an error.
 */
bool listeners_add_tcp(struct listeners *set, const char *host,
                       const struct listen_options *options, struct error *err);

/* `directory` is "/dir" or "@abstract". A socket file that nobody listens on is replaced. */
bool listeners_add_unix(struct listeners *set, const char *directory,
                        const struct listen_options *options, struct error *err);

/* Takes a socket that is already listening. Its file, if any, stays its maker's. */
bool listeners_adopt(struct listeners *set, int fd, const struct tcp_options *options,
                     struct error *err);

/* As listeners_adopt(), but it changes nothing about the socket. It takes it even if it fails. */
bool listeners_inherit(struct listeners *set, int fd, struct error *err);

/* The other process has let go: applies the options to the sockets that were shared with it. */
bool listeners_take_over(struct listeners *set, const struct listen_options *options,
                         struct error *err);

/*
 * Accepts the clients that are waiting, if it has been started, and closes the sockets.
 * Removes the files of only those that `is_shared` does not know.
 */
void listeners_give_up(struct listeners *set, bool (*is_shared)(const struct address *address));

bool listeners_are_empty(const struct listeners *set);

/* Logs each address, and accepts on this worker. The callback must not close the set. */
void listeners_start(struct listeners *set, accept_callback *accept);

/* For the clients that connect from now on. Options that the system refuses change nothing. */
bool listeners_tune(struct listeners *set, const struct tcp_options *options, struct error *err);

/* Closes the sockets and removes their files. Safe to repeat. */
void listeners_close(struct listeners *set);

typedef void listener_visitor(int fd, const struct address *address, void *context);

void listeners_visit(const struct listeners *set, listener_visitor *visit, void *context);
