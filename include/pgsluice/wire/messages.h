/* messages.h - whole protocol messages that more than one module writes or reads. */
#pragma once

#include "pgsluice/base/error.h"
#include "pgsluice/wire/reader.h"
#include "pgsluice/wire/writer.h"

#define MESSAGE_HEADER_SIZE 5

/* The header of a typed message. */
struct frame {
	uint8_t type;
	uint32_t body_length;
};

enum frame_status {
	FRAME_INCOMPLETE,
	FRAME_VALID,
	FRAME_INVALID,
};

static inline enum frame_status read_frame(struct span bytes, struct frame *frame)
{
	struct reader reader = reader_of(bytes);

	frame->type = read_u8(&reader);
	frame->body_length = read_u32(&reader) - 4;
	if (reader.failed)
		return FRAME_INCOMPLETE;
	return frame->body_length <= INT32_MAX - 4 ? FRAME_VALID : FRAME_INVALID;
}

static inline struct span span_after(struct span bytes, size_t count)
{
	return (struct span){bytes.bytes + count, bytes.length - count};
}

static inline struct span span_first(struct span bytes, size_t most)
{
	return (struct span){bytes.bytes, bytes.length < most ? bytes.length : most};
}

/* Towards clients. */

struct report {
	const char *severity; /* "FATAL", "ERROR", "WARNING" or "NOTICE" */
	const char *sqlstate;
	const char *message;
	const char *detail; /* these three may be NULL */
	const char *hint;
	const char *routine;
};

/* An ErrorResponse or a NoticeResponse, as the severity demands. */
void write_report(struct buffer *out, const struct report *report);
void write_error(struct buffer *out, const char *severity, const struct error *err);

void write_ready(struct buffer *out, uint8_t status);
void write_parameter_status(struct buffer *out, const char *name, const char *value);
void write_command_complete(struct buffer *out, const char *tag);

/* Towards servers. */

void write_query(struct buffer *out, const char *sql);

/* `definition` is the rest of the body: the text, its NUL and the parameter types. */
void write_parse(struct buffer *out, const char *name, struct span definition);

/* Parse with no declared parameter types. */
void write_parse_text(struct buffer *out, const char *name, const char *sql);

/* Describe ('D') or Close ('C') of a statement ('S') or portal ('P'). */
void write_target(struct buffer *out, uint8_t type, uint8_t kind, const char *name);

/* From servers. */

/* A field of an ErrorResponse or NoticeResponse, or "". */
const char *report_field(struct span body, uint8_t code);

/* Whether the server closes the connection after this ErrorResponse. */
bool report_is_fatal(struct span body);

/* Keeps its SQLSTATE and message. Returns false. */
bool fail_as_reported(struct error *err, struct span body);
