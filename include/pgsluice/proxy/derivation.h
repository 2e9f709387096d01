/* derivation.h - runs a login machine's PBKDF2 on a side thread. Threads: any with a loop. */
#pragma once

#include "pgsluice/auth/auth.h"

struct derivation;

/* The callback owns the job, and runs on this worker. On failure the job has been freed. */
struct derivation *derivation_start(struct auth_job *job,
                                    void (*done)(void *owner, struct auth_job *job), void *owner,
                                    struct error *err);

/* The callback will not run. Accepts NULL. */
void derivation_cancel(struct derivation *derivation);
