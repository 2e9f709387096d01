/*
 * inifile.c - feeds inih the lines of a file and of the files that it includes.
 *
 * inih sees one stream, so a section carries into and out of an included file.
 * Reading stops at the first error. Threads: one at a time, because inih's
 * options are process-wide.
 */
#include "pgsluice/config/inifile.h"

#include <ini.h>
#include <string.h>
#include <strings.h>

#define INCLUDE "%include"
#define INCLUDE_DEPTH_LIMIT 10
#define BARE_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-*"

/* inih reports a section only with a pair, so an empty pair is sent after each header. */
#define EMPTY_PAIR "="

enum stage {
	STAGE_BETWEEN_LINES,
	STAGE_HEADER_SENT,
	STAGE_EMPTY_PAIR_SENT,
	STAGE_PAIR_SENT,
	STAGE_FAILED,
};

struct inifile {
	const struct inifile_handler *handler;
	void *context;
	struct error *err;
	struct config_lines *files[INCLUDE_DEPTH_LIMIT + 1];
	size_t depth;
	enum stage stage;
	size_t sent; /* bytes in inih's buffer */
};

static bool is_include(const char *line)
{
	return strncasecmp(line, INCLUDE, strlen(INCLUDE)) == 0 &&
	       strchr(CONFIG_BLANKS, line[strlen(INCLUDE)]);
}

static bool enter_include(struct inifile *ini, struct config_lines *lines)
{
	const char *path = config_skip_blanks(lines->text + strlen(INCLUDE));

	if (!*path)
		return fail(ini->err, "%s needs a file name", INCLUDE);
	if (ini->depth == INCLUDE_DEPTH_LIMIT)
		return fail(ini->err,
		            "%s goes more than %d files deep; does a file include itself?", INCLUDE,
		            INCLUDE_DEPTH_LIMIT);

	struct config_lines *included = config_lines_open(path, lines->path, ini->err);

	if (included)
		ini->files[++ini->depth] = included;
	return included != NULL;
}

/* Leaves the next header or pair in the innermost file's text, or NULL there at the end. */
static bool advance(struct inifile *ini)
{
	for (;;) {
		struct config_lines *lines = ini->files[ini->depth];

		if (!config_lines_next(lines, ini->err))
			return false;
		if (!lines->text && ini->depth > 0)
			config_lines_close(ini->files[ini->depth--]);
		else if (!lines->text || !is_include(lines->text))
			return true;
		else if (!enter_include(ini, lines))
			return false;
	}
}

/* inih would drop whatever follows the bracket. */
static bool check_header(char *line, struct error *err)
{
	char *bracket = strchr(line, ']');

	if (!bracket)
		return fail(err, "the section's name has no closing \"]\"");
	if (!config_is_end_or_comment(config_skip_blanks(bracket + 1)))
		return fail(err, "only a comment may follow a section's name");
	return true;
}

static bool choose_line(struct inifile *ini, const char **line)
{
	if (ini->stage == STAGE_HEADER_SENT) {
		ini->stage = STAGE_EMPTY_PAIR_SENT;
		*line = EMPTY_PAIR;
		return true;
	}
	if (ini->stage == STAGE_PAIR_SENT)
		return fail(ini->err, "expected \"name = value\", \"[section]\" or \"%s file\"",
		            INCLUDE);
	if (ini->stage == STAGE_FAILED || !advance(ini))
		return false;

	char *text = ini->files[ini->depth]->text;
	bool is_header = text && text[0] == '[';

	*line = text;
	ini->stage = is_header ? STAGE_HEADER_SENT : STAGE_PAIR_SENT;
	return !is_header || check_header(text, ini->err);
}

static char *send_line(char *buffer, int size, void *stream)
{
	struct inifile *ini = stream;
	const char *line = NULL;

	explicit_bzero(buffer, ini->sent);
	if (!choose_line(ini, &line)) {
		ini->stage = STAGE_FAILED;
		return NULL;
	}
	if (!line)
		return NULL;
	ini->sent = strlen(line) + 1;
	INVARIANT(ini->sent <= (size_t)size);
	return memcpy(buffer, line, ini->sent);
}

static bool deliver_pair(struct inifile *ini, const char *name, const char *value)
{
	struct config_lines *lines = ini->files[ini->depth];
	char *line = lines->text;

	/* inih knows no quotes, and splits a quoted name at any "=" or ":" within it. */
	if (*line == '\'' || *line == '"') {
		char *rest = config_unquote(line);

		if (!rest || *(rest = config_skip_blanks(rest)) != '=' || !*line)
			return fail(ini->err, "expected 'quoted name' = value");
		return ini->handler->pair(ini->context, lines, line, config_skip_blanks(rest + 1));
	}
	if (!*name || name[strspn(name, BARE_NAME_CHARACTERS)])
		return fail(ini->err, "expected \"name = value\"; a name with anything but ASCII "
		                      "letters, digits and _.-* needs 'single quotes'");
	return ini->handler->pair(ini->context, lines, name, line + strlen(line) - strlen(value));
}

static int receive_pair(void *user, const char *section, const char *name, const char *value)
{
	struct inifile *ini = user;
	char trimmed[64];
	bool accepted;

	if (ini->stage == STAGE_EMPTY_PAIR_SENT) {
		snprintf(trimmed, sizeof(trimmed), "%s", section);
		accepted = ini->handler->section(ini->context, config_trim(trimmed));
	} else {
		accepted = deliver_pair(ini, name, value);
	}
	ini->stage = accepted ? STAGE_BETWEEN_LINES : STAGE_FAILED;
	return accepted;
}

static void configure_inih(void)
{
	ini_allow_multiline = false;
	ini_allow_inline_comments = false;
	ini_use_stack = false;
	ini_allow_realloc = false;
	ini_max_line = CONFIG_LINE_LIMIT + 3;
	ini_initial_alloc = ini_max_line;
	/* send_line() stops instead, once it has wiped inih's buffer. */
	ini_stop_on_first_error = false;
}

bool inifile_read(const char *path, const struct inifile_handler *handler, void *context,
                  struct error *err)
{
	struct inifile ini = {.handler = handler, .context = context, .err = err};
	bool valid = true;

	ini.files[0] = config_lines_open(path, NULL, err);
	if (!ini.files[0])
		return false;
	configure_inih();
	if (ini_parse_stream(send_line, &ini, receive_pair, &ini) < 0)
		valid = fail_out_of_memory(err);
	else if (ini.stage == STAGE_FAILED)
		valid = config_lines_blame(ini.files[ini.depth], err);
	for (size_t i = 0; i <= ini.depth; i++)
		config_lines_close(ini.files[i]);
	return valid;
}
