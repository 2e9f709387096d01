/* print.c - writes results as tables or JSON, and failures. Threads: the first. */
#include "pgsluice/cli/print.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "pgsluice/base/terminal.h"

#define HEADING (-1)

enum type_oid {
	OID_INT8 = 20,
	OID_INT4 = 23,
	OID_NUMERIC = 1700,
};

/* Past a control character, or else one byte on. */
static const char *step(const char *text)
{
	return text + MAX(control_length(text), 1);
}

void print_on_one_line(FILE *out, const char *text)
{
	bool owes_space = false;

	for (; *text; text = step(text)) {
		bool is_blank = *text == ' ' || control_length(text) > 0;

		if (!is_blank)
			fprintf(out, "%s%c", owes_space ? " " : "", *text);
		owes_space = is_blank;
	}
}

void print_paragraph(const char *text, int indent, int width)
{
	int column = indent;

	while (*text) {
		int length = 0;

		while (text[length] && text[length] != ' ' && control_length(text + length) == 0)
			length++;
		if (length > 0 && column > indent && column + 1 + length > width)
			column = printf("\n%*s", indent, "") - 1;
		if (length > 0)
			column += printf("%s%.*s", column > indent ? " " : "", length, text);
		text = length > 0 ? text + length : step(text);
	}
	putchar('\n');
}

enum status print_failure(enum status status, const char *reason)
{
	fflush(stdout);
	fputs("pgsluice: ", stderr);
	print_on_one_line(stderr, reason);
	fputc('\n', stderr);
	return status;
}

static bool is_number(const PGresult *result, int column)
{
	Oid type = PQftype(result, column);

	return type == OID_INT4 || type == OID_INT8 || type == OID_NUMERIC;
}

/* Text */

static const char *cell(const PGresult *result, int row, int column)
{
	return row == HEADING ? PQfname(result, column) : PQgetvalue(result, row, column);
}

/* In characters: the console speaks UTF-8. */
static int width_of(const char *text)
{
	int width = 0;

	for (; *text; text++)
		width += ((unsigned char)*text & 0xC0) != 0x80;
	return width;
}

static void print_row(const PGresult *result, int row, const int *widths)
{
	int gap = 0;

	for (int column = 0; column < PQnfields(result); column++) {
		const char *text = cell(result, row, column);
		int padding = widths[column] - width_of(text);
		int before = is_number(result, column) ? padding : 0;

		gap += before;
		for (; *text; text = step(text), gap = 0)
			printf("%*s%c", gap, "", control_length(text) > 0 ? '?' : *text);
		gap += padding - before + 2;
	}
	putchar('\n');
}

bool print_as_text(PGresult *result)
{
	if (PQnfields(result) == 0) {
		puts(PQcmdStatus(result));
		return true;
	}

	int *widths = calloc((size_t)PQnfields(result), sizeof(*widths));

	if (!widths)
		return false;
	for (int row = HEADING; row < PQntuples(result); row++) {
		for (int column = 0; column < PQnfields(result); column++)
			widths[column] = MAX(widths[column], width_of(cell(result, row, column)));
	}
	for (int row = HEADING; row < PQntuples(result); row++)
		print_row(result, row, widths);
	free(widths);
	return true;
}

/* JSON */

static json_t *json_of_cell(const PGresult *result, int row, int column)
{
	const char *text = PQgetvalue(result, row, column);

	if (PQgetisnull(result, row, column))
		return json_null();

	json_t *number = is_number(result, column) ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;

	return number ? number : json_string(text);
}

json_t *json_of_rows(const PGresult *result)
{
	json_t *rows = json_array();
	bool ok = true;

	for (int row = 0; ok && row < PQntuples(result); row++) {
		json_t *object = json_object();

		ok = json_array_append_new(rows, object) == 0;
		for (int column = 0; ok && column < PQnfields(result); column++)
			ok = json_object_set_new(object, PQfname(result, column),
			                         json_of_cell(result, row, column)) == 0;
	}
	if (ok)
		return rows;
	json_decref(rows);
	return NULL;
}

bool print_json(json_t *value)
{
	if (!value)
		return false;
	/* main() notices a failure to write. Only as ASCII is every control character escaped. */
	json_dumpf(value, stdout, JSON_ENSURE_ASCII);
	putchar('\n');
	json_decref(value);
	return true;
}

bool print_as_json(PGresult *result)
{
	return print_json(PQnfields(result) > 0
	                          ? json_of_rows(result)
	                          : json_pack("{s:s}", "status", PQcmdStatus(result)));
}
