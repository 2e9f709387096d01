/* subnet.c - ranges of IP addresses, and the type of setting that lists them. Threads: any. */
#include "pgsluice/config/subnet.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/base/decimal.h"
#include "pgsluice/config/names.h"
#include "pgsluice/config/setting.h"
#include "pgsluice/net/address.h"

static size_t size_of(int family)
{
	return family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static bool parse_bits(const char *text, struct subnet *subnet, struct error *err)
{
	int most = 8 * (int)size_of(subnet->family);
	int64_t bits = text ? decimal_read(span_of_text(text), most) : most;

	if (bits < 0)
		return fail(err, "expected 0 to %d bits after the slash", most);
	for (int i = 0; i < bits; i++)
		subnet->mask[i / 8] |= (uint8_t)(0x80 >> i % 8);
	return true;
}

bool subnet_parse(const char *text, const char *mask, struct subnet *subnet, struct error *err)
{
	size_t length = strcspn(text, "/");
	char host[INET6_ADDRSTRLEN];

	*subnet = (struct subnet){.family = strchr(text, ':') ? AF_INET6 : AF_INET};
	snprintf(host, sizeof(host), "%.*s", (int)length, text);
	if (length >= sizeof(host) || inet_pton(subnet->family, host, subnet->bytes) != 1)
		return fail(err,
		            "\"%.60s\" is not an IP address or a range such as 10.0.0.0/8; "
		            "host names are not supported",
		            text);
	if (!mask)
		return parse_bits(text[length] ? text + length + 1 : NULL, subnet, err);
	return inet_pton(subnet->family, mask, subnet->mask) == 1 ||
	       fail(err, "expected a mask or /BITS after the address %s", host);
}

bool subnet_has(const struct subnet *subnet, const struct address *address)
{
	const uint8_t *bytes = subnet->family == AF_INET ? (const uint8_t *)&address->v4.sin_addr
	                                                 : address->v6.sin6_addr.s6_addr;

	if (address->any.sa_family != subnet->family)
		return false;
	for (size_t i = 0; i < size_of(subnet->family); i++) {
		if ((bytes[i] ^ subnet->bytes[i]) & subnet->mask[i])
			return false;
	}
	return true;
}

bool subnet_list_has(const struct subnet_list *list, const struct address *address)
{
	for (size_t i = 0; i < list->count; i++) {
		if (subnet_has(&list->subnets[i], address))
			return true;
	}
	return false;
}

static void release_list(void *field)
{
	struct subnet_list *list = field;

	free(list->text);
	free(list->subnets);
}

static bool fill_list(struct subnet_list *list, const struct name_list *names, struct error *err)
{
	list->text = strdup(names->text);
	list->subnets = calloc(names->count + 1, sizeof(*list->subnets));
	if (!list->text || !list->subnets)
		return fail_out_of_memory(err);
	for (; list->count < names->count; list->count++) {
		if (!subnet_parse(names->names[list->count], NULL, &list->subnets[list->count],
		                  err))
			return false;
	}
	return true;
}

static bool parse_list(const struct setting *setting, const char *text, void *field,
                       struct error *err)
{
	struct name_list names = {0};
	struct subnet_list list = {0};
	bool ok = name_list_set(&names, text) ? fill_list(&list, &names, err)
	                                      : fail_out_of_memory(err);

	(void)setting;
	name_list_free(&names);
	release_list(ok ? field : &list);
	if (ok)
		*(struct subnet_list *)field = list;
	return ok;
}

static const char *format_list(const struct setting *setting, const void *field,
                               char scratch[SETTING_TEXT_SIZE])
{
	return setting_type_text.format(setting, &((const struct subnet_list *)field)->text,
	                                scratch);
}

const struct setting_type setting_type_subnets = {
	.name = "list", .parse = parse_list, .format = format_list, .release = release_list};
