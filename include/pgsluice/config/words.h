/*
 * words.h - lines as pg_hba.conf has them. For config/ alone.
 *
 * Blanks and commas part words, double quotes keep them, # begins a comment, and
 * a backslash at a line's end joins the next line to it, with nothing in between.
 */
#pragma once

#include "pgsluice/config/lines.h"

struct word {
	const char *text;
	bool is_quoted; /* it begins with a quote, and so is no keyword */
	bool has_comma; /* the next word is in the same list */
};

struct words {
	struct word *all; /* the caller frees it */
	size_t count;
	size_t taken;
	const char *path; /* these two say where a file's line is */
	unsigned line;
};

/* The words stay in `text`, which it changes. */
bool words_split(char *text, struct words *words, struct error *err);

/* NULL at the end. */
const struct word *words_take(struct words *words);

/* The same, but NULL comes with a reason that names `what`, and a list is refused too. */
const struct word *words_take_one(struct words *words, const char *what, struct error *err);

/* In any letter case. */
bool word_is_keyword(const struct word *word, const char *keyword);

typedef bool words_reader(void *context, struct words *words, struct error *err);

/* Reads each line of what config_locate() finds. An error is given the file and line. */
bool words_read_file(const char *path, const char *named_in, words_reader *read, void *context,
                     struct error *err);
