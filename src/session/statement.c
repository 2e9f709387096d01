/* statement.c - a statement that a client has prepared. Threads: its client's worker. */
#include "pgsluice/session/statement.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "pgsluice/session/settings.h"
#include "pgsluice/sql/context.h"
#include "pgsluice/wire/messages.h"

struct statement *statement_new(const char *name, struct span definition,
                                struct sql_dialect dialect, uint64_t serial)
{
	size_t length = strnlen(name, SQL_NAME_SIZE - 1);
	struct statement *statement = malloc(sizeof(*statement) + length + 1);

	if (!statement)
		return NULL;
	*statement = (struct statement){.serial = serial, .references = 1, .dialect = dialect};
	statement->size = (uint32_t)(sizeof(*statement) + definition.length);
	memcpy(statement->name, name, length);
	statement->name[length] = '\0';
	if (!definition.bytes)
		return statement;

	/* Interned only with its parameter types, which an unnamed statement seldom gets. */
	statement->key.definition = atom_private(definition);
	if (statement->key.definition)
		return statement;
	free(statement);
	return NULL;
}

struct statement *statement_ref(struct statement *statement)
{
	if (statement)
		statement->references++;
	return statement;
}

void statement_unref(struct statement *statement)
{
	if (statement && --statement->references == 0) {
		statement_key_clear(&statement->key);
		free(statement);
	}
}

void statement_assign(struct statement **place, struct statement *statement)
{
	struct statement *old = *place;

	*place = statement_ref(statement);
	statement_unref(old);
}

struct span statement_text(const struct statement *statement)
{
	return span_of_text(atom_text(statement->key.definition));
}

struct span statement_parameters(const struct statement *statement)
{
	struct reader reader = reader_of(atom_span(statement->key.definition));

	read_string(&reader);
	return read_rest(&reader);
}

bool statement_set_apart(struct statement *statement)
{
	struct atom *definition = atom_private(atom_span(statement->key.definition));

	if (definition)
		atom_move(&statement->key.definition, definition);
	statement->is_apart |= definition != NULL;
	return definition != NULL;
}

static bool is_time_of_parse(const char *word, size_t length)
{
	static const char *const times[] = {"now", "today", "tomorrow", "yesterday"};

	for (size_t i = 0; i < ARRAY_LENGTH(times) && word[length] != '('; i++) {
		if (strlen(times[i]) == length && strncasecmp(word, times[i], length) == 0)
			return true;
	}
	return false;
}

/* A string such as 'today' is read once, so an older copy would give an earlier time. */
static bool may_freeze_time(const struct statement *statement)
{
	const char *word = strpbrk(atom_text(statement->key.definition), "'$");

	if (!word || !definition_depends_on_context(atom_span(statement->key.definition)))
		return false;
	while (*word) {
		size_t length = 0;

		while (isalpha((unsigned char)word[length]))
			length++;
		if (length > 0 && is_time_of_parse(word, length))
			return true;
		word += length > 0 ? length : 1;
	}
	return false;
}

bool statement_set_parameters(struct statement *statement, struct span parameter_description)
{
	struct buffer buffer = {0};

	write_string(&buffer, atom_text(statement->key.definition));
	write_bytes(&buffer, parameter_description);

	struct atom *definition = atom_intern_buffer(&buffer);

	if (definition)
		atom_move(&statement->key.definition, definition);
	return definition && (!may_freeze_time(statement) || statement_set_apart(statement));
}

struct atom *statement_result_of(struct span row_description)
{
	enum {
		SOURCE_SIZE = 4 + 2,
		TYPE_SIZE = 4 + 2 + 4,
		FORMAT_SIZE = 2
	};
	struct reader reader = reader_of(row_description);
	struct buffer result = {0};

	write_bytes(&result, read_bytes(&reader, 2));
	while (reader.left > 0 && !reader.failed) {
		write_string(&result, read_string(&reader));
		read_bytes(&reader, SOURCE_SIZE);
		write_bytes(&result, read_bytes(&reader, TYPE_SIZE));
		read_bytes(&reader, FORMAT_SIZE);
	}
	return atom_intern_buffer(&result);
}

struct atom *statement_context_of(struct span reported, struct span settings)
{
	struct buffer context = {0};

	for (size_t i = 0; i < CONTEXT_SETTINGS; i++) {
		const char *name = context_settings[i].name;
		const char *value = settings_get(reported, name);

		if (!value)
			value = settings_get(settings, name);
		if (value) {
			write_string(&context, name);
			write_string(&context, value);
		}
	}
	return atom_intern_buffer(&context);
}

bool definition_depends_on_context(struct span definition)
{
	for (size_t i = 0; i + 1 < definition.length && definition.bytes[i]; i++) {
		uint8_t byte = definition.bytes[i];
		uint8_t next = definition.bytes[i + 1];

		/* A dollar that starts no parameter may start a string. */
		if (byte == '\'' || byte >= 0x80 || (byte == '$' && (next < '0' || next > '9')))
			return true;
	}
	return false;
}

bool statement_depends_on_context(const struct statement *statement)
{
	return definition_depends_on_context(atom_span(statement->key.definition)) &&
	       context_decides_strings(statement_text(statement), statement->dialect);
}

void statement_key_assign(struct statement_key *place, const struct statement_key *key)
{
	atom_assign(&place->definition, key->definition);
	atom_assign(&place->result, key->result);
	atom_assign(&place->context, key->context);
}

void statement_key_clear(struct statement_key *key)
{
	statement_key_assign(key, &(struct statement_key){0});
}

void statement_cut_name(char cut[SQL_NAME_SIZE], const char *name)
{
	size_t length = strnlen(name, SQL_NAME_SIZE - 1);

	memcpy(cut, name, length);
	cut[length] = '\0';
}
