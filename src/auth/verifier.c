/*
 * verifier.c - checks that a client knows its user's password.
 *
 * A login that cannot succeed takes the same steps as any other, and what is
 * wrong shows only in the log. Every success goes through admit().
 *
 * Threads: one at a time for each verifier.
 */
#include "pgsluice/auth/verifier.h"

#include <stdlib.h>

#include "pgsluice/auth/exchange.h"
#include "pgsluice/auth/keyring.h"
#include "pgsluice/auth/scram_server.h"
#include "pgsluice/wire/writer.h"

#define LONGEST_MD5_BODY 4096
#define WRONG_PASSWORD "password authentication failed"
#define WRONG_PROOF "SASL authentication failed"

/* What comes next. */
enum stage {
	STAGE_PASSWORD,
	STAGE_MD5,
	STAGE_MECHANISM,
	STAGE_CLIENT_FIRST,
	STAGE_CLIENT_FINAL,
	STAGE_FOREIGN_PASSWORD,
	STAGE_REFERRED,
	STAGE_TRUST,
	STAGE_ADMITTED,
};

struct verifier {
	struct exchange exchange;
	enum stage stage;
	const char *doom; /* why no password can succeed, or NULL */
	const char *hidden_cause;
	int scram_iterations;
	uint8_t md5_salt[MD5_SALT_LENGTH];
	struct digest proof;
	struct scram_keys keys; /* of the password that was sent or stored */
};

static size_t begin_request(struct buffer *out, enum auth_request request)
{
	size_t mark = write_begin(out, 'R');

	write_u32(out, request);
	return mark;
}

static bool write_request(struct buffer *out, enum auth_request request, struct span data)
{
	size_t mark = begin_request(out, request);

	write_bytes(out, data);
	write_end(out, mark);
	return true;
}

static bool admit(struct verifier *verifier, struct buffer *out)
{
	INVARIANT(!verifier->doom);
	verifier->stage = STAGE_ADMITTED;
	return write_request(out, REQUEST_OK, span_of_text(""));
}

static bool judge(struct verifier *verifier, bool matches, const char *refusal, struct error *err)
{
	if (matches && !verifier->doom)
		return true;
	verifier->hidden_cause = verifier->doom ? verifier->doom : "wrong password";
	return fail(err, "%s", refusal);
}

/* Compares digests, so that the time tells neither the content nor the length. */
static bool judge_text(struct verifier *verifier, const char *given, const char *right,
                       struct buffer *out, struct error *err)
{
	struct digest of_given;
	struct digest of_right;

	return crypto_sha256(span_of_text(given), &of_given, err) &&
	       crypto_sha256(span_of_text(right), &of_right, err) &&
	       judge(verifier, digest_equals(&of_given, &of_right), WRONG_PASSWORD, err) &&
	       admit(verifier, out);
}

/* Keeps the ClientKey of a SCRAM secret, so that servers can be entered as this user. */
static bool reveal_keys(const struct verifier *verifier, struct error *err)
{
	const struct secret *secret = &verifier->exchange.secret;
	struct keyring_label label;

	if (secret->kind != SECRET_SCRAM)
		return true;
	return keyring_label_secret(secret->text, &label, err) &&
	       (keyring_keep(&label, &verifier->keys) || fail_out_of_memory(err));
}

static bool judge_password_keys(struct verifier *verifier, struct buffer *out, struct error *err)
{
	const struct scram_keys *right = &verifier->exchange.secret.keys;
	bool matches = digest_equals(&verifier->keys.stored, &right->stored) &&
	               digest_equals(&verifier->keys.server, &right->server);

	return judge(verifier, matches, WRONG_PASSWORD, err) && reveal_keys(verifier, err) &&
	       admit(verifier, out);
}

static const char *read_password(struct reader *body, struct error *err)
{
	const char *password = read_string(body);

	if (!reader_done(body))
		fail(err, "invalid password packet size");
	else if (!*password)
		fail(err, "empty password returned by client");
	else
		return password;
	return NULL;
}

