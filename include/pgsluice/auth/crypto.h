/*
 * crypto.h - OpenSSL as logins use it.
 *
 * Algorithms are fetched once and each thread reuses its contexts, which costs
 * a fraction of OpenSSL's one-shot calls. Threads: any, after crypto_init().
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"

#define MD5_HEX_LENGTH 32
#define BASE64_LENGTH(bytes) (((bytes) + 2) / 3 * 4)

/* A SHA-256 result. */
struct digest {
	uint8_t bytes[32];
};

static inline struct span digest_span(const struct digest *digest)
{
	return (struct span){digest->bytes, sizeof(digest->bytes)};
}

/* In constant time. */
bool digest_equals(const struct digest *a, const struct digest *b);

bool crypto_init(struct error *err);

/* Of the parts, one after the other. */
bool crypto_sha256_parts(const struct span *parts, size_t count, struct digest *result,
                         struct error *err);
bool crypto_sha256(struct span bytes, struct digest *result, struct error *err);

bool crypto_hmac(const struct digest *key, struct span message, struct digest *result,
                 struct error *err);

/* Takes milliseconds. */
bool crypto_pbkdf2(const char *password, struct span salt, int iterations, struct digest *result,
                   struct error *err);

/* Of `text` and then `salt`, in lower case. */
bool crypto_md5_hex(const char *text, struct span salt, char hex[MD5_HEX_LENGTH + 1],
                    struct error *err);

/* At most 2 KB. After a fork, only one of the two processes may call it. */
bool crypto_random(void *bytes, size_t length, struct error *err);

/* Wipes memory that held a secret, then frees it. These accept NULL. */
void crypto_free(void *memory, size_t size);
void crypto_free_text(char *text);

void base64_append(struct buffer *out, struct span bytes);

/* Returns the decoded length: 0 if the text is empty, malformed or too long for `capacity`. */
size_t base64_decode(struct span text, uint8_t *bytes, size_t capacity);

bool base64_decode_digest(struct span text, struct digest *digest);
