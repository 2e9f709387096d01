/* roster.c - lists a snapshot's users, and finds its files. Threads: any. */
#include "pgsluice/config/roster.h"

#include "pgsluice/config/draft.h"

const char *config_next_listed_user(const struct config *config, const char *previous)
{
	const struct config_entry *entry =
		previous ? config_entry_find(config->secrets, previous)->hh.next : config->secrets;

	return entry ? entry->name : NULL;
}

char *config_path(const struct config *config, const char *path)
{
	return config_locate(path, config->conffile);
}
