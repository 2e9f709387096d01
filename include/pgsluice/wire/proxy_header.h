/* proxy_header.h - the header of HAProxy's PROXY protocol, version 1 or 2. Threads: any. */
#pragma once

#include <netinet/in.h>

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"

/* Of version 2, whose extensions may hold a certificate's names. */
#define PROXY_HEADER_LONGEST 4096

enum proxy_header_status {
	PROXY_HEADER_INCOMPLETE,
	PROXY_HEADER_VALID,
	PROXY_HEADER_INVALID,
};

struct proxy_header {
	size_t length;

	/* AF_UNSPEC if the header names no TCP client, as a health check's does not. */
	union {
		sa_family_t family;
		struct sockaddr_in v4; /* also for an IPv4-mapped address */
		struct sockaddr_in6 v6;
	} source;
};

/* `input` is all that the peer has sent. */
enum proxy_header_status proxy_header_read(struct span input, struct proxy_header *header,
                                           struct error *err);

/* Whether the input agrees with either version's signature, as far as it goes. */
bool proxy_header_begins(struct span input);
