/* derivation.c - runs PBKDF2 for a login that may end meanwhile. Threads: a worker and a side one.
 */
#include <stdlib.h>

#include "pgsluice/net/side.h"
#include "pgsluice/proxy/login.h"

struct derivation {
	struct side_job side;
	struct auth_job *job;
	void (*done)(void *owner, struct auth_job *job);
	void *owner;
	atomic_bool is_cancelled;
};

static void work(struct side_job *side)
{
	struct derivation *derivation = CONTAINER_OF(side, struct derivation, side);

	if (!derivation->is_cancelled)
		auth_job_run(derivation->job);
}

static void finish(struct side_job *side)
{
	struct derivation *derivation = CONTAINER_OF(side, struct derivation, side);

	if (derivation->is_cancelled)
		auth_job_free(derivation->job);
	else
		derivation->done(derivation->owner, derivation->job);
	free(derivation);
}

struct derivation *derivation_start(struct auth_job *job,
                                    void (*done)(void *owner, struct auth_job *job), void *owner,
                                    struct error *err)
{
	struct derivation *derivation = malloc(sizeof(*derivation));

	if (derivation) {
		*derivation = (struct derivation){.side = {.work = work, .done = finish},
		                                  .job = job,
		                                  .done = done,
		                                  .owner = owner};
		if (side_submit(SIDE_COMPUTE, &derivation->side, err))
			return derivation;
	} else {
		fail_out_of_memory(err);
	}
	free(derivation);
	auth_job_free(job);
	return NULL;
}

void derivation_cancel(struct derivation *derivation)
{
	if (derivation)
		derivation->is_cancelled = true;
}
