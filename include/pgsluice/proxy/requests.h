/*
 * requests.h - reads a logged-in client's messages and sends them to its server.
 *
 * A message that cannot go yet is left in the input, and looked at afresh once
 * the server owes nothing. So whatever prepares for one keeps no place: it does
 * what is missing and says STEP_WAIT, or finds nothing missing.
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/link.h"

/* The longest text that is lexed or kept. A longer one passes through unread. */
#define LONGEST_TEXT ((uint32_t)4 * 1024 * 1024)

enum step {
	STEP_GO,
	STEP_WAIT, /* also when the client has been closed */
};

struct message {
	uint8_t type;
	uint32_t length;   /* of the whole body */
	struct span body;  /* as much as has been collected */
	struct span raw;   /* that, with its header */
	struct span input; /* all that the client has sent from here on; nothing for a reply */
};

static inline bool message_is_whole(const struct message *message)
{
	return message->body.length == message->length;
}

extern const struct stream_handler requests_handler;

/* Enters the client's message in the ledger, and passes it on unchanged. */
enum step requests_pass(struct server *server, const struct message *message,
                        struct ledger_entry entry);

/* Closes the client. */
enum step requests_malformed(struct client *client, const struct message *message);
