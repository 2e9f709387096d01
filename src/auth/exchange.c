/*
 * exchange.c - what both login machines do: get keys, from the keyring or a job.
 *
 * Threads: a job shares nothing with the exchange that made it, so any thread
 * may run or free it.
 */
#include "pgsluice/auth/exchange.h"

#include <stdlib.h>

#include "pgsluice/auth/keyring.h"

struct auth_job {
	struct keyring_label label;
	struct scram_salting salting;
	bool is_guess;
	struct digest right_stored_key; /* for a guess */

	bool succeeded;
	struct scram_keys keys;
	struct error error;

	char password[];
};

bool auth_init(struct span seed, struct error *err)
{
	return crypto_init(err) && keyring_init(seed, err);
}

void auth_job_run(struct auth_job *job)
{
	/* Of many logins that queue for one cold user, only the first pays. */
	job->succeeded = keyring_find(&job->label, &job->keys);
	if (job->succeeded)
		return;
	job->succeeded = scram_derive(job->password, &job->salting, &job->keys, &job->error);

	/* Wrong guesses must not push out good keys. Failing to keep these only costs time. */
	if (job->succeeded &&
	    (!job->is_guess || digest_equals(&job->keys.stored, &job->right_stored_key)))
		keyring_keep(&job->label, &job->keys);
}

void auth_job_free(struct auth_job *job)
{
	if (job)
		crypto_free(job, offsetof(struct auth_job, password) + strlen(job->password));
}

void exchange_clear(struct exchange *exchange)
{
	secret_clear(&exchange->secret);
	buffer_free(&exchange->transcript.text);
	auth_job_free(exchange->job);
}

bool exchange_find_keys(struct exchange *exchange, const char *password, struct scram_keys *keys,
                        struct error *err)
{
	const struct secret *secret = &exchange->secret;
	struct keyring_label label;

	if (!keyring_label_password(password, &secret->salting, &label, err))
		return false;
	if (keyring_find(&label, keys))
		return true;

	size_t size = strlen(password) + 1;
	struct auth_job *job = calloc(1, sizeof(*job) + size);

	if (!job)
		return fail_out_of_memory(err);
	job->label = label;
	job->salting = secret->salting;
	job->is_guess = secret->kind == SECRET_SCRAM;
	job->right_stored_key = secret->keys.stored;
	fail(&job->error, "the keys for the login were never derived");
	memcpy(job->password, password, size);

	exchange->job = job;
	exchange->deriving = true;
	return true;
}

struct auth_job *exchange_take_job(struct exchange *exchange)
{
	struct auth_job *job = exchange->job;

	INVARIANT(job);
	exchange->job = NULL;
	return job;
}

bool exchange_finish_job(struct exchange *exchange, struct auth_job *job, struct scram_keys *keys,
                         struct error *err)
{
	bool succeeded = job->succeeded;

	INVARIANT(exchange->deriving && !exchange->job);
	exchange->deriving = false;
	if (succeeded)
		*keys = job->keys;
	else
		*err = job->error;
	auth_job_free(job);
	return succeeded;
}

enum auth_verdict exchange_verdict(const struct exchange *exchange, bool ok, bool done,
                                   const struct buffer *out, struct error *err)
{
	if (ok && (out->failed || exchange->transcript.text.failed))
		ok = fail_out_of_memory(err);
	if (!ok)
		return AUTH_FAILED;
	if (exchange->deriving)
		return AUTH_DERIVE;
	return done ? AUTH_SUCCEEDED : AUTH_CONTINUE;
}
