/*
 * ident.c - reads auth_ident_file: MAP NAME USER on each line.
 *
 * The set holds each map, each map with a name that may be any user, and each
 * whole line. Threads: any may ask.
 */
#include "pgsluice/config/ident.h"

#include "pgsluice/config/name_set.h"
#include "pgsluice/config/words.h"

/* The parts from the first NULL on are left out. */
static struct buffer key_of(const char *map, const char *name, const char *user)
{
	const char *const parts[] = {map, name, user, NULL};
	struct buffer key = {0};

	for (size_t i = 0; parts[i]; i++)
		buffer_append(&key, parts[i], strlen(parts[i]) + 1);
	return key;
}

static bool add(struct name_set **maps, struct buffer key, struct error *err)
{
	bool ok = key.failed ? fail_out_of_memory(err) : name_set_add(maps, buffer_span(&key), err);

	buffer_free(&key);
	return ok;
}

static bool has(const struct name_set *maps, struct buffer key)
{
	bool found = !key.failed && name_set_has(maps, buffer_span(&key));

	buffer_free(&key);
	return found;
}

static bool read_line(void *maps, struct words *words, struct error *err)
{
	const struct word *map = words_take_one(words, "map name", err);
	const struct word *name = map ? words_take_one(words, "system name", err) : NULL;
	const struct word *user = name ? words_take_one(words, "database user", err) : NULL;

	if (!user)
		return false;
	if (words_take(words))
		return fail(err, "expected MAP NAME USER; a name with blanks needs double quotes");
	if (*name->text == '/' || *user->text == '/' || (*user->text == '+' && !user->is_quoted))
		return fail(err,
		            "regular expressions and +groups are not supported; list each name");

	const char *only = word_is_keyword(user, "all") ? NULL : user->text;

	return add(maps, key_of(map->text, NULL, NULL), err) &&
	       add(maps, key_of(map->text, name->text, only), err);
}

bool ident_read(struct name_set **maps, const char *path, const char *named_in, struct error *err)
{
	return words_read_file(path, named_in, read_line, maps, err);
}

bool ident_has_map(const struct name_set *maps, const char *map)
{
	return has(maps, key_of(map, NULL, NULL));
}

bool ident_allows(const struct name_set *maps, const char *map, const char *name, const char *user)
{
	if (!map)
		return strcmp(name, user) == 0;
	return has(maps, key_of(map, name, user)) || has(maps, key_of(map, name, NULL));
}
