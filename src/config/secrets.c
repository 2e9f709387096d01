/*
 * secrets.c - reads auth_file: "user" "secret" on each line.
 *
 * An error repeats nothing of the line. Threads: the one that owns the draft.
 */
#include <string.h>

#include "pgsluice/config/draft.h"

bool draft_add_secret(struct config_draft *draft, const char *user, const char *secret)
{
	if (strlen(user) > CONFIG_USER_NAME_LIMIT)
		return fail(draft->err, "a user name may have at most %d bytes",
		            CONFIG_USER_NAME_LIMIT);
	if (strlen(secret) > CONFIG_SECRET_LIMIT)
		return fail(draft->err, "a secret may have at most %d bytes", CONFIG_SECRET_LIMIT);

	struct config_entry *entry = draft_add_entry(draft, &draft->config->secrets, user);

	if (!entry)
		return false;
	entry->text = strdup(secret);
	return entry->text || fail_out_of_memory(draft->err);
}

/* As in PgBouncer, what lies between the two fields or after them does not count. */
static bool add_line(struct config_draft *draft, char *user)
{
	char *between = *user == '"' ? config_unquote(user) : NULL;
	char *secret = between ? strchr(between, '"') : NULL;
	char *rest = secret ? config_unquote(secret) : NULL;

	if (!rest)
		return fail(draft->err,
		            "expected \"user\" \"secret\", each in straight double quotes");
	/* Otherwise a bare quote in a password would cut it short. */
	if (!strchr(CONFIG_BLANKS ",;#", *rest))
		return fail(draft->err, "a quote within a name or a secret is written \"\"");
	return draft_add_secret(draft, user, secret);
}

bool draft_read_auth_file(struct config_draft *draft, struct config_lines *lines)
{
	while (config_lines_next(lines, draft->err)) {
		if (!lines->text)
			return true;
		if (!add_line(draft, lines->text))
			break;
	}
	return config_lines_blame(lines, draft->err);
}
