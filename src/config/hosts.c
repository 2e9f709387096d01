/* hosts.c - lists of hosts. Threads: any. */
#include "pgsluice/config/hosts.h"

#include <stdlib.h>
#include <string.h>

#include "pgsluice/base/buffer.h"
#include "pgsluice/config/lines.h"
#include "pgsluice/config/setting.h"
#include "pgsluice/net/address.h"

unsigned hosts_count(const char *hosts)
{
	unsigned count = 1;

	for (; *hosts; hosts++)
		count += *hosts == ',';
	return count;
}

void hosts_get(const char *hosts, unsigned index, char host[CONFIG_HOST_SIZE])
{
	INVARIANT(index < hosts_count(hosts));
	while (index-- > 0)
		hosts += strcspn(hosts, ",") + 1;
	snprintf(host, CONFIG_HOST_SIZE, "%.*s", (int)strcspn(hosts, ","), hosts);
}

bool hosts_have(const char *hosts, const char *host)
{
	char each[CONFIG_HOST_SIZE];

	for (unsigned i = hosts_count(hosts); i-- > 0;) {
		hosts_get(hosts, i, each);
		if (strcmp(each, host) == 0)
			return true;
	}
	return false;
}

bool hosts_are_local(const char *hosts)
{
	char each[CONFIG_HOST_SIZE];

	for (unsigned i = hosts_count(hosts); i-- > 0;) {
		hosts_get(hosts, i, each);
		if (!address_is_directory(each))
			return false;
	}
	return true;
}

static bool append_hosts(struct buffer *list, char *text, struct error *err)
{
	for (char *host; (host = strsep(&text, ","));) {
		host = config_trim(host);
		if (!*host)
			return fail(err, "a comma has no host beside it; a list with blanks needs "
			                 "'single quotes'");
		if (strlen(host) >= CONFIG_HOST_SIZE)
			return fail(err, "a host may have at most %d bytes", CONFIG_HOST_SIZE - 1);
		if (!setting_check_host(host, err))
			return false;
		buffer_printf(list, "%s%s", host, text ? "," : "");
	}
	return true;
}

bool setting_parse_hosts(const struct setting *setting, const char *text, void *field,
                         struct error *err)
{
	if (hosts_count(text) > CONFIG_MOST_HOSTS)
		return fail(err, "expected at most %d hosts", CONFIG_MOST_HOSTS);

	struct buffer list = {0};
	char *copy = strdup(text);
	bool ok = copy ? append_hosts(&list, copy, err) : fail_out_of_memory(err);
	const char *tidy = buffer_text(&list);

	if (ok)
		ok = tidy ? setting_type_text.parse(setting, tidy, field, err)
		          : fail_out_of_memory(err);
	config_free_text(copy);
	buffer_free(&list);
	return ok;
}
