/* words.c - cuts the lines of hba and ident files into words. Threads: one for each file. */
#include "pgsluice/config/words.h"

#include <stdlib.h>
#include <strings.h>

#include "pgsluice/base/buffer.h"

#define SEPARATORS "," CONFIG_BLANKS

/* Unquotes the word in place, and returns where it stopped, or NULL if a quote is open. */
static char *read_word(char *from, char **to)
{
	bool is_inside = false;

	for (; *from && (is_inside || !strchr("#" SEPARATORS, *from)); from++) {
		if (*from != '"')
			*(*to)++ = *from;
		else if (is_inside && from[1] == '"')
			*(*to)++ = *from++;
		else
			is_inside = !is_inside;
	}
	return is_inside ? NULL : from;
}

bool words_split(char *text, struct words *words, struct error *err)
{
	words->all = calloc(strlen(text) / 2 + 1, sizeof(*words->all));
	if (!words->all)
		return fail_out_of_memory(err);
	text += strspn(text, SEPARATORS);
	for (bool is_over = !*text || *text == '#'; !is_over;) {
		struct word *word = &words->all[words->count++];
		char *end = text;

		*word = (struct word){.text = text, .is_quoted = *text == '"'};
		text = read_word(text, &end);
		if (!text)
			return fail(err, "a double quote is not closed");
		word->has_comma = *config_skip_blanks(text) == ',';
		text += strspn(text, SEPARATORS);
		is_over = !*text || *text == '#';
		*end = '\0';
	}
	return true;
}

const struct word *words_take(struct words *words)
{
	return words->taken < words->count ? &words->all[words->taken++] : NULL;
}

const struct word *words_take_one(struct words *words, const char *what, struct error *err)
{
	const struct word *word = words_take(words);

	if (!word || !*word->text)
		fail(err, "the line lacks its %s", what);
	else if (word->has_comma)
		fail(err, "expected one %s, not a list", what);
	else
		return word;
	return NULL;
}

bool word_is_keyword(const struct word *word, const char *keyword)
{
	return !word->is_quoted && strcasecmp(word->text, keyword) == 0;
}

/*
 * Leaves out comments. PostgreSQL lets a backslash continue one and PgBouncer does not, so a rule
 * that the one would drop and the other obey is an error.
 */
static bool join_lines(struct config_lines *lines, struct buffer *joined, struct error *err)
{
	bool is_quoted = false;
	bool is_comment = false;

	for (bool goes_on = true; goes_on;) {
		if (!config_lines_next_any(lines, err))
			return false;
		if (!lines->text)
			break;

		const char *text = lines->text;
		bool says_nothing = config_is_end_or_comment(config_skip_blanks(lines->text));
		size_t length = strlen(text);
		size_t kept = 0;

		if (is_comment && !says_nothing)
			return fail(err, "the comment before this line ends in a backslash, which "
			                 "would hide it; remove that, or begin this line with #");
		goes_on = length > 0 && text[length - 1] == '\\';
		is_comment = says_nothing && !is_quoted;
		for (; !is_comment && kept < length - goes_on; kept++) {
			is_quoted ^= text[kept] == '"';
			is_comment = !is_quoted && text[kept] == '#';
		}
		buffer_append(joined, text, kept);
		if (buffer_length(joined) > CONFIG_LINE_LIMIT)
			return fail(err, "the line is longer than %d bytes", CONFIG_LINE_LIMIT);
	}
	return buffer_text(joined) || fail_out_of_memory(err);
}

static bool read_line(struct config_lines *lines, words_reader *read, void *context,
                      struct error *err)
{
	struct buffer joined = {0};
	struct words words = {.path = lines->path};
	bool ok = join_lines(lines, &joined, err);

	words.line = lines->number;
	if (ok && buffer_length(&joined) > 0)
		ok = words_split((char *)buffer_bytes(&joined), &words, err) &&
		     (words.count == 0 || read(context, &words, err));
	if (joined.memory)
		explicit_bzero(joined.memory, joined.capacity);
	buffer_free(&joined);
	free(words.all);
	return ok || config_lines_blame(lines, err);
}

bool words_read_file(const char *path, const char *named_in, words_reader *read, void *context,
                     struct error *err)
{
	struct config_lines *lines = config_lines_open(path, named_in, err);
	bool ok;

	if (!lines)
		return false;
	do
		ok = read_line(lines, read, context, err);
	while (ok && lines->text);
	config_lines_close(lines);
	return ok;
}