static bool on_password(struct verifier *verifier, struct reader *body, struct buffer *out,
                        struct error *err)
{
	struct exchange *exchange = &verifier->exchange;
	const struct secret *secret = &exchange->secret;
	const char *password = read_password(body, err);
	char hashed[MD5_TEXT_SIZE];

	if (!password)
		return false;
	if (secret->kind == SECRET_SCRAM && secret->salting.iterations <= AUTH_MOST_ITERATIONS)
		return exchange_find_keys(exchange, password, &verifier->keys, err) &&
		       (exchange->deriving || judge_password_keys(verifier, out, err));
	if (secret->kind == SECRET_MD5)
		return secret_md5_text(password, span_of_text(secret->user), hashed, err) &&
		       judge_text(verifier, hashed, secret->text, out, err);
	return judge_text(verifier, password, secret->text, out, err);
}

static bool on_foreign_password(struct verifier *verifier, struct reader *body, struct buffer *out,
                                struct error *err)
{
	struct secret *secret = &verifier->exchange.secret;
	const char *password = read_password(body, err);

	(void)out;
	if (!password)
		return false;
	crypto_free_text(secret->text);
	secret->text = strdup(password);
	verifier->stage = STAGE_REFERRED;
	return secret->text || fail_out_of_memory(err);
}

static struct span md5_salt(const struct verifier *verifier)
{
	return (struct span){verifier->md5_salt, sizeof(verifier->md5_salt)};
}

static bool on_md5(struct verifier *verifier, struct reader *body, struct buffer *out,
                   struct error *err)
{
	const char *answer = read_password(body, err);
	char right[MD5_TEXT_SIZE];

	return answer &&
	       secret_md5_answer(&verifier->exchange.secret, md5_salt(verifier), right, err) &&
	       judge_text(verifier, answer, right, out, err);
}

static bool on_client_first(struct verifier *verifier, struct reader *message, struct buffer *out,
                            struct error *err)
{
	struct exchange *exchange = &verifier->exchange;
	struct secret *secret = &exchange->secret;
	struct span nonce;
	struct span server_first;

	if (!scram_read_client_first(exchange, message, &nonce, err))
		return false;
	if (secret->kind != SECRET_SCRAM) {
		secret->salting.iterations = verifier->scram_iterations;
		if (!keyring_invent_salt(secret->user, &secret->salting, err))
			return false;
	}
	if (!scram_make_server_first(exchange, nonce, &server_first, err))
		return false;
	verifier->stage = STAGE_CLIENT_FINAL;
	return write_request(out, REQUEST_SASL_CONTINUE, server_first);
}

static bool on_mechanism(struct verifier *verifier, struct reader *body, struct buffer *out,
                         struct error *err)
{
	struct scram_channel *channel = &verifier->exchange.channel;
	const char *mechanism = read_string(body);
	struct span response = read_value(body);
	struct reader message = reader_of(response);

	if (!reader_done(body))
		return fail(err, "malformed SASLInitialResponse message");
	if (channel->length > 0 && strcmp(mechanism, SCRAM_BOUND_MECHANISM) == 0)
		channel->flag = SCRAM_BOUND;
	else if (strcmp(mechanism, SCRAM_MECHANISM) != 0)
		return fail(err, "client selected an invalid SASL authentication mechanism");
	if (response.bytes)
		return on_client_first(verifier, &message, out, err);

	/* SASL lets a client wait for an empty challenge. */
	verifier->stage = STAGE_CLIENT_FIRST;
	return write_request(out, REQUEST_SASL_CONTINUE, span_of_text(""));
}

