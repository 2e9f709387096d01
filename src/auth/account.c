/* account.c - the name of a system account. Threads: any that may block. */
#include <errno.h>
#include <pwd.h>
#include <stdio.h>

#include "pgsluice/auth/outside.h"

#define LONGEST_RECORD 16384

bool outside_name_account(uid_t uid, char name[OUTSIDE_NAME_SIZE], struct error *err)
{
	char space[LONGEST_RECORD];
	struct passwd record;
	struct passwd *found;

	errno = getpwuid_r(uid, &record, space, sizeof(space), &found);
	if (errno)
		return fail_errno(err, "could not look up user id %u", uid);
	if (!found)
		return fail(err, "no system account has user id %u", uid);
	return snprintf(name, OUTSIDE_NAME_SIZE, "%s", found->pw_name) < OUTSIDE_NAME_SIZE ||
	       fail(err, "the name of user id %u is too long", uid);
}
