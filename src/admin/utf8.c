/* utf8.c - replaces the bytes of a text that are not UTF-8. Threads: any. */
#include "pgsluice/admin/utf8.h"

/* The well-formed sequences of RFC 3629. Bytes after the second are always 0x80 to 0xBF. */
static const struct form {
	uint8_t first_from, first_to;
	uint8_t second_from, second_to;
	uint8_t length;
} forms[] = {
	{0x01, 0x7F, 0, 0, 1},       {0xC2, 0xDF, 0x80, 0xBF, 2}, {0xE0, 0xE0, 0xA0, 0xBF, 3},
	{0xE1, 0xEC, 0x80, 0xBF, 3}, {0xED, 0xED, 0x80, 0x9F, 3}, {0xEE, 0xEF, 0x80, 0xBF, 3},
	{0xF0, 0xF0, 0x90, 0xBF, 4}, {0xF1, 0xF3, 0x80, 0xBF, 4}, {0xF4, 0xF4, 0x80, 0x8F, 4},
};

/* The terminator fits no form, so this never reads past it. */
static bool has_form(const uint8_t *text, const struct form *form)
{
	if (text[0] < form->first_from || text[0] > form->first_to)
		return false;
	if (form->length > 1 && (text[1] < form->second_from || text[1] > form->second_to))
		return false;
	for (size_t i = 2; i < form->length; i++) {
		if ((text[i] & 0xC0) != 0x80)
			return false;
	}
	return true;
}

/* 0 if no character begins here. */
static size_t character_length(const char *text)
{
	for (size_t i = 0; i < ARRAY_LENGTH(forms); i++) {
		if (has_form((const uint8_t *)text, &forms[i]))
			return forms[i].length;
	}
	return 0;
}

void utf8_append(struct buffer *out, const char *text)
{
	while (*text) {
		const char *start = text;

		for (size_t length; (length = character_length(text)) > 0;)
			text += length;
		buffer_append(out, start, (size_t)(text - start));
		if (*text) {
			buffer_append_text(out, "?");
			text++;
		}
	}
}
