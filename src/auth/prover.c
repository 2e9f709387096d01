/*
 * prover.c - answers a server's Authentication messages.
 *
 * Each request is allowed in certain stages only, so a server cannot leave SCRAM
 * half way to ask for the password itself or to skip its own proof.
 *
 * Threads: one at a time for each prover.
 */
#include "pgsluice/auth/prover.h"

#include <stdlib.h>

#include "pgsluice/auth/exchange.h"
#include "pgsluice/auth/keyring.h"
#include "pgsluice/wire/writer.h"

#define LONGEST_SHOWN_REASON 64

enum stage {
	STAGE_OPEN,
	STAGE_SENT_FIRST,
	STAGE_SENT_FINAL,
	STAGE_SERVER_PROVEN,
	STAGE_ADMITTED,
};

struct prover {
	struct exchange exchange;
	enum stage stage;
	bool must_bind;
	size_t final_at; /* where the client-final message starts in the transcript */
};

/* Explains why the secret cannot answer `method`. */
static bool fail_secret(const struct secret *secret, const char *method, struct error *err)
{
	static const char *const held[] = {
		[SECRET_NONE] = "no password",
		[SECRET_MD5] = "only an md5 secret",
		[SECRET_SCRAM] = "only a SCRAM secret",
	};

	return fail(err,
	            "wrong password type: the server asks for %s, and there is %s for user \"%s\"; "
	            "put the plain password in auth_file or in the database's entry, "
	            "or change the server's pg_hba.conf",
	            method, held[secret->kind], secret->user);
}

static bool fail_malformed(struct error *err)
{
	return fail(err, "the server sent a malformed Authentication message");
}

static bool write_password(struct buffer *out, const char *password)
{
	size_t mark = write_begin(out, 'p');

	write_string(out, password);
	write_end(out, mark);
	return true;
}

static bool on_ok(struct prover *prover, struct reader *body, struct buffer *out, struct error *err)
{
	(void)out;
	prover->stage = STAGE_ADMITTED;
	return reader_done(body) || fail_malformed(err);
}

static bool on_password(struct prover *prover, struct reader *body, struct buffer *out,
                        struct error *err)
{
	const struct secret *secret = &prover->exchange.secret;

	if (!reader_done(body))
		return fail_malformed(err);
	if (secret->kind != SECRET_PLAIN)
		return fail_secret(secret, "a clear-text password", err);
	return write_password(out, secret->text);
}

static bool on_md5(struct prover *prover, struct reader *body, struct buffer *out,
                   struct error *err)
{
	const struct secret *secret = &prover->exchange.secret;
	struct span salt = read_bytes(body, MD5_SALT_LENGTH);
	char answer[MD5_TEXT_SIZE];

	if (!reader_done(body))
		return fail_malformed(err);
	if (secret->kind != SECRET_PLAIN && secret->kind != SECRET_MD5)
		return fail_secret(secret, "md5", err);
	return secret_md5_answer(secret, salt, answer, err) && write_password(out, answer);
}

static bool fail_unbound(struct error *err)
{
	return fail(
		err,
		"channel_binding is require, but the server does not offer " SCRAM_BOUND_MECHANISM
		" over TLS");
}

static bool choose_mechanism(struct prover *prover, struct reader *body, struct error *err)
{
	struct scram_channel *channel = &prover->exchange.channel;
	const char *last = "none";
	bool offered = false;

	channel->flag = channel->length > 0 ? SCRAM_NOT_OFFERED : SCRAM_UNBOUND;
	for (const char *name; *(name = read_string(body)); last = name) {
		offered = offered || strcmp(name, SCRAM_MECHANISM) == 0;
		if (channel->length > 0 && strcmp(name, SCRAM_BOUND_MECHANISM) == 0)
			channel->flag = SCRAM_BOUND;
	}
	if (!reader_done(body))
		return fail_malformed(err);
	if (channel->flag == SCRAM_BOUND)
		return true;
	if (prover->must_bind)
		return fail_unbound(err);
	return offered ||
	       fail(err,
	            "the server's SASL mechanism (%s) is not supported; only " SCRAM_MECHANISM
	            " is",
	            last);
}

static bool find_revealed_keys(struct secret *secret, struct error *err)
{
	struct keyring_label label;

	if (!keyring_label_secret(secret->text, &label, err))
		return false;
	return keyring_find(&label, &secret->keys) ||
	       fail(err,
	            "wrong password type: the SCRAM secret of user \"%s\" can enter a server only "
	            "after a client has logged in with its password; use an auth_type that asks for one, "
	            "or put the plain password in auth_file or in the database's entry",
	            secret->user);
}

