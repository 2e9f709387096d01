/* messages.c - whole protocol messages. Threads: any. */
#include "pgsluice/wire/messages.h"

static void write_field(struct buffer *out, uint8_t code, const char *text)
{
	if (text) {
		write_u8(out, code);
		write_string(out, text);
	}
}

void write_report(struct buffer *out, const struct report *report)
{
	bool is_error =
		strcmp(report->severity, "ERROR") == 0 || strcmp(report->severity, "FATAL") == 0;
	size_t mark = write_begin(out, is_error ? 'E' : 'N');

	write_field(out, 'S', report->severity);
	write_field(out, 'V', report->severity);
	write_field(out, 'C', report->sqlstate);
	write_field(out, 'M', report->message);
	write_field(out, 'D', report->detail);
	write_field(out, 'H', report->hint);
	write_field(out, 'R', report->routine);
	write_u8(out, 0);
	write_end(out, mark);
}

void write_error(struct buffer *out, const char *severity, const struct error *err)
{
	struct report report = {
		.severity = severity, .sqlstate = err->sqlstate, .message = err->text};

	write_report(out, &report);
}

void write_ready(struct buffer *out, uint8_t status)
{
	const uint8_t message[] = {'Z', 0, 0, 0, 5, status};

	buffer_append(out, message, sizeof(message));
}

void write_parameter_status(struct buffer *out, const char *name, const char *value)
{
	size_t mark = write_begin(out, 'S');

	write_string(out, name);
	write_string(out, value);
	write_end(out, mark);
}

static void write_text_message(struct buffer *out, uint8_t type, const char *text)
{
	write_message(out, type, (struct span){(const uint8_t *)text, strlen(text) + 1});
}

void write_command_complete(struct buffer *out, const char *tag)
{
	write_text_message(out, 'C', tag);
}

void write_query(struct buffer *out, const char *sql)
{
	write_text_message(out, 'Q', sql);
}

void write_parse(struct buffer *out, const char *name, struct span definition)
{
	size_t mark = write_begin(out, 'P');

	write_string(out, name);
	write_bytes(out, definition);
	write_end(out, mark);
}

void write_parse_text(struct buffer *out, const char *name, const char *sql)
{
	size_t mark = write_begin(out, 'P');

	write_string(out, name);
	write_string(out, sql);
	write_u16(out, 0);
	write_end(out, mark);
}

void write_target(struct buffer *out, uint8_t type, uint8_t kind, const char *name)
{
	size_t mark = write_begin(out, type);

	write_u8(out, kind);
	write_string(out, name);
	write_end(out, mark);
}

const char *report_field(struct span body, uint8_t code)
{
	struct reader reader = reader_of(body);

	for (uint8_t field = read_u8(&reader); field != 0; field = read_u8(&reader)) {
		const char *text = read_string(&reader);

		if (field == code)
			return text;
	}
	return "";
}

bool report_is_fatal(struct span body)
{
	const char *severity = report_field(body, 'V');

	/* 'S' is translated, but it is all that another pooler sends. */
	if (!*severity)
		severity = report_field(body, 'S');
	return strcmp(severity, "FATAL") == 0 || strcmp(severity, "PANIC") == 0;
}

bool fail_as_reported(struct error *err, struct span body)
{
	const char *sqlstate = report_field(body, 'C');

	return fail_as(err, strlen(sqlstate) == 5 ? sqlstate : SQLSTATE_PROTOCOL_VIOLATION, "%s",
	               report_field(body, 'M'));
}
