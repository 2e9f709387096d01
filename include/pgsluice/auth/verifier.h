/*
 * verifier.h - checks that a client knows its user's password.
 *
 * A user who is unknown, or whose secret cannot serve the method, gets a whole
 * exchange and then the error for a wrong password. Success ends with
 * AuthenticationOk in `out`; after failure the caller sends the error.
 * Threads: one at a time for each verifier.
 */
#pragma once

#include "pgsluice/auth/auth.h"

enum verifier_method {
	VERIFY_TRUST, /* the user need only be known */
	VERIFY_PLAIN,
	VERIFY_MD5, /* SCRAM if the secret is a SCRAM one */
	VERIFY_SCRAM,
	VERIFY_ELSEWHERE, /* asks for a plain password, and gives AUTH_REFER */
};

struct verifier;

/*
 * `secret` is NULL for an unknown user, and "" for a known one whom no password
 * admits. Both strings are copied. NULL for lack of memory.
 */
struct verifier *verifier_new(enum verifier_method method, const char *user, const char *secret,
                              int scram_iterations);

/* Accepts NULL. */
void verifier_free(struct verifier *verifier);

/* Whether no password can succeed. */
bool verifier_is_doomed(const struct verifier *verifier);

/* Before the first step: a doomed one acts as for a SCRAM secret of that count, unless it is 0. */
bool verifier_imitate(struct verifier *verifier, int iterations, struct error *err);

/* Before the first step: offers SCRAM-SHA-256-PLUS too, unless `binding` is empty. It is copied. */
void verifier_bind(struct verifier *verifier, struct span binding);

/* The first step. Never AUTH_DERIVE. */
enum auth_verdict verifier_start(struct verifier *verifier, struct buffer *out, struct error *err);

/* The longest body that the next message may have. Refuse a longer one unread. */
size_t verifier_longest_body(const struct verifier *verifier);

/* Takes the client's next message, of any type. */
enum auth_verdict verifier_receive(struct verifier *verifier, uint8_t type, struct span body,
                                   struct buffer *out, struct error *err);

/* After AUTH_REFER. Never empty. */
const char *verifier_password(const struct verifier *verifier);

/* After AUTH_DERIVE. The caller owns the job, which is never NULL. */
struct auth_job *verifier_take_job(struct verifier *verifier);

/* Goes on with the job's result, and frees the job. Never AUTH_DERIVE. */
enum auth_verdict verifier_resume(struct verifier *verifier, struct auth_job *job,
                                  struct buffer *out, struct error *err);

/*
 * After AUTH_FAILED: the cause that the error hides from the client, for the
 * log alone. A constant string, or NULL if the error says it all.
 */
const char *verifier_hidden_cause(const struct verifier *verifier);
