/*
 * scram_server.h - the syntax of SCRAM's messages, on the side that checks a proof.
 *
 * Each adds its message to the exchange's transcript. None judges a password: verifier.c does.
 * Threads: one at a time for each exchange.
 */
#pragma once

#include "pgsluice/auth/exchange.h"

/* Holds its channel-binding flag to what was offered. *nonce points into the message. */
bool scram_read_client_first(struct exchange *exchange, struct reader *message, struct span *nonce,
                             struct error *err);

/* With the secret's salting. *message points into the transcript. */
bool scram_make_server_first(struct exchange *exchange, struct span client_nonce,
                             struct span *message, struct error *err);

/* Checks its channel binding and its nonce. */
bool scram_read_client_final(struct exchange *exchange, struct reader *message,
                             struct digest *proof, struct error *err);
