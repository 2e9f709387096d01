/* lock_hints.c - tells from a shape what it may lock. */
#include "pgsluice/advice/lock_hints.h"

#include <ctype.h>

static bool begins_with_any(const char *text, const char *const *words)
{
	for (; *words; words++) {
		if (strncmp(text, *words, strlen(*words)) == 0)
			return true;
	}
	return false;
}

bool locks_a_table(const char *text)
{
	static const char *const verbs[] = {"lock ",        "alter ",   "drop ",    "truncate ",
	                                    "reindex ",     "cluster ", "refresh ", "create index ",
	                                    "vacuum full ", NULL};

	for (const char *at = text; at; at = strchr(at, ';')) {
		at += strspn(at, "; ");
		if (begins_with_any(at, verbs))
			return true;
	}
	return false;
}

bool is_advisory(const char *text)
{
	return strstr(text, "pg_advisory_") && !strstr(text, "unlock");
}

bool takes_locks(const char *text)
{
	static const char *const parts[] = {"update ",       "delete from ", "insert into ",
	                                    "merge into ",   " for update",  " for share",
	                                    " for key share"};
	bool found = locks_a_table(text) || is_advisory(text);

	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		found |= strstr(text, parts[i]) != NULL;
	return found;
}

static bool is_name_part(char c)
{
	return isalnum((unsigned char)c) || c == '_' || (c & 0x80);
}

struct span table_of(const char *text)
{
	static const char *const leads[] = {"update ",   "from ", "into ", "table ", "lock ",
	                                    "truncate ", "only ", "on ",   NULL};
	const char *at = text;

	while (*at && !(begins_with_any(at, leads) && (at == text || !is_name_part(at[-1]))))
		at++;
	while (begins_with_any(at, leads))
		at = strchr(at, ' ') + 1;

	const char *end = at + strcspn(at, " (,;");

	while (end > at && !is_name_part(end[-1]))
		end--;

	const char *start = end;

	while (start > at && is_name_part(start[-1]))
		start--;
	return (struct span){(const uint8_t *)start, (size_t)(end - start)};
}

bool mentions(const char *text, struct span name)
{
	for (const char *at = text; name.length > 0 && *at; at++) {
		if (strncmp(at, (const char *)name.bytes, name.length) == 0 &&
		    (at == text || !is_name_part(at[-1])) && !is_name_part(at[name.length]))
			return true;
	}
	return false;
}
