/* address.h - socket addresses, and the options of connected sockets. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "pgsluice/base/error.h"

struct address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
		struct sockaddr_un local;
	};
	socklen_t length;
};

#define ADDRESS_TEXT_SIZE 128

/* Whether a `host` names a socket directory: "/dir" or "@abstract". */
bool address_is_directory(const char *host);

/* The socket that PostgreSQL's naming gives to that directory and port. */
bool address_of_directory(struct address *address, const char *directory, int port,
                          struct error *err);

/* "10.0.0.1:5432", "[::1]:5432" or "unix:/path". */
void address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);

/* "10.0.0.1", "::1" or "unix". */
void address_format_host(const struct address *address, char text[ADDRESS_TEXT_SIZE]);

bool address_equals(const struct address *a, const struct address *b);

bool address_is_loopback(const struct address *address);

/* 0 for a Unix socket. */
int address_port(const struct address *address);

/* Returns a non-blocking, close-on-exec socket, or -1 with errno. */
int address_accept(int listener, struct address *peer);

/*
 * The two ends of a connected socket. Unknown ones read as "unix" with port 0, which no rule may
 * see: after a reset the peer is unknown, and yet what it has sent can still be read.
 */
bool address_of_peer(int fd, struct address *address);
void address_of_self(int fd, struct address *address);
