/* replies.h - reads a logged-in server's messages, and routes them by its ledger. */
#pragma once

#include "pgsluice/proxy/server.h"

/* The longest reply that is looked into. Rows, COPY data and reports may be longer. */
#define LONGEST_REPLY ((uint32_t)16 * 1024 * 1024)

/* All that is looked at of an error. */
#define ERROR_BEGINNING ((uint32_t)16 * 1024)

extern const struct stream_handler replies_handler;

/* Notes a ParameterStatus. False if it is malformed. */
bool replies_note_parameter(struct server *server, struct span body);
