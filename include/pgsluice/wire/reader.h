/*
 * reader.h - the one way to read a peer's bytes.
 *
 * After an overrun every read gives zero or "". Read all the fields, check
 * once, then act.
 */
#pragma once

#include "pgsluice/base/buffer.h"

struct reader {
	const uint8_t *next;
	size_t left;
	bool failed;
};

static inline struct reader reader_of(struct span bytes)
{
	return (struct reader){.next = bytes.bytes, .left = bytes.length};
}

static inline struct span read_bytes(struct reader *reader, size_t length)
{
	struct span bytes = {reader->next, length};

	if (reader->failed || length > reader->left) {
		reader->failed = true;
		return span_of_text("");
	}
	if (length > 0) {
		reader->next += length;
		reader->left -= length;
	}
	return bytes;
}

static inline struct span read_rest(struct reader *reader)
{
	return read_bytes(reader, reader->left);
}

static inline uint8_t read_u8(struct reader *reader)
{
	struct span field = read_bytes(reader, 1);

	return field.length ? field.bytes[0] : 0;
}

static inline uint16_t read_u16(struct reader *reader)
{
	struct span field = read_bytes(reader, 2);

	return field.length ? (uint16_t)(field.bytes[0] << 8 | field.bytes[1]) : 0;
}

static inline uint32_t read_u32(struct reader *reader)
{
	struct span field = read_bytes(reader, 4);

	if (!field.length)
		return 0;
	return (uint32_t)field.bytes[0] << 24 | (uint32_t)field.bytes[1] << 16 |
	       (uint32_t)field.bytes[2] << 8 | field.bytes[3];
}

static inline uint64_t read_u64(struct reader *reader)
{
	uint64_t high = read_u32(reader);

	return high << 32 | read_u32(reader);
}

/* A NUL-terminated string, which stays in the reader's bytes. */
static inline const char *read_string(struct reader *reader)
{
	const uint8_t *end = reader->left ? memchr(reader->next, '\0', reader->left) : NULL;

	if (!end) {
		reader->failed = true;
		return "";
	}
	return (const char *)read_bytes(reader, (size_t)(end - reader->next) + 1).bytes;
}

/* A value of DataRow or Bind. Its bytes are NULL for SQL's NULL. */
static inline struct span read_value(struct reader *reader)
{
	uint32_t length = read_u32(reader);

	return length == UINT32_MAX ? (struct span){NULL, 0} : read_bytes(reader, length);
}

static inline bool reader_done(const struct reader *reader)
{
	return !reader->failed && reader->left == 0;
}
