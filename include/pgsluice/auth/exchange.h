/*
 * exchange.h - the state and the steps that the verifier and the prover have in
 * common. Threads: one at a time for each exchange.
 */
#pragma once

#include "pgsluice/auth/auth.h"
#include "pgsluice/auth/secret.h"

/* The first word of an Authentication message. */
enum auth_request {
	REQUEST_OK = 0,
	REQUEST_KERBEROS = 2,
	REQUEST_PASSWORD = 3,
	REQUEST_MD5 = 5,
	REQUEST_SCM_CREDENTIAL = 6,
	REQUEST_GSS = 7,
	REQUEST_SSPI = 9,
	REQUEST_SASL = 10,
	REQUEST_SASL_CONTINUE = 11,
	REQUEST_SASL_FINAL = 12,
};

struct exchange {
	struct secret secret;
	struct scram_transcript transcript;
	struct scram_channel channel;
	struct auth_job *job; /* owned, until the caller takes it */
	bool deriving;        /* from AUTH_DERIVE until the job is back */
};

/* Wipes it and frees what it owns. */
void exchange_clear(struct exchange *exchange);

/*
 * Puts the keys of `password`, under the secret's salting, in *keys; or, if that
 * takes PBKDF2, makes a job and sets `deriving`. Against a SCRAM secret the
 * password is a guess, which is remembered only if it is right.
 */
bool exchange_find_keys(struct exchange *exchange, const char *password, struct scram_keys *keys,
                        struct error *err);

struct auth_job *exchange_take_job(struct exchange *exchange);

/* Takes the keys from a job that has run, and frees it. */
bool exchange_finish_job(struct exchange *exchange, struct auth_job *job, struct scram_keys *keys,
                         struct error *err);

/* The verdict on a step that went well or not, and reached the end or not. */
enum auth_verdict exchange_verdict(const struct exchange *exchange, bool ok, bool done,
                                   const struct buffer *out, struct error *err);
