/* http_host.c - tells the names that a stranger could own from the rest. Threads: any. */
#include "pgsluice/admin/http_host.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

/* Nobody can register a name under these. */
static const char *const private_domains[] = {".localhost", ".localdomain", ".local", ".internal"};

static bool is_listed(const struct name_list *list, const char *host)
{
	struct name_list in_any_case = *list;

	in_any_case.any_case = true;
	return name_list_has(&in_any_case, host);
}

bool http_host_is_ours(const struct config *config, const char *host)
{
	const char *domain = host ? strrchr(host, '.') : NULL;
	struct in_addr address;

	if (!domain || *host == '[' || inet_pton(AF_INET, host, &address) == 1)
		return true;
	for (size_t i = 0; i < ARRAY_LENGTH(private_domains); i++) {
		if (strcasecmp(domain, private_domains[i]) == 0)
			return true;
	}
	return is_listed(&config->http_addr, host) || is_listed(&config->http_hosts, host);
}
