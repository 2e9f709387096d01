/* listen_socket.h - one listening socket. For listener.c. Threads: one at a time. */
#pragma once

#include "pgsluice/net/listener.h"

/* Whether it is a Unix socket, and not an abstract one. */
bool listen_socket_has_file(const struct address *address);

/*
 * Binds and listens. A socket file that nobody listens on is replaced, and the new one is the
 * caller's to remove. On failure: -1, errno says why, and no file has been left.
 */
int listen_socket_open(const struct address *address, const struct listen_options *options,
                       struct error *err);

/* Gives the options to one that is listening already. */
bool listen_socket_apply(int fd, const struct address *address,
                         const struct listen_options *options, struct error *err);

bool listen_socket_reuse_port(int fd, bool is_on);
