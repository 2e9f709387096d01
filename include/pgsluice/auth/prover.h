/*
 * prover.h - answers a server's Authentication messages.
 *
 * Once SCRAM has begun, only a server that proves that it knows the secret is
 * accepted. Threads: one at a time for each prover.
 */
#pragma once

#include "pgsluice/auth/auth.h"

struct prover;

/* `secret` is NULL or "" if there is none. Both strings are copied. NULL for lack of memory. */
struct prover *prover_new(const char *user, const char *secret);

/* Accepts NULL. */
void prover_free(struct prover *prover);

/*
 * Before the first message: uses SCRAM-SHA-256-PLUS if the server offers it and `binding`,
 * which is copied, is not empty. If that is required, no other login is answered or accepted.
 */
void prover_bind(struct prover *prover, struct span binding, bool is_required);

/*
 * Takes the body of an Authentication ('R') message. AUTH_SUCCEEDED answers
 * AuthenticationOk; until then the caller must not accept ReadyForQuery.
 */
enum auth_verdict prover_receive(struct prover *prover, struct span body, struct buffer *out,
                                 struct error *err);

/* After AUTH_DERIVE. The caller owns the job, which is never NULL. */
struct auth_job *prover_take_job(struct prover *prover);

/* Goes on with the job's result, and frees the job. AUTH_CONTINUE or AUTH_FAILED. */
enum auth_verdict prover_resume(struct prover *prover, struct auth_job *job, struct buffer *out,
                                struct error *err);