static bool on_sasl(struct prover *prover, struct reader *body, struct buffer *out,
                    struct error *err)
{
	struct secret *secret = &prover->exchange.secret;
	struct scram_transcript *transcript = &prover->exchange.transcript;

	if (!choose_mechanism(prover, body, err))
		return false;
	if (secret->kind != SECRET_PLAIN && secret->kind != SECRET_SCRAM)
		return fail_secret(secret, SCRAM_MECHANISM, err);
	if (secret->kind == SECRET_SCRAM && !find_revealed_keys(secret, err))
		return false;

	/* PostgreSQL takes the name from the start-up packet. */
	buffer_append_text(&transcript->text, "n=,");
	if (!scram_append_nonce(transcript, span_of_text(""), err))
		return false;

	enum scram_flag flag = prover->exchange.channel.flag;
	const char *header = scram_header(flag);
	size_t mark = write_begin(out, 'p');

	write_string(out, flag == SCRAM_BOUND ? SCRAM_BOUND_MECHANISM : SCRAM_MECHANISM);
	write_u32(out, (uint32_t)(strlen(header) + buffer_length(&transcript->text)));
	buffer_append_text(out, header);
	write_bytes(out, buffer_span(&transcript->text));
	write_end(out, mark);
	prover->stage = STAGE_SENT_FIRST;
	return true;
}

static bool write_client_final(struct prover *prover, struct buffer *out, struct error *err)
{
	const struct scram_transcript *transcript = &prover->exchange.transcript;
	const struct scram_keys *keys = &prover->exchange.secret.keys;
	struct digest proof = keys->client;

	if (!scram_mask(transcript, keys, &proof, err))
		return false;

	size_t mark = write_begin(out, 'p');

	buffer_append(out, buffer_bytes(&transcript->text) + prover->final_at,
	              buffer_length(&transcript->text) - prover->final_at);
	buffer_append_text(out, ",p=");
	base64_append(out, digest_span(&proof));
	write_end(out, mark);
	prover->stage = STAGE_SENT_FINAL;
	return true;
}

static bool extends(struct span nonce, struct span ours)
{
	return nonce.length > ours.length &&
	       span_equals((struct span){nonce.bytes, ours.length}, ours);
}

static bool adopt_salting(struct secret *secret, const struct scram_salting *salting,
                          struct error *err)
{
	if (secret->kind == SECRET_SCRAM) {
		if (salting->iterations == secret->salting.iterations &&
		    span_equals(scram_salt(salting), scram_salt(&secret->salting)))
			return true;
		return fail(err,
		            "the SCRAM secret of user \"%s\" has another salt or iteration count "
		            "than the server's; copy the role's rolpassword from pg_authid",
		            secret->user);
	}
	if (salting->iterations > AUTH_MOST_ITERATIONS)
		return fail_as(err, SQLSTATE_LIMIT_EXCEEDED,
		               "the server asks for %d SCRAM iterations, and the limit is %d; "
		               "set the role's password again with a lower scram_iterations",
		               salting->iterations, AUTH_MOST_ITERATIONS);
	secret->salting = *salting;
	return true;
}

static bool on_server_first(struct prover *prover, struct reader *message, struct buffer *out,
                            struct error *err)
{
	struct exchange *exchange = &prover->exchange;
	struct secret *secret = &exchange->secret;
	struct buffer *text = &exchange->transcript.text;
	struct span whole = {message->next, message->left};
	struct span nonce = scram_read_attribute(message, 'r');
	struct span salt = scram_read_attribute(message, 's');
	struct span iterations = scram_read_attribute(message, 'i');
	struct scram_salting salting = {0};

	if (whole.length > SCRAM_LONGEST_MESSAGE || !scram_nonce_is_valid(nonce) ||
	    !scram_parse_salting(iterations, salt, &salting))
		return fail_malformed(err);
	if (!extends(nonce, scram_nonce(&exchange->transcript)))
		return fail(err, "the server's SCRAM nonce does not extend ours");
	if (!adopt_salting(secret, &salting, err))
		return false;

	write_u8(text, ',');
	write_bytes(text, whole);
	write_u8(text, ',');
	prover->final_at = buffer_length(text);
	buffer_append_text(text, "c=");
	scram_append_channel(text, &exchange->channel);
	buffer_append_text(text, ",r=");
	write_bytes(text, nonce);

	if (secret->kind == SECRET_PLAIN &&
	    !exchange_find_keys(exchange, secret->text, &secret->keys, err))
		return false;
	return exchange->deriving || write_client_final(prover, out, err);
}

