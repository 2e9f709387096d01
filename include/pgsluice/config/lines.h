/*
 * lines.h - the lines of a configuration file that say something. For config/ alone.
 *
 * Blank lines, comment lines, byte-order marks and the blanks around a line
 * are dropped. LF, CRLF and CR all end a line.
 */
#pragma once

#include <stdio.h>

#include "pgsluice/base/error.h"

#define CONFIG_LINE_LIMIT (1 << 20)
#define CONFIG_BLANKS " \t\f\v"

/* Comes with text copied from a web page, and looks like a blank. */
#define CONFIG_NO_BREAK_SPACE "\xc2\xa0"

struct config_lines {
	char *path;
	unsigned number; /* of the line last read */
	char *text;      /* that line, which the caller may change; NULL at the end */

	bool has_no_break_space;
	FILE *file;
	char input[BUFSIZ];
	char storage[CONFIG_LINE_LIMIT + 1];
};

/*
 * A relative path that names nothing in the working directory is looked for
 * beside the file `named_in`, if that is given. The caller frees the result,
 * which is NULL for lack of memory.
 */
char *config_locate(const char *path, const char *named_in);

/* Opens what config_locate() finds. */
struct config_lines *config_lines_open(const char *path, const char *named_in, struct error *err);

/* The error does not say where; config_lines_blame() adds that, and returns false. */
bool config_lines_next(struct config_lines *lines, struct error *err);
bool config_lines_blame(const struct config_lines *lines, struct error *err);

/* As config_lines_next(), but no line is passed over, and the blanks that begin it stay. */
bool config_lines_next_any(struct config_lines *lines, struct error *err);

/* Wipes what was read. */
void config_lines_close(struct config_lines *lines);

static inline bool config_is_end_or_comment(const char *text)
{
	return *text == '\0' || *text == ';' || *text == '#';
}

char *config_skip_blanks(char *text);
char *config_trim(char *text);

/*
 * text begins with a quote, and a doubled one stands for itself. Moves the
 * content to text and returns what follows the closing quote, or NULL if none closes.
 */
char *config_unquote(char *text);
