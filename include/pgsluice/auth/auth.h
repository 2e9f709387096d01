/*
 * auth.h - what the two login machines share: verifier.h checks a client, and
 * prover.h logs in to a server.
 *
 * A secret is the text of an auth_file entry: "md5" and 32 hex digits, a
 * "SCRAM-SHA-256$..." verifier, or else a password. Neither machine does I/O,
 * and neither runs PBKDF2: it hands that to its caller as a job.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"

/* A server or a secret that calls for more is refused: it would hold a side thread too long. */
#define AUTH_MOST_ITERATIONS 1000000

/* In bytes. Cloud providers' tokens are sent as passwords. */
#define AUTH_LONGEST_PASSWORD 65536

/* Whatever the verdict, send what the step appended to `out`. */
enum auth_verdict {
	AUTH_CONTINUE, /* wait for the peer's next message */
	AUTH_DERIVE,   /* take the job, run it off the loop, and resume; feed nothing meanwhile */
	AUTH_REFER,    /* the caller judges the password; the machine takes no more steps */
	AUTH_SUCCEEDED,
	AUTH_FAILED, /* see the error; the machine can only be freed */
};

/*
 * Call before any other thread uses this folder. The seed fixes the salts that
 * are shown for unknown users and plain-text secrets. It must be secret, and
 * the same after a restart, or those users can be told from the others.
 */
bool auth_init(struct span seed, struct error *err);

/* One PBKDF2. It owns its input, so it may outlive the machine that made it. */
struct auth_job;

/* Blocks for milliseconds, unless another job has done the same work. Threads: any. */
void auth_job_run(struct auth_job *job);

/* For a job that is not given back, whether or not it has run. Accepts NULL. */
void auth_job_free(struct auth_job *job);
