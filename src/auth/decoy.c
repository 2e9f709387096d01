/* decoy.c - what a user who has no secret is made to look like. Threads: any. */
#include "pgsluice/auth/decoy.h"

#include <stdatomic.h>

#include "pgsluice/auth/keyring.h"
#include "pgsluice/auth/secret.h"

#define POSTGRESQL_ITERATIONS 4096

static atomic_int noted_iterations;
static atomic_bool has_noted_others;

unsigned decoy_draw(const char *user)
{
	struct digest digest = {0};
	struct error ignored; /* the login will meet it again, and report it */

	/* The first bytes may be shown, as a salt. */
	keyring_digest_name(user, &digest, &ignored);
	return digest.bytes[sizeof(digest.bytes) - 1];
}

void decoy_note(const char *secret)
{
	int iterations = secret_iterations_of(secret);

	if (iterations > 0)
		noted_iterations = iterations;
	else if (*secret)
		has_noted_others = true;
}

int decoy_noted_look(unsigned draw)
{
	int iterations = noted_iterations;

	if (has_noted_others)
		return draw % 2 ? iterations : 0;
	return iterations > 0 ? iterations : POSTGRESQL_ITERATIONS;
}
