/*
 * scram.h - the arithmetic and grammar of SCRAM-SHA-256 (RFC 5802, RFC 7677)
 * that both sides use. Threads: any.
 */
#pragma once

#include "pgsluice/auth/crypto.h"
#include "pgsluice/wire/reader.h"

#define SCRAM_MECHANISM "SCRAM-SHA-256"
#define SCRAM_BOUND_MECHANISM "SCRAM-SHA-256-PLUS"
#define SCRAM_LONGEST_BINDING 64
#define SCRAM_LONGEST_MESSAGE 1024
#define SCRAM_LONGEST_SALT 256

/* With a password, these decide the keys. */
struct scram_salting {
	int iterations;
	size_t salt_length;
	uint8_t salt[SCRAM_LONGEST_SALT];
};

struct scram_keys {
	struct digest client; /* logs in; not part of a stored secret */
	struct digest stored;
	struct digest server;
};

/* What has been said so far, which becomes the AuthMessage that both sides sign. */
struct scram_transcript {
	struct buffer text;
	size_t nonce_at;
	size_t nonce_length;
};

/* What a client says of channel binding. */
enum scram_flag {
	SCRAM_UNBOUND,
	SCRAM_NOT_OFFERED, /* it could bind, but saw no offer */
	SCRAM_BOUND,
};

/* What ties an exchange to one TLS connection. */
struct scram_channel {
	enum scram_flag flag;
	size_t length; /* 0 if there is nothing to bind to */
	uint8_t binding[SCRAM_LONGEST_BINDING];
};

void scram_channel_set(struct scram_channel *channel, struct span binding);

/* The gs2 header, with no authorization identity. */
const char *scram_header(enum scram_flag flag);

/* Appends the value of the attribute "c". */
void scram_append_channel(struct buffer *out, const struct scram_channel *channel);

static inline struct span scram_salt(const struct scram_salting *salting)
{
	return (struct span){salting->salt, salting->salt_length};
}

/* From a decimal count and a base64 salt. */
bool scram_parse_salting(struct span iterations, struct span salt, struct scram_salting *salting);

/* Runs SASLprep and PBKDF2: never on an event loop. */
bool scram_derive(const char *password, const struct scram_salting *salting,
                  struct scram_keys *keys, struct error *err);

/* XORs *value with ClientSignature, which turns ClientKey into the proof, and back. */
bool scram_mask(const struct scram_transcript *transcript, const struct scram_keys *keys,
                struct digest *value, struct error *err);

bool scram_server_signature(const struct scram_transcript *transcript,
                            const struct scram_keys *keys, struct digest *signature,
                            struct error *err);

/* Appends "r=", the peer's part of the nonce and a fresh part of our own. */
bool scram_append_nonce(struct scram_transcript *transcript, struct span peer_part,
                        struct error *err);

/* The whole of what scram_append_nonce() made, once it has succeeded. */
struct span scram_nonce(const struct scram_transcript *transcript);

bool scram_nonce_is_valid(struct span nonce);

/* Reads up to the separator, which is dropped, or else to the end. */
struct span scram_read_until(struct reader *reader, char separator);

/* Reads "name=value" and any comma after it. Another name fails the reader. */
struct span scram_read_attribute(struct reader *reader, char name);

bool scram_next_is(const struct reader *reader, char name);
