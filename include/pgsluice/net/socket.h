/* socket.h - making non-blocking, close-on-exec sockets. */
#pragma once

#include <sys/types.h>

#include "pgsluice/net/address.h"

/* 0 leaves the system's default. */
struct tcp_options {
	bool keepalive;
	int keepalive_count;
	int keepalive_idle_seconds;
	int keepalive_interval_seconds;
	int user_timeout_milliseconds;
	int buffer_bytes;
	bool defers_accept;
};

/* False with errno set. */
bool socket_set_option(int fd, int level, int name, int value);

/* Also turns Nagle's delay off. For TCP sockets only. */
bool socket_tune(int fd, const struct tcp_options *options, struct error *err);

/* For a listening socket. */
bool socket_defer_accept(int fd, const struct tcp_options *options, struct error *err);

/* Both, for a listening socket tuned before: an option now 0 returns to the default. */
bool socket_retune(int fd, const struct tcp_options *options, struct error *err);

/* Returns a stream socket of that family, or -1 with errno intact. */
int socket_create(int family, struct error *err);

/* Starts to connect, and returns the socket or -1. A stream reports how it went. */
int socket_connect(const struct address *address, const struct tcp_options *options,
                   struct error *err);

/* False unless fd is a Unix socket. */
bool socket_peer_identity(int fd, uid_t *uid, pid_t *pid);
