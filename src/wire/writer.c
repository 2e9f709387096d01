/* writer.c - appends protocol fields and frames to a buffer. No sockets. */
#include "pgsluice/wire/writer.h"

#include <arpa/inet.h>

void write_u8(struct buffer *out, uint8_t value)
{
	buffer_append(out, &value, sizeof(value));
}

void write_u16(struct buffer *out, uint16_t value)
{
	uint16_t field = htons(value);

	buffer_append(out, &field, sizeof(field));
}

void write_u32(struct buffer *out, uint32_t value)
{
	uint32_t field = htonl(value);

	buffer_append(out, &field, sizeof(field));
}

void write_u64(struct buffer *out, uint64_t value)
{
	write_u32(out, (uint32_t)(value >> 32));
	write_u32(out, (uint32_t)value);
}

void write_bytes(struct buffer *out, struct span bytes)
{
	buffer_append(out, bytes.bytes, bytes.length);
}

void write_string(struct buffer *out, const char *text)
{
	buffer_append(out, text, strlen(text) + 1);
}

void write_value(struct buffer *out, struct span value)
{
	write_u32(out, value.bytes ? (uint32_t)value.length : UINT32_MAX);
	write_bytes(out, value);
}

size_t write_begin(struct buffer *out, uint8_t type)
{
	if (type)
		write_u8(out, type);

	size_t mark = buffer_length(out);

	write_u32(out, 0);
	return mark;
}

void write_end(struct buffer *out, size_t mark)
{
	uint32_t field = htonl((uint32_t)(buffer_length(out) - mark));

	if (!out->failed)
		memcpy(buffer_bytes(out) + mark, &field, sizeof(field));
}

void write_header(struct buffer *out, uint8_t type, size_t body_length)
{
	write_u8(out, type);
	write_u32(out, (uint32_t)(body_length + sizeof(uint32_t)));
}

void write_message(struct buffer *out, uint8_t type, struct span body)
{
	write_header(out, type, body.length);
	write_bytes(out, body);
}
