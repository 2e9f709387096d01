/* crypto.c - OpenSSL as logins use it. Threads: any; each has its own contexts. */
#include "pgsluice/auth/crypto.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <pthread.h>
#include <stdlib.h>

#include "pgsluice/net/openssl_failure.h"

#define RANDOM_STOCK 2048

struct contexts {
	EVP_MD_CTX *hash;
	EVP_MAC_CTX *hmac;
};

/* Fixed by crypto_init(). */
static EVP_MD *sha256;
static EVP_MD *md5; /* NULL where policy forbids it, which only md5 logins need mind */
static EVP_MAC *hmac;
static pthread_key_t contexts_key;

static bool fail_openssl(struct error *err, const char *what)
{
	struct openssl_failure failure = openssl_take_failure();

	if (failure.is_shortage)
		return fail_out_of_memory(err);
	return fail(err, "OpenSSL could not provide %s: %s", what, failure.reason);
}

static void free_contexts(void *pointer)
{
	struct contexts *contexts = pointer;

	EVP_MD_CTX_free(contexts->hash);
	EVP_MAC_CTX_free(contexts->hmac);
	free(contexts);
}

static struct contexts *thread_contexts(void)
{
	struct contexts *contexts = pthread_getspecific(contexts_key);

	if (contexts)
		return contexts;
	contexts = malloc(sizeof(*contexts));
	if (!contexts)
		return NULL;

	char name[] = OSSL_DIGEST_NAME_SHA2_256;
	OSSL_PARAM parameters[] = {
		OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, name, 0),
		OSSL_PARAM_construct_end(),
	};

	contexts->hash = EVP_MD_CTX_new();
	contexts->hmac = EVP_MAC_CTX_new(hmac);
	if (contexts->hash && contexts->hmac &&
	    EVP_MAC_CTX_set_params(contexts->hmac, parameters) &&
	    pthread_setspecific(contexts_key, contexts) == 0)
		return contexts;
	free_contexts(contexts);
	return NULL;
}

bool crypto_init(struct error *err)
{
	INVARIANT(!sha256);
	md5 = EVP_MD_fetch(NULL, OSSL_DIGEST_NAME_MD5, NULL);
	openssl_begin();
	sha256 = EVP_MD_fetch(NULL, OSSL_DIGEST_NAME_SHA2_256, NULL);
	hmac = EVP_MAC_fetch(NULL, OSSL_MAC_NAME_HMAC, NULL);
	if (!sha256 || !hmac)
		return fail_openssl(err, "HMAC-SHA-256");
	return pthread_key_create(&contexts_key, free_contexts) == 0 || fail_out_of_memory(err);
}

bool digest_equals(const struct digest *a, const struct digest *b)
{
	return CRYPTO_memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

static bool hash(const EVP_MD *algorithm, const struct span *parts, size_t count, uint8_t *result)
{
	struct contexts *contexts = thread_contexts();

	if (!algorithm || !contexts || !EVP_DigestInit_ex2(contexts->hash, algorithm, NULL))
		return false;
	for (size_t i = 0; i < count; i++) {
		if (!EVP_DigestUpdate(contexts->hash, parts[i].bytes, parts[i].length))
			return false;
	}
	return EVP_DigestFinal_ex(contexts->hash, result, NULL);
}

bool crypto_sha256_parts(const struct span *parts, size_t count, struct digest *result,
                         struct error *err)
{
	return hash(sha256, parts, count, result->bytes) || fail_openssl(err, "SHA-256");
}

bool crypto_sha256(struct span bytes, struct digest *result, struct error *err)
{
	return crypto_sha256_parts(&bytes, 1, result, err);
}

bool crypto_hmac(const struct digest *key, struct span message, struct digest *result,
                 struct error *err)
{
	struct contexts *contexts = thread_contexts();

	if (contexts && EVP_MAC_init(contexts->hmac, key->bytes, sizeof(key->bytes), NULL) &&
	    EVP_MAC_update(contexts->hmac, message.bytes, message.length) &&
	    EVP_MAC_final(contexts->hmac, result->bytes, NULL, sizeof(result->bytes)))
		return true;
	return fail_openssl(err, "HMAC-SHA-256");
}

bool crypto_pbkdf2(const char *password, struct span salt, int iterations, struct digest *result,
                   struct error *err)
{
	return PKCS5_PBKDF2_HMAC(password, -1, salt.bytes, (int)salt.length, iterations, sha256,
	                         sizeof(result->bytes), result->bytes) ||
	       fail_openssl(err, "PBKDF2");
}

bool crypto_md5_hex(const char *text, struct span salt, char hex[MD5_HEX_LENGTH + 1],
                    struct error *err)
{
	static const char digits[] = "0123456789abcdef";
	struct span parts[] = {span_of_text(text), salt};
	uint8_t sum[MD5_HEX_LENGTH / 2];

	if (!hash(md5, parts, ARRAY_LENGTH(parts), sum))
		return fail_openssl(err, "md5");
	for (size_t i = 0; i < sizeof(sum); i++) {
		hex[2 * i] = digits[sum[i] >> 4];
		hex[2 * i + 1] = digits[sum[i] & 0xf];
	}
	hex[MD5_HEX_LENGTH] = '\0';
	return true;
}

bool crypto_random(void *bytes, size_t length, struct error *err)
{
	/* A call costs OpenSSL a system call and a change of key, however little is asked for. */
	static _Thread_local uint8_t stock[RANDOM_STOCK];
	static _Thread_local size_t left;

	INVARIANT(length <= sizeof(stock));
	if (left < length) {
		if (RAND_bytes(stock, sizeof(stock)) != 1)
			return fail_openssl(err, "random bytes");
		left = sizeof(stock);
	}
	left -= length;
	memcpy(bytes, stock + left, length);
	explicit_bzero(stock + left, length);
	return true;
}

void crypto_free(void *memory, size_t size)
{
	if (memory)
		OPENSSL_cleanse(memory, size);
	free(memory);
}

void crypto_free_text(char *text)
{
	crypto_free(text, text ? strlen(text) : 0);
}

void base64_append(struct buffer *out, struct span bytes)
{
	uint8_t *room = buffer_reserve(out, BASE64_LENGTH(bytes.length) + 1);

	if (room)
		buffer_commit(out, (size_t)EVP_EncodeBlock(room, bytes.bytes, (int)bytes.length));
}

size_t base64_decode(struct span text, uint8_t *bytes, size_t capacity)
{
	size_t length = 0;

	if (text.length % 4 != 0)
		return 0;

	/* OpenSSL lets stray padding pass, so each group must encode back to itself. */
	for (size_t at = 0; at < text.length; at += 4) {
		const uint8_t *group = text.bytes + at;
		bool last = at + 4 == text.length;
		size_t count = last ? 3 - (group[3] == '=') - (group[2] == '=') : 3;
		uint8_t decoded[3];
		uint8_t again[5];

		if (count > capacity - length || EVP_DecodeBlock(decoded, group, 4) != 3)
			return 0;
		EVP_EncodeBlock(again, decoded, (int)count);
		if (memcmp(again, group, 4) != 0)
			return 0;
		memcpy(bytes + length, decoded, count);
		length += count;
	}
	return length;
}

bool base64_decode_digest(struct span text, struct digest *digest)
{
	return base64_decode(text, digest->bytes, sizeof(digest->bytes)) == sizeof(digest->bytes);
}
