/* subnet.h - ranges of IP addresses. Threads: any. */
#pragma once

#include <stdint.h>

#include "pgsluice/base/error.h"

struct address;

struct subnet {
	int family;
	uint8_t bytes[16];
	uint8_t mask[16];
};

struct subnet_list {
	char *text; /* as it was written */
	struct subnet *subnets;
	size_t count;
};

/* "ADDRESS/BITS", or an address with its `mask`, or with NULL an address alone. */
bool subnet_parse(const char *text, const char *mask, struct subnet *subnet, struct error *err);

bool subnet_has(const struct subnet *subnet, const struct address *address);
bool subnet_list_has(const struct subnet_list *list, const struct address *address);

/* For a field that is a struct subnet_list. */
extern const struct setting_type setting_type_subnets;
