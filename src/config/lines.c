/*
 * lines.c - reads a configuration file line by line, in bounded memory.
 *
 * Any line may hold a password, so every buffer is ours and is wiped.
 * Threads: one for each file.
 */
#include "pgsluice/config/lines.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UTF8_MARK "\xef\xbb\xbf"

char *config_skip_blanks(char *text)
{
	return text + strspn(text, CONFIG_BLANKS);
}

char *config_trim(char *text)
{
	size_t length = strlen(text);

	while (length > 0 && strchr(CONFIG_BLANKS, text[length - 1]))
		text[--length] = '\0';
	return config_skip_blanks(text);
}

char *config_unquote(char *text)
{
	char quote = *text;
	char *to = text;

	for (char *from = text + 1; *from; from++) {
		if (*from == quote && *++from != quote) {
			*to = '\0';
			return from;
		}
		*to++ = *from;
	}
	return NULL;
}

char *config_locate(const char *path, const char *named_in)
{
	const char *slash = named_in ? strrchr(named_in, '/') : NULL;
	char *beside;

	if (!slash || path[0] == '/' || access(path, F_OK) == 0)
		return strdup(path);
	if (asprintf(&beside, "%.*s/%s", (int)(slash - named_in), named_in, path) < 0)
		return NULL;
	return beside;
}

static bool open_file(struct config_lines *lines, struct error *err)
{
	if (!lines->path)
		return fail_out_of_memory(err);
	lines->file = fopen(lines->path, "re");
	if (!lines->file || setvbuf(lines->file, lines->input, _IOFBF, sizeof(lines->input)) != 0)
		return fail_errno(err, "could not open \"%s\"", lines->path);
	return true;
}

struct config_lines *config_lines_open(const char *path, const char *named_in, struct error *err)
{
	struct config_lines *lines = calloc(1, sizeof(*lines));

	if (!lines) {
		fail_out_of_memory(err);
		return NULL;
	}
	lines->path = config_locate(path, named_in);
	if (!open_file(lines, err)) {
		config_lines_close(lines);
		return NULL;
	}
	return lines;
}

static bool read_line(struct config_lines *lines, struct error *err)
{
	size_t length = 0;
	int byte;

	lines->number++;
	lines->has_no_break_space = false;
	while ((byte = getc(lines->file)) != EOF && byte != '\n' && byte != '\r') {
		if (byte == '\0')
			return fail(err, "the file has a NUL byte, as UTF-16 and binary files do; "
			                 "save it as UTF-8 text");
		if (length == CONFIG_LINE_LIMIT)
			return fail(err, "the line is longer than %d bytes", CONFIG_LINE_LIMIT);
		lines->storage[length++] = (char)byte;
	}
	lines->storage[length] = '\0';
	if (byte == '\r' && (byte = getc(lines->file)) != '\n' && byte != EOF)
		ungetc(byte, lines->file);
	if (ferror(lines->file))
		return fail_errno(err, "could not read the file");
	if (strncmp(lines->storage, "\xff\xfe", 2) == 0 ||
	    strncmp(lines->storage, "\xfe\xff", 2) == 0)
		return fail(err, "the file is in UTF-16; save it as UTF-8 text");
	return true;
}

bool config_lines_next_any(struct config_lines *lines, struct error *err)
{
	char *text = lines->storage;

	lines->text = NULL;
	if (feof(lines->file))
		return true;
	if (!read_line(lines, err))
		return false;
	/* On any line, since files get joined end to end. */
	if (strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) == 0)
		text += strlen(UTF8_MARK);
	lines->has_no_break_space = strstr(config_trim(text), CONFIG_NO_BREAK_SPACE) != NULL;
	lines->text = text;
	return true;
}

bool config_lines_next(struct config_lines *lines, struct error *err)
{
	do {
		if (!config_lines_next_any(lines, err))
			return false;
		if (lines->text)
			lines->text = config_skip_blanks(lines->text);
	} while (lines->text && config_is_end_or_comment(lines->text));
	return true;
}

bool config_lines_blame(const struct config_lines *lines, struct error *err)
{
	if (lines->has_no_break_space)
		fail(err, "%s (the line has a no-break space, U+00A0; retype its blanks)",
		     err->text);
	return fail_within(err, "%s:%u", lines->path, lines->number);
}

void config_lines_close(struct config_lines *lines)
{
	if (lines->file)
		fclose(lines->file);
	free(lines->path);
	explicit_bzero(lines, sizeof(*lines));
	free(lines);
}
