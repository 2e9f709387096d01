/* dialect.c - reads the settings that change lexing. Threads: any. */
#include "pgsluice/sql/dialect.h"

#include <string.h>
#include <strings.h>

#include "pgsluice/base/macros.h"

/* PostgreSQL's names and aliases, in lower case and without punctuation. The first match wins. */
static const struct {
	const char *prefix;
	enum sql_encoding encoding;
} encodings[] = {
	{"utf8", SQL_ENCODING_UTF8},
	{"unicode", SQL_ENCODING_UTF8},
	{"shiftjis2004", SQL_ENCODING_SJIS_2004},
	{"shiftjis", SQL_ENCODING_SJIS},
	{"sjis", SQL_ENCODING_SJIS},
	{"mskanji", SQL_ENCODING_SJIS},
	{"win932", SQL_ENCODING_SJIS},
	{"windows932", SQL_ENCODING_SJIS},
	{"big5", SQL_ENCODING_PAIRS},
	{"gbk", SQL_ENCODING_PAIRS},
	{"gb18030", SQL_ENCODING_PAIRS},
	{"uhc", SQL_ENCODING_PAIRS},
	{"johab", SQL_ENCODING_PAIRS},
	{"win9", SQL_ENCODING_PAIRS}, /* 936, 949, 950 */
	{"windows9", SQL_ENCODING_PAIRS},
	{"win", SQL_ENCODING_ASCII_SAFE},
	{"latin", SQL_ENCODING_ASCII_SAFE},
	{"iso8859", SQL_ENCODING_ASCII_SAFE},
	{"euc", SQL_ENCODING_ASCII_SAFE},
	{"koi8", SQL_ENCODING_ASCII_SAFE},
	{"sqlascii", SQL_ENCODING_ASCII_SAFE},
	{"muleinternal", SQL_ENCODING_ASCII_SAFE},
	{"abc", SQL_ENCODING_ASCII_SAFE},
	{"alt", SQL_ENCODING_ASCII_SAFE},
	{"tcvn", SQL_ENCODING_ASCII_SAFE},
	{"vscii", SQL_ENCODING_ASCII_SAFE},
};

static enum sql_encoding encoding_of(const char *name)
{
	char bare[SQL_NAME_SIZE] = "";
	size_t length = 0;

	for (; *name && length < sizeof(bare) - 1; name++) {
		if (*name >= 'A' && *name <= 'Z')
			bare[length++] = (char)(*name - 'A' + 'a');
		else if ((*name >= 'a' && *name <= 'z') || (*name >= '0' && *name <= '9'))
			bare[length++] = *name;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(encodings); i++) {
		if (strncmp(bare, encodings[i].prefix, strlen(encodings[i].prefix)) == 0)
			return encodings[i].encoding;
	}
	return SQL_ENCODING_UNKNOWN;
}

/* A Boolean may be any unambiguous prefix of off, false or no, or 0. */
static bool is_off(const char *value)
{
	return strncasecmp(value, "of", 2) == 0 || (*value && strchr("fFnN0", *value));
}

struct sql_dialect sql_dialect_of(const char *client_encoding, const char *standard_strings)
{
	return (struct sql_dialect){
		.encoding = client_encoding ? encoding_of(client_encoding) : SQL_ENCODING_UNKNOWN,
		.standard_strings = !standard_strings || !is_off(standard_strings),
	};
}