static bool judge_proof(struct verifier *verifier, struct buffer *out, struct error *err)
{
	const struct scram_transcript *transcript = &verifier->exchange.transcript;
	struct scram_keys *keys = &verifier->keys;
	struct digest stored;
	struct digest signature;

	keys->client = verifier->proof;
	if (!scram_mask(transcript, keys, &keys->client, err) ||
	    !crypto_sha256(digest_span(&keys->client), &stored, err) ||
	    !judge(verifier, digest_equals(&stored, &keys->stored), WRONG_PROOF, err) ||
	    !scram_server_signature(transcript, keys, &signature, err) ||
	    !reveal_keys(verifier, err))
		return false;

	size_t mark = begin_request(out, REQUEST_SASL_FINAL);

	buffer_append_text(out, "v=");
	base64_append(out, digest_span(&signature));
	write_end(out, mark);
	return admit(verifier, out);
}

static bool on_client_final(struct verifier *verifier, struct reader *message, struct buffer *out,
                            struct error *err)
{
	struct exchange *exchange = &verifier->exchange;

	if (!scram_read_client_final(exchange, message, &verifier->proof, err))
		return false;
	if (exchange->secret.kind != SECRET_PLAIN)
		verifier->keys = exchange->secret.keys;
	else if (!exchange_find_keys(exchange, exchange->secret.text, &verifier->keys, err))
		return false;
	return exchange->deriving || judge_proof(verifier, out, err);
}

static const struct {
	size_t longest_body;
	bool (*receive)(struct verifier *, struct reader *, struct buffer *, struct error *);
	bool (*resume)(struct verifier *, struct buffer *, struct error *);
} stages[STAGE_ADMITTED + 1] = {
	[STAGE_PASSWORD] = {AUTH_LONGEST_PASSWORD + 1, on_password, judge_password_keys},
	[STAGE_FOREIGN_PASSWORD] = {AUTH_LONGEST_PASSWORD + 1, on_foreign_password, NULL},
	[STAGE_MD5] = {LONGEST_MD5_BODY, on_md5, NULL},
	[STAGE_MECHANISM] = {SCRAM_LONGEST_MESSAGE, on_mechanism, NULL},
	[STAGE_CLIENT_FIRST] = {SCRAM_LONGEST_MESSAGE, on_client_first, NULL},
	[STAGE_CLIENT_FINAL] = {SCRAM_LONGEST_MESSAGE, on_client_final, judge_proof},
};

static enum stage first_stage(enum verifier_method method, enum secret_kind kind)
{
	if (method == VERIFY_TRUST)
		return STAGE_TRUST;
	if (method == VERIFY_ELSEWHERE)
		return STAGE_FOREIGN_PASSWORD;
	if (method == VERIFY_PLAIN)
		return STAGE_PASSWORD;
	return method == VERIFY_MD5 && kind != SECRET_SCRAM ? STAGE_MD5 : STAGE_MECHANISM;
}

static const char *find_doom(enum stage stage, const struct secret *secret)
{
	if (stage != STAGE_TRUST && stage != STAGE_FOREIGN_PASSWORD && secret->kind == SECRET_NONE)
		return "the user has no password";
	if (stage == STAGE_MECHANISM && secret->kind == SECRET_MD5)
		return "an md5 secret cannot check a SCRAM login; "
		       "store a SCRAM secret or the password, or set auth_type = md5";
	if (stage == STAGE_PASSWORD && secret->kind == SECRET_SCRAM &&
	    secret->salting.iterations > AUTH_MOST_ITERATIONS)
		return "the SCRAM secret has too many iterations to check a plain password; "
		       "set auth_type = scram-sha-256";
	return NULL;
}

struct verifier *verifier_new(enum verifier_method method, const char *user, const char *secret,
                              int scram_iterations)
{
	struct verifier *verifier = calloc(1, sizeof(*verifier));

	if (!verifier || !secret_init(&verifier->exchange.secret, user, secret)) {
		verifier_free(verifier);
		return NULL;
	}
	verifier->scram_iterations = scram_iterations;
	verifier->stage = first_stage(method, verifier->exchange.secret.kind);
	verifier->doom =
		secret ? find_doom(verifier->stage, &verifier->exchange.secret) : "no such user";
	return verifier;
}

void verifier_free(struct verifier *verifier)
{
	if (verifier)
		exchange_clear(&verifier->exchange);
	crypto_free(verifier, sizeof(*verifier));
}

