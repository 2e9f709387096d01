/* tags.c - finds the tags of a statement without lexing it. Threads: any. */
#include "pgsluice/sql/tags.h"

#include <ctype.h>
#include <stdlib.h>

#include "pgsluice/base/hash.h"
#include "pgsluice/wire/messages.h"

#define LONGEST_VALUE 120

/* clang-format off */
#define KEY(name) {(const uint8_t *)(name), sizeof(name) - 1}
/* clang-format on */

static const struct span keys[] = {
	KEY("action"),     KEY("application"),
	KEY("controller"), KEY("endpoint"),
	KEY("file"),       KEY("func_name"),
	KEY("handler"),    KEY("job"),
	KEY("line"),       KEY("namespaced_controller"),
	KEY("route"),      KEY("source_location"),
	KEY("task"),
};

/* By key. */
struct tags {
	unsigned present;
	struct span values[ARRAY_LENGTH(keys)];
};

static bool is_padding(uint8_t byte)
{
	return byte <= ' ' || byte == ';';
}

static struct span trim(struct span text)
{
	while (text.length > 0 && is_padding(text.bytes[text.length - 1]))
		text.length--;
	while (text.length > 0 && is_padding(text.bytes[0]))
		text = span_after(text, 1);
	return text;
}

/* Prose, as in "action: ask Ann for the key", is no tag. */
static void take_value(struct tags *tags, size_t key, struct span value)
{
	if (value.length >= 2 && value.bytes[0] == '\'' && value.bytes[value.length - 1] == '\'')
		value = (struct span){value.bytes + 1, value.length - 2};
	else if (memchr(value.bytes, ' ', value.length))
		return;
	if (value.length > 0) {
		tags->present |= 1U << key;
		tags->values[key] = span_first(value, LONGEST_VALUE);
	}
}

static void take_pair(struct tags *tags, struct span pair)
{
	for (size_t i = 0; i < ARRAY_LENGTH(keys) && pair.length > 0; i++) {
		size_t length = keys[i].length;

		if (pair.bytes[0] == keys[i].bytes[0] && pair.length > length &&
		    (pair.bytes[length] == '=' || pair.bytes[length] == ':') &&
		    memcmp(pair.bytes, keys[i].bytes, length) == 0) {
			take_value(tags, i, span_after(pair, length + 1));
			return;
		}
	}
}

static void take_comment(struct tags *tags, const uint8_t *at, const uint8_t *end)
{
	while (at < end) {
		const uint8_t *comma = memchr(at, ',', (size_t)(end - at));
		const uint8_t *stop = comma ? comma : end;

		take_pair(tags, trim((struct span){at, (size_t)(stop - at)}));
		at = stop + 1;
	}
}

static const uint8_t *find_two(const uint8_t *at, const uint8_t *end, const char *two)
{
	while (at < end && (at = memchr(at, two[0], (size_t)(end - at - 1))) != NULL) {
		if (*++at == (uint8_t)two[1])
			return at - 1;
	}
	return NULL;
}

static void take_first_comment(struct tags *tags, struct span head)
{
	const uint8_t *end = find_two(head.bytes + 2, head.bytes + head.length, "*/");

	if (end)
		take_comment(tags, head.bytes + 2, end);
}

static void take_last_comment(struct tags *tags, struct span tail)
{
	const uint8_t *end = tail.bytes + tail.length - 2;
	const uint8_t *star = end;

	do
		star = memrchr(tail.bytes + 1, '*', (size_t)(star - tail.bytes - 1));
	while (star && star[-1] != '/');

	/* After two dashes the text's end closes nothing, and the opening may be in a literal. */
	if (star && !find_two(star, end, "--"))
		take_comment(tags, star + 1, end);
}

static inline void find_tags(struct tags *tags, struct span sql)
{
	struct span head = trim(span_first(sql, TAGS_REACH));
	struct span tail =
		sql.length > TAGS_REACH ? trim(span_after(sql, sql.length - TAGS_REACH)) : head;

	tags->present = 0;
	if (head.length >= 4 && memcmp(head.bytes, "/*", 2) == 0)
		take_first_comment(tags, head);
	if (tail.length >= 4 && memcmp(tail.bytes + tail.length - 2, "*/", 2) == 0)
		take_last_comment(tags, tail);
}

/* Most texts are ruled out by a byte at each end. */
static bool may_have_comment(struct span sql)
{
	if (sql.length < 2)
		return false;

	uint8_t first = sql.bytes[0];
	uint8_t last = sql.bytes[sql.length - (sql.bytes[sql.length - 1] == ';' ? 2 : 1)];

	return first == '/' || last == '/' || is_padding(first) || is_padding(last);
}

static uint64_t hash_of_tags(struct span sql)
{
	struct tags tags;
	uint64_t hash = 0;

	find_tags(&tags, sql);
	for (unsigned left = tags.present; left; left &= left - 1) {
		unsigned key = (unsigned)__builtin_ctz(left);

		hash += XXH3_64bits(tags.values[key].bytes, tags.values[key].length) *
		        (2 * key + 1);
	}
	return hash;
}

uint64_t tags_hash(struct span sql)
{
	return may_have_comment(sql) ? hash_of_tags(sql) : 0;
}

static bool is_printable(unsigned long byte)
{
	return byte >= ' ' && byte <= '~';
}

/* Percent escapes are undone, and made, so that exactly the unprintable bytes have them. */
static void write_tag_value(struct buffer *out, struct span value)
{
	for (size_t i = 0; i < value.length; i++) {
		const uint8_t *at = &value.bytes[i];
		uint8_t byte = *at;

		if (byte == '%' && i + 2 < value.length && isxdigit(at[1]) && isxdigit(at[2])) {
			byte = (uint8_t)strtoul((char[]){(char)at[1], (char)at[2], '\0'}, NULL, 16);
			i += 2;
		}
		if (is_printable(byte))
			buffer_append(out, &byte, 1);
		else
			buffer_printf(out, "%%%02X", byte);
	}
}

void tags_write(struct buffer *out, struct span sql)
{
	struct tags tags;

	find_tags(&tags, sql);
	for (unsigned left = tags.present; left; left &= left - 1) {
		int key = __builtin_ctz(left);

		buffer_printf(out, "%s%s=", left == tags.present ? "" : ", ",
		              (const char *)keys[key].bytes);
		write_tag_value(out, tags.values[key]);
	}
}
