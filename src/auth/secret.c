/* secret.c - the three forms of a stored secret, told apart as PostgreSQL does. Threads: any. */
#include "pgsluice/auth/secret.h"

#include <stdlib.h>

#define MD5_PREFIX_LENGTH (sizeof(MD5_PREFIX) - 1)

static bool is_md5(const char *text)
{
	return strlen(text) == MD5_TEXT_SIZE - 1 &&
	       strncmp(text, MD5_PREFIX, MD5_PREFIX_LENGTH) == 0 &&
	       strspn(text + MD5_PREFIX_LENGTH, "0123456789abcdef") == MD5_HEX_LENGTH;
}

/* SCRAM-SHA-256$<iterations>:<salt>$<StoredKey>:<ServerKey> */
static bool parse_scram(const char *text, struct secret *secret)
{
	struct reader reader = reader_of(span_of_text(text));
	struct span mechanism = scram_read_until(&reader, '$');
	struct span iterations = scram_read_until(&reader, ':');
	struct span salt = scram_read_until(&reader, '$');
	struct span stored_key = scram_read_until(&reader, ':');

	return span_equals(mechanism, span_of_text(SCRAM_MECHANISM)) &&
	       scram_parse_salting(iterations, salt, &secret->salting) &&
	       base64_decode_digest(stored_key, &secret->keys.stored) &&
	       base64_decode_digest(read_rest(&reader), &secret->keys.server);
}

static enum secret_kind parse(const char *text, struct secret *secret)
{
	if (!text || !*text)
		return SECRET_NONE;
	if (is_md5(text))
		return SECRET_MD5;
	return parse_scram(text, secret) ? SECRET_SCRAM : SECRET_PLAIN;
}

enum secret_kind secret_kind_of(const char *text)
{
	struct secret scratch = {0};
	enum secret_kind kind = parse(text, &scratch);

	secret_clear(&scratch);
	return kind;
}

int secret_iterations_of(const char *text)
{
	struct secret scratch = {0};
	int iterations = parse(text, &scratch) == SECRET_SCRAM ? scratch.salting.iterations : 0;

	secret_clear(&scratch);
	return iterations;
}

bool secret_init(struct secret *secret, const char *user, const char *text)
{
	*secret = (struct secret){.user = strdup(user), .text = strdup(text ? text : "")};
	secret->kind = parse(text, secret);
	return secret->user && secret->text;
}

void secret_clear(struct secret *secret)
{
	free(secret->user);
	crypto_free_text(secret->text);
	explicit_bzero(secret, sizeof(*secret));
}

bool secret_md5_text(const char *text, struct span salt, char result[MD5_TEXT_SIZE],
                     struct error *err)
{
	memcpy(result, MD5_PREFIX, sizeof(MD5_PREFIX));
	return crypto_md5_hex(text, salt, result + MD5_PREFIX_LENGTH, err);
}

bool secret_md5_answer(const struct secret *secret, struct span salt, char answer[MD5_TEXT_SIZE],
                       struct error *err)
{
	char digits[MD5_HEX_LENGTH + 1];

	if (secret->kind == SECRET_MD5)
		return secret_md5_text(secret->text + MD5_PREFIX_LENGTH, salt, answer, err);

	bool ok = crypto_md5_hex(secret->text, span_of_text(secret->user), digits, err) &&
	          secret_md5_text(digits, salt, answer, err);

	explicit_bzero(digits, sizeof(digits));
	return ok;
}
