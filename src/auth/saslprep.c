/*
 * saslprep.c - normalises a password as PostgreSQL does before SCRAM.
 *
 * PostgreSQL looks for prohibited characters and mixed directions before it
 * normalises, where RFC 4013 looks afterwards. The keys have to be its keys, so
 * libidn's steps run in its order.
 *
 * libidn normalises by Unicode 3.2, so it differs where that was corrected: five
 * CJK compatibility ideographs such as U+2F868, and a combining mark between two
 * characters that compose (U+0B47 U+0300 U+0B3E). Such a password works when
 * stored as a SCRAM secret and proved by SCRAM.
 *
 * Threads: any.
 */
#include "pgsluice/auth/saslprep.h"

#include <errno.h>
#include <stringprep.h>

#include "pgsluice/auth/crypto.h"

#define MOST_PROFILE_STEPS 32

static bool is_ascii(const char *text)
{
	for (; *text; text++) {
		if ((uint8_t)*text > 0x7f)
			return false;
	}
	return true;
}

/* Maps the zero-terminated characters in place. False if the result is prohibited or empty. */
static bool map_and_check(uint32_t *characters, size_t *count)
{
	Stringprep_profile steps[MOST_PROFILE_STEPS] = {0};
	size_t step_count = 0;

	for (const Stringprep_profile *step = stringprep_saslprep; step->operation; step++) {
		INVARIANT(step_count + 1 < ARRAY_LENGTH(steps));
		if (step->operation != STRINGPREP_NFKC)
			steps[step_count++] = *step;
	}
	return stringprep_4i(characters, count, *count + 1, STRINGPREP_NO_UNASSIGNED, steps) ==
	               STRINGPREP_OK &&
	       *count > 0;
}

static char *normalise(const uint32_t *characters, size_t count)
{
	char *mapped = stringprep_ucs4_to_utf8(characters, (ssize_t)count, NULL, NULL);
	char *normal = mapped ? stringprep_utf8_nfkc_normalize(mapped, -1) : NULL;

	crypto_free_text(mapped);
	return normal;
}

char *saslprep(const char *password)
{
	size_t count;

	if (is_ascii(password) || strlen(password) > SASLPREP_LONGEST)
		return strdup(password);

	/* Only errno tells lack of memory from bad UTF-8. */
	errno = 0;
	uint32_t *characters = stringprep_utf8_to_ucs4(password, -1, &count);

	if (!characters)
		return errno == ENOMEM ? NULL : strdup(password);

	size_t size = count * sizeof(*characters);
	char *result =
		map_and_check(characters, &count) ? normalise(characters, count) : strdup(password);

	crypto_free(characters, size);
	return result;
}
