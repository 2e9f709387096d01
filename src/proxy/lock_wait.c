/* lock_wait.c - gives a client its lock_timeout. Threads: its worker. */
#include "pgsluice/proxy/lock_wait.h"

#include <stdio.h>

#define NAME "lock_timeout"
#define VALUE_SIZE sizeof("-9223372036854775808min")

/* As SHOW gives it, so that a value read back from a server compares equal. NULL if it is off. */
static const char *format(int64_t limit, char value[VALUE_SIZE])
{
	static const struct {
		const char *name;
		int64_t milliseconds;
	} units[] = {{"d", 86400000}, {"h", 3600000}, {"min", 60000}, {"s", 1000}, {"ms", 1}};
	size_t i = 0;

	if (limit == 0)
		return NULL;

	int64_t milliseconds = (limit - 1) / MILLISECOND + 1;

	if (milliseconds > INT32_MAX)
		milliseconds = INT32_MAX;
	while (milliseconds % units[i].milliseconds != 0)
		i++;
	snprintf(value, VALUE_SIZE, "%lld%s", (long long)(milliseconds / units[i].milliseconds),
	         units[i].name);
	return value;
}

static bool has_value(const struct atom *set, const char *value)
{
	const char *found = settings_get(settings_span(set), NAME);

	return found && value ? strcmp(found, value) == 0 : found == value;
}

void lock_wait_give(struct client *client)
{
	struct session *session = &client->session;
	struct timing *timing = &client->timing;
	char texts[2][VALUE_SIZE];

	/* It has no settings until it has a user. */
	if (client_limits(client)->lock_wait == timing->given_lock_wait || !client->user)
		return;

	const char *from = format(timing->given_lock_wait, texts[0]);
	const char *to = format(client_limits(client)->lock_wait, texts[1]);

	/* A value that the client has chosen, at login or since, stays. */
	if (!has_value(session->startup, from))
		return;
	if (has_value(session->settings, from) &&
	    !settings_keep_with(&session->settings, session->settings, NAME, to))
		return;
	if (settings_keep_with(&session->startup, session->startup, NAME, to))
		timing->given_lock_wait = client_limits(client)->lock_wait;
}
