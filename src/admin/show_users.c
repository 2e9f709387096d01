/*
 * show_users.c - SHOW USERS.
 *
 * A user is listed if the configuration names it, or it has a client or a pool.
 * No sockets. Threads: the control thread.
 */
#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/admin/show.h"
#include "pgsluice/base/hash.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/pool/headcount.h"

struct user {
	UT_hash_handle hh;
	unsigned clients;
	unsigned servers;
	char name[];
};

struct roll {
	struct user *users;
	bool failed;
};

static void note(struct roll *roll, const char *name, unsigned clients, unsigned servers)
{
	size_t length = strlen(name);
	struct user *user;

	HASH_FIND_STR(roll->users, name, user);
	if (!user && (user = calloc(1, sizeof(*user) + length + 1))) {
		memcpy(user->name, name, length + 1);
		HASH_ADD(hh, roll->users, name[0], length, user);
		if (!HASH_WAS_ADDED(user)) {
			free(user);
			user = NULL;
		}
	}
	if (!user) {
		roll->failed = true;
		return;
	}
	user->clients += clients;
	user->servers += servers;
}

static void note_name(const char *name, void *roll)
{
	note(roll, name, 0, 0);
}

static void note_clients(const char *name, unsigned clients, void *roll)
{
	note(roll, name, clients, 0);
}

static bool call_roll(struct show *show, struct roll *roll)
{
	struct pool_table pools;

	if (!pool_table_read(&pools, show->now, show->err))
		return false;
	for (const struct pool_row *row = pools.rows; row < pools.rows + pools.count; row++)
		note(roll, row->user, 0,
		     row->servers_active + row->servers_idle + row->servers_used +
		             row->servers_tested + row->servers_login + row->servers_closing);
	pool_table_free(&pools);
	note_name(CONSOLE_NAME, roll);
	config_visit_users(show->config, note_name, roll);
	headcount_visit_users(note_clients, roll);
	return !roll->failed || fail_out_of_memory(show->err);
}

static void free_roll(struct roll *roll)
{
	struct user *next = roll->users;

	HASH_CLEAR(hh, roll->users);
	while (next) {
		struct user *user = next;

		next = user->hh.next;
		free(user);
	}
}

bool show_count_users(struct show *show, unsigned *count)
{
	struct roll roll = {0};
	bool ok = call_roll(show, &roll);

	*count = HASH_COUNT(roll.users);
	free_roll(&roll);
	return ok;
}

/* Text, as wide as PgBouncer makes it. */
static void add_size(struct table *table, int size)
{
	char text[16] = "";

	if (size != CONFIG_INHERIT)
		snprintf(text, sizeof(text), "%9d", size);
	table_text(table, text);
}

static void add_user(struct show *show, const struct user *user)
{
	struct table *table = &show->table;
	const struct user_config *entry = config_find_user(show->config, user->name);
	struct pool_settings settings = config_pool_settings(show->config, NULL, user->name);
	int own_mode = entry ? entry->overrides.pool_mode : CONFIG_INHERIT;

	table_text(table, user->name);
	add_size(table, entry ? entry->overrides.pool_size : CONFIG_INHERIT);
	add_size(table, entry ? entry->overrides.reserve_pool_size : CONFIG_INHERIT);
	table_text(table, own_mode == CONFIG_INHERIT ? NULL : pool_mode_name(own_mode));
	table_int4(table, settings.max_user_connections);
	table_int4(table, user->servers);
	table_int4(table, settings.max_user_client_connections);
	table_int4(table, user->clients);
}

static int compare_users(const struct user *a, const struct user *b)
{
	return strcmp(a->name, b->name);
}

bool show_users(struct show *show)
{
	static const struct column columns[] = {
		{"name", COLUMN_TEXT},
		{"pool_size", COLUMN_TEXT},
		{"reserve_pool_size", COLUMN_TEXT},
		{"pool_mode", COLUMN_TEXT},
		{"max_user_connections", COLUMN_INT4},
		{"current_connections", COLUMN_INT4},
		{"max_user_client_connections", COLUMN_INT4},
		{"current_client_connections", COLUMN_INT4},
	};
	struct roll roll = {0};
	bool ok = call_roll(show, &roll);

	table_columns(&show->table, columns, ARRAY_LENGTH(columns));
	HASH_SORT(roll.users, compare_users);
	for (const struct user *user = roll.users; ok && user; user = user->hh.next)
		add_user(show, user);
	free_roll(&roll);
	return ok;
}