bool verifier_imitate(struct verifier *verifier, int iterations, struct error *err)
{
	struct secret *secret = &verifier->exchange.secret;

	if (!verifier->doom || secret->kind == SECRET_SCRAM || iterations == 0)
		return true;
	if (verifier->stage == STAGE_MD5)
		verifier->stage = STAGE_MECHANISM;
	secret->kind = SECRET_SCRAM;
	secret->salting.iterations = iterations;
	return keyring_invent_salt(secret->user, &secret->salting, err);
}

bool verifier_is_doomed(const struct verifier *verifier)
{
	return verifier->doom != NULL;
}

void verifier_bind(struct verifier *verifier, struct span binding)
{
	scram_channel_set(&verifier->exchange.channel, binding);
}

static enum auth_verdict verdict(const struct verifier *verifier, bool ok, const struct buffer *out,
                                 struct error *err)
{
	if (ok && verifier->stage == STAGE_REFERRED)
		return AUTH_REFER;
	return exchange_verdict(&verifier->exchange, ok, verifier->stage == STAGE_ADMITTED, out,
	                        err);
}

static bool offer_mechanisms(const struct verifier *verifier, struct buffer *out)
{
	size_t mark = begin_request(out, REQUEST_SASL);

	if (verifier->exchange.channel.length > 0)
		write_string(out, SCRAM_BOUND_MECHANISM);
	write_string(out, SCRAM_MECHANISM);
	write_u8(out, 0);
	write_end(out, mark);
	return true;
}

static bool challenge(struct verifier *verifier, struct buffer *out, struct error *err)
{
	switch (verifier->stage) {
	case STAGE_TRUST:
		return judge(verifier, true, "\"trust\" authentication failed", err) &&
		       admit(verifier, out);
	case STAGE_PASSWORD:
	case STAGE_FOREIGN_PASSWORD:
		return write_request(out, REQUEST_PASSWORD, span_of_text(""));
	case STAGE_MD5:
		return crypto_random(verifier->md5_salt, sizeof(verifier->md5_salt), err) &&
		       write_request(out, REQUEST_MD5, md5_salt(verifier));
	default:
		return offer_mechanisms(verifier, out);
	}
}

enum auth_verdict verifier_start(struct verifier *verifier, struct buffer *out, struct error *err)
{
	return verdict(verifier, challenge(verifier, out, err), out, err);
}

size_t verifier_longest_body(const struct verifier *verifier)
{
	return stages[verifier->stage].longest_body;
}

enum auth_verdict verifier_receive(struct verifier *verifier, uint8_t type, struct span body,
                                   struct buffer *out, struct error *err)
{
	struct reader reader = reader_of(body);
	bool ok;

	INVARIANT(stages[verifier->stage].receive && !verifier->exchange.deriving);
	if (type != 'p')
		ok = fail(err, "expected a password response, got message type %u", type);
	else if (body.length > verifier_longest_body(verifier))
		ok = fail(err, "the password response is longer than %zu bytes",
		          verifier_longest_body(verifier));
	else
		ok = stages[verifier->stage].receive(verifier, &reader, out, err);
	return verdict(verifier, ok, out, err);
}

const char *verifier_password(const struct verifier *verifier)
{
	INVARIANT(verifier->stage == STAGE_REFERRED);
	return verifier->exchange.secret.text;
}

struct auth_job *verifier_take_job(struct verifier *verifier)
{
	return exchange_take_job(&verifier->exchange);
}

enum auth_verdict verifier_resume(struct verifier *verifier, struct auth_job *job,
                                  struct buffer *out, struct error *err)
{
	bool ok = exchange_finish_job(&verifier->exchange, job, &verifier->keys, err) &&
	          stages[verifier->stage].resume(verifier, out, err);

	return verdict(verifier, ok, out, err);
}

const char *verifier_hidden_cause(const struct verifier *verifier)
{
	return verifier->hidden_cause;
}
