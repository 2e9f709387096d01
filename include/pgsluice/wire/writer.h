/*
 * writer.h - appends protocol fields and frames to a buffer.
 *
 * Failure is the buffer's sticky error.
 */
#pragma once

#include "pgsluice/base/buffer.h"

void write_u8(struct buffer *out, uint8_t value);
void write_u16(struct buffer *out, uint16_t value);
void write_u32(struct buffer *out, uint32_t value);
void write_u64(struct buffer *out, uint64_t value);
void write_bytes(struct buffer *out, struct span bytes);

/* With its NUL. */
void write_string(struct buffer *out, const char *text);

/* A value of DataRow or Bind. NULL bytes make SQL's NULL. */
void write_value(struct buffer *out, struct span value);

/*
 * Starts a message and returns the mark that write_end() needs to fill in its
 * length. Type 0 makes a start-up packet, which has no type byte.
 */
size_t write_begin(struct buffer *out, uint8_t type);
void write_end(struct buffer *out, size_t mark);

/* The type and length of a message whose body follows. */
void write_header(struct buffer *out, uint8_t type, size_t body_length);

void write_message(struct buffer *out, uint8_t type, struct span body);
