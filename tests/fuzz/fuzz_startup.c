/* A client's first bytes, as a PROXY header and as start-up packets. */
#include <stdlib.h>

#include "fuzz.h"
#include "pgsluice/wire/proxy_header.h"
#include "pgsluice/wire/startup.h"

/* However the bytes arrive, the outcome is the same. Returns what follows the header. */
static struct span check_proxy_header(struct span input, size_t cut)
{
	struct span part = copy_exactly(span_first(input, cut));
	struct proxy_header whole;
	struct proxy_header early;
	struct error err;
	enum proxy_header_status sooner = proxy_header_read(part, &early, &err);
	enum proxy_header_status status = proxy_header_read(input, &whole, unexplained(&err));

	free((void *)part.bytes);
	CHECK(sooner == status || sooner == PROXY_HEADER_INCOMPLETE);
	CHECK(status != PROXY_HEADER_INCOMPLETE || input.length < PROXY_HEADER_LONGEST + 16);
	if (status == PROXY_HEADER_INVALID)
		check_explained(&err);
	if (status != PROXY_HEADER_VALID)
		return input;

	sa_family_t family = whole.source.family;

	CHECK(proxy_header_begins(input) && whole.length > 0 && whole.length <= input.length);
	CHECK((sooner == PROXY_HEADER_VALID) == (part.length >= whole.length));
	CHECK(family == AF_UNSPEC || family == AF_INET ||
	      (family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(&whole.source.v6.sin6_addr)));
	return span_after(input, whole.length);
}

static void check_session(const struct startup *startup, struct span reply)
{
	static const char *const fields[] = {"user", "database", "options", "replication"};
	struct reader settings = reader_of(buffer_span(&startup->settings));
	struct reader replies = reader_of(reply);
	struct span body;
	uint8_t type;

	CHECK(*startup->user && memchr(startup->user, '\0', sizeof(startup->user)));
	CHECK(*startup->database && memchr(startup->database, '\0', sizeof(startup->database)));
	CHECK(startup->minor_version == 0 || startup->minor_version == 2);
	while (settings.left > 0) {
		const char *name = read_string(&settings);

		read_string(&settings);
		CHECK(!settings.failed && *name && !strpbrk(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"));

		/* These are passed on in a server's start-up packet, and would take it over. */
		for (size_t i = 0; startup->replication && i < ARRAY_LENGTH(fields); i++)
			CHECK(strcmp(name, fields[i]) != 0);
	}
	if (take_message(&replies, &type, &body))
		CHECK(type == 'v');
	CHECK(reader_done(&replies));
}

static enum startup_kind kind_of_part(struct startup_history history, struct span input)
{
	struct span part = copy_exactly(input);
	struct startup startup;
	struct buffer out = {0};
	struct error err;
	enum startup_kind kind = startup_read(&history, part, &startup, &out, &err);

	if (kind == STARTUP_INCOMPLETE)
		CHECK(startup.length > part.length && startup.length <= STARTUP_LONGEST_PACKET &&
		      buffer_length(&out) == 0);
	buffer_free(&startup.settings);
	buffer_free(&out);
	free((void *)part.bytes);
	return kind;
}

/* Returns its length if another packet may follow, or else 0. */
static size_t check_packet(struct startup_history *history, struct span input, size_t cut)
{
	struct startup_history before = *history;
	struct startup startup;
	struct buffer out = {0};
	struct error err;
	enum startup_kind kind = startup_read(history, input, &startup, &out, unexplained(&err));
	enum startup_kind sooner = kind_of_part(before, span_first(input, cut));
	bool is_request = kind == STARTUP_SSL_REQUEST || kind == STARTUP_GSS_REQUEST;

	/* Bytes behind a request for encryption make it a refusal. */
	CHECK(sooner == kind || sooner == STARTUP_INCOMPLETE ||
	      (kind == STARTUP_REFUSED &&
	       (sooner == STARTUP_SSL_REQUEST || sooner == STARTUP_GSS_REQUEST)));
	if (kind == STARTUP_REFUSED)
		check_explained(&err);
	if (kind >= STARTUP_SSL_REQUEST)
		CHECK(startup.length >= 8 && startup.length <= input.length);
	if (kind == STARTUP_CANCEL)
		CHECK(startup.cancel_key.length <= STARTUP_LONGEST_CANCEL_KEY &&
		      startup.cancel_key.bytes + startup.cancel_key.length ==
		              input.bytes + startup.length);
	if (kind == STARTUP_SESSION)
		check_session(&startup, buffer_span(&out));
	else
		CHECK(!startup.settings.memory);
	CHECK(kind != STARTUP_SSL_REQUEST || !before.ssl_settled);
	CHECK(kind != STARTUP_GSS_REQUEST || !before.gss_settled);
	buffer_free(&startup.settings);
	buffer_free(&out);
	return is_request ? startup.length : 0;
}

void fuzz(struct reader *input)
{
	uint8_t cut = read_u8(input);
	struct startup_history history = {.ssl_settled = cut & 1, .gss_settled = cut & 2};
	struct span bytes = check_proxy_header(read_rest(input), cut);

	for (size_t used; (used = check_packet(&history, bytes, cut)) > 0;)
		bytes = span_after(bytes, used);
}
