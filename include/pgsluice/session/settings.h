/*
 * settings.h - sets of PostgreSQL settings.
 *
 * A set is "name\0value\0" pairs in order of name, which ignores letter case.
 * It is built in a buffer and kept as an interned atom, so two sets are equal
 * when their pointers are. NULL is the empty set. Threads: any.
 */
#pragma once

#include "pgsluice/base/atom.h"
#include "pgsluice/wire/reader.h"

struct setting_pair {
	const char *name;
	const char *value;
};

struct span settings_span(const struct atom *set);

/* False at the end. */
bool settings_next(struct reader *set, struct setting_pair *pair);

/* NULL if it is not in the set. */
const char *settings_get(struct span set, const char *name);

/* Adds or replaces a setting; a NULL value removes it. */
void settings_put(struct buffer *set, const char *name, const char *value);

/*
 * Each settings_put() copies the set, so many changes go in a draft: a buffer of changes in any
 * order, of which a later one wins. settings_settle() turns it into a set.
 */
void settings_note(struct buffer *draft, const char *name, const char *value);
void settings_note_all(struct buffer *draft, struct span pairs);
void settings_settle(struct buffer *draft);

size_t settings_count(struct span set);

/* Makes *place the set, and frees the buffer. False for lack of memory, with *place unchanged. */
bool settings_keep(struct atom **place, struct buffer *set);

/* Makes *place differ from `set` by settings_put(). It may be where `set` is kept. */
bool settings_keep_with(struct atom **place, const struct atom *set, const char *name,
                        const char *value);

struct setting_difference {
	const char *name;
	const char *from; /* NULL if that set lacks it */
	const char *to;
};

struct settings_comparison {
	struct reader from;
	struct reader to;
};

struct settings_comparison settings_compare(struct span from, struct span to);

/* False at the end. */
bool settings_next_difference(struct settings_comparison *comparison,
                              struct setting_difference *difference);

/* A set, and the same without application_name. */
struct nameless {
	struct atom *of;
	struct atom *set;
};

/* Kept with a client or server, for comparing them. Zeroed at first. */
struct likeness {
	struct nameless settings;
	struct nameless reported;
};

/* Whether two sets differ at most in application_name. The others remember the work. */
bool settings_are_alike(struct atom *one, struct nameless *one_memory, struct atom *other,
                        struct nameless *other_memory);

void likeness_free(struct likeness *likeness);

/* `role` and `session_authorization`, which RESET ALL leaves alone. */
bool setting_is_identity(const char *name);
bool settings_have_identity(struct span set);

/* An application's own, such as app.tenant, or an extension's. */
bool setting_is_custom(const char *name);

/* Whether it ends with the transaction, however it was set. */
bool setting_is_transactional(const char *name);

/* Whether PostgreSQL takes it only in a start-up packet. */
bool setting_is_login_only(const char *name);

/* Whether a backend that has these settings may cut even a trivial statement short. */
bool settings_are_impatient(struct span set);
