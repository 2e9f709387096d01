/* buffer.c - a growing queue of bytes. Threads: one at a time for each buffer. */
#include "pgsluice/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Small enough for malloc's per-thread cache, large enough for most requests and replies. */
#define SMALLEST_CAPACITY 512
#define LARGEST_CAPACITY ((size_t)1 << 31)

static bool make_room(struct buffer *buffer, size_t more)
{
	size_t length = buffer_length(buffer);

	if (more > LARGEST_CAPACITY - length)
		return false;

	/* Sliding alone, only when it frees as much as it moves, keeps appends linear. */
	bool must_grow =
		!buffer->memory || buffer->start < length || length + more > buffer->capacity;

	if (buffer->memory && buffer->start > 0)
		memmove(buffer->memory, buffer->memory + buffer->start, length);
	buffer->start = 0;
	buffer->end = (uint32_t)length;
	if (!must_grow)
		return true;

	size_t capacity = length + (more > length ? more : length);

	if (capacity < SMALLEST_CAPACITY)
		capacity = SMALLEST_CAPACITY;
	if (capacity > LARGEST_CAPACITY)
		capacity = LARGEST_CAPACITY;

	/* realloc() remaps a large block, where a copy would hold its bytes twice. */
	uint8_t *memory = realloc(buffer->memory, capacity);

	if (!memory)
		return false;
	buffer->memory = memory;
	buffer->capacity = (uint32_t)capacity;
	return true;
}

uint8_t *buffer_grow(struct buffer *buffer, size_t length)
{
	buffer->failed = buffer->failed || !make_room(buffer, length);
	return buffer->failed ? NULL : buffer->memory + buffer->end;
}

void buffer_commit(struct buffer *buffer, size_t length)
{
	INVARIANT(length <= buffer->capacity - buffer->end);
	buffer->end += (uint32_t)length;
}

void buffer_append_text(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	int length = vasprintf(&text, format, args);
	va_end(args);

	if (length < 0) {
		buffer->failed = true;
		return;
	}
	buffer_append(buffer, text, (size_t)length);
	free(text);
}

const char *buffer_text(struct buffer *buffer)
{
	uint8_t *terminator = buffer_reserve(buffer, 1);

	if (!terminator)
		return NULL;
	*terminator = '\0';
	return (const char *)buffer_bytes(buffer);
}

void buffer_consume(struct buffer *buffer, size_t length)
{
	INVARIANT(length <= buffer_length(buffer));
	buffer->start += (uint32_t)length;
	if (buffer->start == buffer->end && !buffer->failed)
		buffer_free(buffer);
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->memory);
	*buffer = (struct buffer){0};
}