static bool on_server_final(struct prover *prover, struct reader *message, struct buffer *out,
                            struct error *err)
{
	struct digest given;
	struct digest right;

	(void)out;
	if (scram_next_is(message, 'e')) {
		struct span reason = scram_read_attribute(message, 'e');

		return fail(err, "the server refused the SCRAM login: %.*s",
		            reason.length < LONGEST_SHOWN_REASON ? (int)reason.length
		                                                 : LONGEST_SHOWN_REASON,
		            (const char *)reason.bytes);
	}
	if (!base64_decode_digest(scram_read_attribute(message, 'v'), &given))
		return fail_malformed(err);
	if (!scram_server_signature(&prover->exchange.transcript, &prover->exchange.secret.keys,
	                            &right, err))
		return false;
	if (!digest_equals(&given, &right))
		return fail(err,
		            "the server's SCRAM signature is wrong: it does not hold the secret");
	prover->stage = STAGE_SERVER_PROVEN;
	return true;
}

#define IN(stage) (1U << (stage))

static const struct request {
	const char *name;
	unsigned stages;
	bool (*answer)(struct prover *, struct reader *, struct buffer *, struct error *);
} requests[] = {
	[REQUEST_OK] = {"AuthenticationOk", IN(STAGE_OPEN) | IN(STAGE_SERVER_PROVEN), on_ok},
	[REQUEST_PASSWORD] = {"AuthenticationCleartextPassword", IN(STAGE_OPEN), on_password},
	[REQUEST_MD5] = {"AuthenticationMD5Password", IN(STAGE_OPEN), on_md5},
	[REQUEST_SASL] = {"AuthenticationSASL", IN(STAGE_OPEN), on_sasl},
	[REQUEST_SASL_CONTINUE] = {"AuthenticationSASLContinue", IN(STAGE_SENT_FIRST),
                                   on_server_first},
	[REQUEST_SASL_FINAL] = {"AuthenticationSASLFinal", IN(STAGE_SENT_FINAL), on_server_final},
	[REQUEST_KERBEROS] = {.name = "Kerberos V5"},
	[REQUEST_SCM_CREDENTIAL] = {.name = "SCM credential"},
	[REQUEST_GSS] = {.name = "GSSAPI"},
	[REQUEST_SSPI] = {.name = "SSPI"},
};

static bool dispatch(struct prover *prover, struct reader *body, struct buffer *out,
                     struct error *err)
{
	uint32_t code = read_u32(body);

	if (body->failed)
		return fail_malformed(err);
	if (code >= ARRAY_LENGTH(requests) || !requests[code].name)
		return fail(err, "the server asks for an unknown kind of authentication (%u)",
		            code);

	const struct request *request = &requests[code];

	if (!request->answer)
		return fail(err,
		            "the server asks for %s authentication, which is not supported; "
		            "use scram-sha-256 in its pg_hba.conf",
		            request->name);
	if (!(request->stages & IN(prover->stage)))
		return fail(err, "the server sent %s out of turn", request->name);
	if (prover->must_bind && prover->stage == STAGE_OPEN && code != REQUEST_SASL)
		return fail_unbound(err);
	return request->answer(prover, body, out, err);
}

struct prover *prover_new(const char *user, const char *secret)
{
	struct prover *prover = calloc(1, sizeof(*prover));

	if (prover && secret_init(&prover->exchange.secret, user, secret))
		return prover;
	prover_free(prover);
	return NULL;
}

void prover_free(struct prover *prover)
{
	if (prover)
		exchange_clear(&prover->exchange);
	free(prover);
}

void prover_bind(struct prover *prover, struct span binding, bool is_required)
{
	scram_channel_set(&prover->exchange.channel, binding);
	prover->must_bind = is_required;
}

enum auth_verdict prover_receive(struct prover *prover, struct span body, struct buffer *out,
                                 struct error *err)
{
	struct reader reader = reader_of(body);

	INVARIANT(!prover->exchange.deriving);
	bool ok = dispatch(prover, &reader, out, err);

	return exchange_verdict(&prover->exchange, ok, prover->stage == STAGE_ADMITTED, out, err);
}

struct auth_job *prover_take_job(struct prover *prover)
{
	return exchange_take_job(&prover->exchange);
}

enum auth_verdict prover_resume(struct prover *prover, struct auth_job *job, struct buffer *out,
                                struct error *err)
{
	struct exchange *exchange = &prover->exchange;
	bool ok = exchange_finish_job(exchange, job, &exchange->secret.keys, err) &&
	          write_client_final(prover, out, err);

	return exchange_verdict(exchange, ok, false, out, err);
}
