/*
 * buffer.h - a growing queue of bytes with a sticky error.
 *
 * A zeroed buffer is empty and owns no memory. After a failed allocation every
 * append does nothing: write all the pieces, then check `failed` once.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "pgsluice/base/macros.h"

struct buffer {
	uint8_t *memory;
	uint32_t start; /* the content is memory[start..end) */
	uint32_t end;
	uint32_t capacity;
	bool failed;
};

/* Borrowed bytes. */
struct span {
	const uint8_t *bytes;
	size_t length;
};

static inline size_t buffer_length(const struct buffer *buffer)
{
	return buffer->end - buffer->start;
}

/* Valid until the next append. */
static inline uint8_t *buffer_bytes(const struct buffer *buffer)
{
	return buffer->memory ? buffer->memory + buffer->start : NULL;
}

static inline struct span buffer_span(const struct buffer *buffer)
{
	return (struct span){buffer_bytes(buffer), buffer->memory ? buffer_length(buffer) : 0};
}

static inline struct span span_of_text(const char *text)
{
	return (struct span){(const uint8_t *)text, strlen(text)};
}

static inline bool span_equals(struct span a, struct span b)
{
	return a.length == b.length && (a.length == 0 || memcmp(a.bytes, b.bytes, a.length) == 0);
}

/* The rare half of buffer_reserve(), kept apart so that the common one is inlined. */
__attribute__((noinline)) uint8_t *buffer_grow(struct buffer *buffer, size_t length);

/* Room for `length` more bytes, or NULL. They count once buffer_commit() is called. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t length)
{
	if (buffer->memory && !buffer->failed && length <= buffer->capacity - buffer->end)
		return buffer->memory + buffer->end;
	return buffer_grow(buffer, length);
}

void buffer_commit(struct buffer *buffer, size_t length);

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t length)
{
	uint8_t *room = length > 0 ? buffer_reserve(buffer, length) : NULL;

	if (room) {
		memcpy(room, bytes, length);
		buffer->end += (uint32_t)length;
	}
}

/* These two add no terminator. */
void buffer_append_text(struct buffer *buffer, const char *text);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);

/* The content as a C string, valid until the next append. NULL if the buffer has failed. */
const char *buffer_text(struct buffer *buffer);

/* Drops bytes from the front. A buffer that becomes empty gives its memory back. */
void buffer_consume(struct buffer *buffer, size_t length);

/* Leaves the buffer zeroed and ready for use. */
void buffer_free(struct buffer *buffer);
