/*
 * keyword.c - finds keywords by the hash that the lexer has already made.
 *
 * Threads: any. The table is filled before main() and only read afterwards.
 */
#include "pgsluice/sql/keyword.h"

#include "pgsluice/sql/token.h"

#define SLOT_BITS 10
#define CASE_BIT 0x20

#define KEYWORD_TEXT(word) [KEYWORD_##word] = #word,

/* Each entry is one word, or several with a space between. */
static const char *const texts[KEYWORD_COUNT] = {
	[KEYWORD_OTHER_SYNTAX] =
		"and any array assert asymmetric between bit both by case char character check "
		"coalesce columns conflict content cube current_time current_timestamp dec "
		"decimal default distinct document elseif elsif escape except exists extract "
		"filter first float force_not_null force_null force_quote greatest group grouping "
		"groups having if ilike in intersect interval join json json_array json_arrayagg "
		"json_exists json_object json_objectagg json_query json_scalar json_serialize "
		"json_table json_value lateral leading least like limit localtime localtimestamp "
		"materialized merge_action nchar next normalize nullif numeric offset operator "
		"over overlaps overlay passing path perform placing position query range ref "
		"return returning reverse rollup row rows second sets similar some substring "
		"symmetric timestamp trailing treat trim union using value varchar variadic "
		"varying version when where while xmlattributes xmlconcat xmlelement xmlexists "
		"xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable zone",
	PLAIN_KEYWORDS(KEYWORD_TEXT) SYNTAX_KEYWORDS(KEYWORD_TEXT)};

static struct slot {
	const char *text; /* NULL in a free slot */
	uint32_t hash;
	uint8_t length;
	uint8_t keyword;
} slots[1 << SLOT_BITS];

static size_t first_slot(uint64_t hash)
{
	return name_hash_spread(hash) >> (32 - SLOT_BITS);
}

static void add(const char *text, size_t length, enum keyword keyword)
{
	uint64_t hash = NAME_HASH_START;

	for (size_t i = 0; i < length; i++)
		hash = name_hash_add(hash, ascii_lower((uint8_t)text[i]));

	size_t at = first_slot(hash);

	while (slots[at].text)
		at = (at + 1) % ARRAY_LENGTH(slots);
	slots[at] = (struct slot){text, (uint32_t)hash, (uint8_t)length, keyword};
}

__attribute__((constructor)) static void fill_slots(void)
{
	for (enum keyword keyword = KEYWORD_NONE + 1; keyword < KEYWORD_COUNT; keyword++) {
		for (const char *text = texts[keyword]; *text; text += strspn(text, " ")) {
			size_t length = strcspn(text, " ");

			add(text, length, keyword);
			text += length;
		}
	}
}

/* Among the bytes that a word can hold, only a letter's two cases differ by the case bit. */
static bool spells(const char *text, struct span word)
{
	unsigned difference = 0;

	for (size_t i = 0; i < word.length; i++)
		difference |= word.bytes[i] ^ (uint8_t)text[i];
	return (difference & ~CASE_BIT) == 0;
}

enum keyword keyword_find(struct span word, uint64_t hash)
{
	for (size_t at = first_slot(hash); slots[at].text; at = (at + 1) % ARRAY_LENGTH(slots)) {
		const struct slot *slot = &slots[at];

		if (slot->hash == (uint32_t)hash && slot->length == word.length &&
		    spells(slot->text, word))
			return slot->keyword;
	}
	return KEYWORD_NONE;
}
