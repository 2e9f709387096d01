/* scram.c - the arithmetic and grammar of SCRAM-SHA-256. Threads: any. */
#include "pgsluice/auth/scram.h"

#include <limits.h>

#include "pgsluice/auth/saslprep.h"
#include "pgsluice/base/decimal.h"
#include "pgsluice/wire/writer.h"

#define NONCE_BYTES 18
#define BOUND_HEADER "p=tls-server-end-point,,"

void scram_channel_set(struct scram_channel *channel, struct span binding)
{
	INVARIANT(binding.length <= sizeof(channel->binding));
	channel->length = binding.length;
	if (binding.length > 0)
		memcpy(channel->binding, binding.bytes, binding.length);
}

const char *scram_header(enum scram_flag flag)
{
	static const char *const headers[] = {
		[SCRAM_UNBOUND] = "n,,", [SCRAM_NOT_OFFERED] = "y,,", [SCRAM_BOUND] = BOUND_HEADER};

	return headers[flag];
}

void scram_append_channel(struct buffer *out, const struct scram_channel *channel)
{
	uint8_t whole[sizeof(BOUND_HEADER) + SCRAM_LONGEST_BINDING];
	struct span header = span_of_text(scram_header(channel->flag));
	size_t bound = channel->flag == SCRAM_BOUND ? channel->length : 0;

	memcpy(whole, header.bytes, header.length);
	memcpy(whole + header.length, channel->binding, bound);
	base64_append(out, (struct span){whole, header.length + bound});
}

bool scram_parse_salting(struct span iterations, struct span salt, struct scram_salting *salting)
{
	salting->iterations = (int)decimal_read(iterations, INT_MAX);
	salting->salt_length = base64_decode(salt, salting->salt, sizeof(salting->salt));
	return salting->iterations > 0 && salting->salt_length > 0;
}

bool scram_derive(const char *password, const struct scram_salting *salting,
                  struct scram_keys *keys, struct error *err)
{
	char *prepared = saslprep(password);
	struct digest salted;

	if (!prepared)
		return fail_out_of_memory(err);

	bool ok = crypto_pbkdf2(prepared, scram_salt(salting), salting->iterations, &salted, err) &&
	          crypto_hmac(&salted, span_of_text("Client Key"), &keys->client, err) &&
	          crypto_hmac(&salted, span_of_text("Server Key"), &keys->server, err) &&
	          crypto_sha256(digest_span(&keys->client), &keys->stored, err);

	explicit_bzero(&salted, sizeof(salted));
	crypto_free_text(prepared);
	return ok;
}

static bool sign(const struct scram_transcript *transcript, const struct digest *key,
                 struct digest *signature, struct error *err)
{
	if (transcript->text.failed) {
		fail_out_of_memory(err);
		return false;
	}
	return crypto_hmac(key, buffer_span(&transcript->text), signature, err);
}

bool scram_mask(const struct scram_transcript *transcript, const struct scram_keys *keys,
                struct digest *value, struct error *err)
{
	struct digest signature;

	if (!sign(transcript, &keys->stored, &signature, err))
		return false;
	for (size_t i = 0; i < sizeof(value->bytes); i++)
		value->bytes[i] ^= signature.bytes[i];
	explicit_bzero(&signature, sizeof(signature));
	return true;
}

bool scram_server_signature(const struct scram_transcript *transcript,
                            const struct scram_keys *keys, struct digest *signature,
                            struct error *err)
{
	return sign(transcript, &keys->server, signature, err);
}

bool scram_append_nonce(struct scram_transcript *transcript, struct span peer_part,
                        struct error *err)
{
	struct buffer *text = &transcript->text;
	uint8_t fresh[NONCE_BYTES];

	if (!crypto_random(fresh, sizeof(fresh), err))
		return false;
	buffer_append_text(text, "r=");
	transcript->nonce_at = buffer_length(text);
	write_bytes(text, peer_part);
	base64_append(text, (struct span){fresh, sizeof(fresh)});
	transcript->nonce_length = buffer_length(text) - transcript->nonce_at;
	return !text->failed || fail_out_of_memory(err);
}

struct span scram_nonce(const struct scram_transcript *transcript)
{
	return (struct span){buffer_bytes(&transcript->text) + transcript->nonce_at,
	                     transcript->nonce_length};
}

bool scram_nonce_is_valid(struct span nonce)
{
	for (struct reader reader = reader_of(nonce); reader.left > 0;) {
		uint8_t byte = read_u8(&reader);

		if (byte <= ' ' || byte > '~')
			return false;
	}
	return nonce.length > 0;
}

struct span scram_read_until(struct reader *reader, char separator)
{
	const uint8_t *end = reader->left ? memchr(reader->next, separator, reader->left) : NULL;

	if (!end)
		return read_rest(reader);

	struct span field = read_bytes(reader, (size_t)(end - reader->next));

	read_u8(reader);
	return field;
}

bool scram_next_is(const struct reader *reader, char name)
{
	struct reader peek = *reader;

	return read_u8(&peek) == (uint8_t)name && read_u8(&peek) == '=';
}

struct span scram_read_attribute(struct reader *reader, char name)
{
	if (!scram_next_is(reader, name))
		reader->failed = true;
	read_bytes(reader, 2);
	return scram_read_until(reader, ',');
}
