/*
 * startup.h - a client's first packets, which have no type byte.
 *
 * A packet's length is judged from its first four bytes, so nobody buffers
 * more than STARTUP_LONGEST_PACKET. Threads: one at a time for each client.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"

#define STARTUP_LONGEST_PACKET (4 + 10000)
#define STARTUP_NAME_SIZE 64
#define STARTUP_MOST_SETTINGS 256
#define STARTUP_LONGEST_CANCEL_KEY 256

enum startup_kind {
	STARTUP_INCOMPLETE,  /* call again when the input has `length` bytes */
	STARTUP_REFUSED,     /* tell the client the error and close */
	STARTUP_DIRECT_TLS,  /* the input begins a TLS handshake; none of it was used */
	STARTUP_SSL_REQUEST, /* answer with one byte, then read on */
	STARTUP_GSS_REQUEST, /* likewise */
	STARTUP_CANCEL,
	STARTUP_SESSION,
};

enum startup_replication {
	REPLICATION_NONE,
	REPLICATION_PHYSICAL,
	REPLICATION_LOGICAL, /* replication=database */
};

/* Kept between one client's packets, zeroed at first. Set both once TLS is in use. */
struct startup_history {
	bool ssl_settled;
	bool gss_settled;
};

struct startup {
	/* Of the whole packet: the caller drops this much input. */
	size_t length;

	/* STARTUP_CANCEL. The key points into the input. */
	uint32_t cancel_pid;
	struct span cancel_key;

	/* STARTUP_SESSION. Neither name is empty. */
	char user[STARTUP_NAME_SIZE];
	char database[STARTUP_NAME_SIZE];
	enum startup_replication replication;
	unsigned minor_version; /* 0 or 2 */

	/*
	 * "name\0value\0" for each setting, in the order that PostgreSQL applies
	 * them, so a later one wins. Names are lower case and never empty. The
	 * caller frees it; for the other kinds it holds no memory.
	 */
	struct buffer settings;
};

/*
 * Reads one packet from the front of `input`, which is all that the client has
 * sent and is still unused, and overwrites *startup. Appends
 * NegotiateProtocolVersion to `out` when a session is due one.
 */
enum startup_kind startup_read(struct startup_history *history, struct span input,
                               struct startup *startup, struct buffer *out, struct error *err);
