/* proxy_header.c - reads the header of the PROXY protocol. Threads: any. */
#include "pgsluice/wire/proxy_header.h"

#include <arpa/inet.h>

#include "pgsluice/base/decimal.h"
#include "pgsluice/wire/messages.h"

#define LONGEST_LINE 107

enum {
	COMMAND_LOCAL = 0x20,
	COMMAND_PROXY = 0x21,
	TCP_OVER_IPV4 = 0x11,
	TCP_OVER_IPV6 = 0x21,
};

static const struct span text_signature = {(const uint8_t *)"PROXY ", 6};
static const struct span binary_signature = {(const uint8_t *)"\r\n\r\n\0\r\nQUIT\n", 12};

static bool agrees(struct span input, struct span signature)
{
	return span_equals(span_first(input, signature.length),
	                   span_first(signature, input.length));
}

bool proxy_header_begins(struct span input)
{
	return agrees(input, text_signature) || agrees(input, binary_signature);
}

static void set_source(struct proxy_header *header, struct span address, uint16_t port)
{
	static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff};

	if (span_equals(span_first(address, sizeof(mapped)), (struct span){mapped, sizeof(mapped)}))
		address = span_after(address, sizeof(mapped));
	if (address.length == sizeof(struct in_addr)) {
		header->source.v4 =
			(struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
		memcpy(&header->source.v4.sin_addr, address.bytes, address.length);
	} else {
		header->source.v6 =
			(struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
		memcpy(&header->source.v6.sin6_addr, address.bytes, sizeof(struct in6_addr));
	}
}

static size_t address_size(bool is_v4)
{
	return is_v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

/* -1 if it is none. */
static int64_t port_in(const char *text)
{
	return decimal_read(span_of_text(text), UINT16_MAX);
}

static bool parse_line(char *line, struct proxy_header *header)
{
	const char *protocol = strsep(&line, " ");
	const char *source = strsep(&line, " ");
	const char *destination = strsep(&line, " ");
	const char *port = strsep(&line, " ");
	bool is_v4 = strcmp(protocol, "TCP4") == 0;
	int family = is_v4 ? AF_INET : AF_INET6;
	uint8_t bytes[sizeof(struct in6_addr)];

	if (strcmp(protocol, "UNKNOWN") == 0)
		return true;
	if (!line || (!is_v4 && strcmp(protocol, "TCP6") != 0) || port_in(port) < 0 ||
	    port_in(line) < 0 || inet_pton(family, destination, bytes) != 1 ||
	    inet_pton(family, source, bytes) != 1)
		return false;
	set_source(header, (struct span){bytes, address_size(is_v4)}, (uint16_t)port_in(port));
	return true;
}

static enum proxy_header_status read_text(struct span input, struct proxy_header *header)
{
	struct span start = span_first(input, LONGEST_LINE);
	const uint8_t *end = memmem(start.bytes, start.length, "\r\n", 2);
	char line[LONGEST_LINE] = {0};

	if (!end)
		return start.length < LONGEST_LINE ? PROXY_HEADER_INCOMPLETE : PROXY_HEADER_INVALID;

	size_t length = (size_t)(end - start.bytes);

	memcpy(line, start.bytes, length);
	header->length = length + 2;
	return strlen(line) == length && parse_line(line + text_signature.length, header)
	               ? PROXY_HEADER_VALID
	               : PROXY_HEADER_INVALID;
}

static enum proxy_header_status read_binary(struct span input, struct proxy_header *header)
{
	struct reader reader = reader_of(input);

	read_bytes(&reader, binary_signature.length);
	uint8_t command = read_u8(&reader);
	uint8_t protocol = read_u8(&reader);
	uint16_t length = read_u16(&reader);

	if (reader.failed)
		return PROXY_HEADER_INCOMPLETE;
	header->length = input.length - reader.left + length;
	if ((command != COMMAND_LOCAL && command != COMMAND_PROXY) ||
	    header->length > PROXY_HEADER_LONGEST)
		return PROXY_HEADER_INVALID;

	struct reader body = reader_of(read_bytes(&reader, length));

	if (reader.failed)
		return PROXY_HEADER_INCOMPLETE;
	if (command == COMMAND_LOCAL || (protocol != TCP_OVER_IPV4 && protocol != TCP_OVER_IPV6))
		return PROXY_HEADER_VALID;

	struct span source = read_bytes(&body, address_size(protocol == TCP_OVER_IPV4));

	read_bytes(&body, source.length);
	uint16_t port = read_u16(&body);

	read_u16(&body);
	if (body.failed)
		return PROXY_HEADER_INVALID;
	set_source(header, source, port);
	return PROXY_HEADER_VALID;
}

enum proxy_header_status proxy_header_read(struct span input, struct proxy_header *header,
                                           struct error *err)
{
	*header = (struct proxy_header){0};
	if (!proxy_header_begins(input)) {
		fail(err,
		     "a connection from proxy_protocol_networks must begin with a PROXY header");
		return PROXY_HEADER_INVALID;
	}

	enum proxy_header_status status = agrees(input, binary_signature)
	                                          ? read_binary(input, header)
	                                          : read_text(input, header);

	if (status == PROXY_HEADER_INVALID)
		fail(err, "the PROXY header is malformed or too long");
	return status;
}
