/* hosts.h - the `host` of a database entry, which is a list with commas and no blanks between. */
#pragma once

#include <stdbool.h>

#define CONFIG_MOST_HOSTS 64
#define CONFIG_HOST_SIZE 256

/* At least 1. */
unsigned hosts_count(const char *hosts);

void hosts_get(const char *hosts, unsigned index, char host[CONFIG_HOST_SIZE]);

bool hosts_have(const char *hosts, const char *host);

/* Whether each is a socket directory. */
bool hosts_are_local(const char *hosts);
