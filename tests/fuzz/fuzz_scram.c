/*
 * A login between our two machines, with a meddler between them who may splice any message.
 * Untouched, it succeeds if and only if the password is right. No splice makes a wrong one right.
 */
#include <stdlib.h>

#include "fuzz.h"
#include "pgsluice/auth/crypto.h"
#include "pgsluice/auth/prover.h"
#include "pgsluice/auth/secret.h"
#include "pgsluice/auth/verifier.h"

#define MOST_ROUNDS 4

enum choice {
	METHOD = 3,
	SERVER_BINDS = 1 << 2,
	CLIENT_BINDS = 1 << 3,
	CLIENT_INSISTS = 1 << 4,
	OTHER_CHANNEL = 1 << 5,
	WRONG_PASSWORD = 1 << 6,
	HASHED = 1 << 7,
};

struct login {
	struct reader *input;
	struct verifier *verifier;
	struct prover *prover;
	enum auth_verdict verified;
	enum auth_verdict proved;
	struct buffer to_client;
	struct buffer to_server;
	bool was_meddled_with;
	bool has_begun_scram; /* the client */
};

/* The caller frees the result. */
static struct span meddle(struct login *login, struct span body)
{
	size_t at = read_u8(login->input);
	struct buffer spliced = {0};

	if (at == 0)
		return copy_exactly(body);

	struct span before = span_first(body, at - 1);

	write_bytes(&spliced, before);
	write_bytes(&spliced, take_some(login->input));
	write_bytes(
		&spliced,
		span_after(body, span_first(body, before.length + read_u8(login->input)).length));

	struct span result = copy_exactly(buffer_span(&spliced));

	login->was_meddled_with |= !span_equals(result, body);
	buffer_free(&spliced);
	return result;
}

static void tell_client(struct login *login, struct span body)
{
	struct error err;

	login->proved = prover_receive(login->prover, body, &login->to_server, unexplained(&err));
	if (login->proved == AUTH_DERIVE) {
		struct auth_job *job = prover_take_job(login->prover);

		auth_job_run(job);
		login->proved = prover_resume(login->prover, job, &login->to_server, &err);
	}
	if (login->proved == AUTH_FAILED)
		check_explained(&err);
	else if (span_equals(span_first(body, 4), (struct span){(const uint8_t *)"\0\0\0\n", 4}))
		login->has_begun_scram = true;
}

static void tell_server(struct login *login, uint8_t type, struct span body)
{
	struct buffer *out = &login->to_client;
	struct error err;

	login->verified = verifier_receive(login->verifier, type, body, out, unexplained(&err));
	if (login->verified == AUTH_DERIVE) {
		struct auth_job *job = verifier_take_job(login->verifier);

		auth_job_run(job);
		login->verified = verifier_resume(login->verifier, job, out, &err);
	}
	if (login->verified == AUTH_FAILED)
		check_explained(&err);
}

static void play_round(struct login *login)
{
	struct reader messages = reader_of(buffer_span(&login->to_client));
	struct span body;
	uint8_t type;

	while (login->proved == AUTH_CONTINUE && take_message(&messages, &type, &body)) {
		CHECK(type == 'R');
		body = meddle(login, body);
		tell_client(login, body);
		free((void *)body.bytes);
	}
	buffer_free(&login->to_client);
	messages = reader_of(buffer_span(&login->to_server));
	while (login->verified == AUTH_CONTINUE && take_message(&messages, &type, &body)) {
		CHECK(type == 'p');
		body = meddle(login, body);
		if (body.length <= verifier_longest_body(login->verifier))
			tell_server(login, type, body);
		free((void *)body.bytes);
	}
	buffer_free(&login->to_server);
}

static void write_scram_secret(struct buffer *out, const char *password)
{
	struct scram_salting salting = {.iterations = 2, .salt_length = 4, .salt = "salt"};
	struct scram_keys keys;
	struct error err;

	CHECK(scram_derive(password, &salting, &keys, &err));
	buffer_append_text(out, "SCRAM-SHA-256$2:c2FsdA==$");
	base64_append(out, digest_span(&keys.stored));
	write_u8(out, ':');
	base64_append(out, digest_span(&keys.server));
}

static void check_outcome(const struct login *login, unsigned choice, bool is_password)
{
	bool is_scram = (choice & METHOD) == VERIFY_SCRAM;
	bool is_in = login->verified == AUTH_SUCCEEDED;
	bool both_bind = (choice & SERVER_BINDS) && (choice & CLIENT_BINDS);

	if (login->proved == AUTH_SUCCEEDED &&
	    (login->has_begun_scram || (choice & CLIENT_INSISTS)))
		CHECK(is_in);
	if (login->proved == AUTH_SUCCEEDED && (choice & CLIENT_INSISTS))
		CHECK(both_bind && !(choice & OTHER_CHANNEL));
	if (!is_password || (choice & METHOD) == VERIFY_TRUST)
		return;

	/* A meddler who has learnt a plain password could just say it. */
	if ((choice & WRONG_PASSWORD) && (is_scram || !login->was_meddled_with))
		CHECK(!is_in);
	if (is_scram && both_bind && (choice & OTHER_CHANNEL))
		CHECK(!is_in);
	if (!login->was_meddled_with &&
	    !(choice & (WRONG_PASSWORD | OTHER_CHANNEL | CLIENT_INSISTS)) &&
	    (both_bind || !(choice & (SERVER_BINDS | CLIENT_BINDS))))
		CHECK(is_in && login->proved == AUTH_SUCCEEDED);
}

void fuzz(struct reader *input)
{
	unsigned choice = read_u8(input);
	char *text = copy_as_text(take_some(input));
	bool is_password = secret_kind_of(text) == SECRET_PLAIN;
	struct buffer secret = {0};
	struct buffer password = {0};
	struct login login = {.input = input};
	struct error err;

	if (is_password && (choice & HASHED))
		write_scram_secret(&secret, text);
	else
		buffer_append_text(&secret, text);
	buffer_printf(&password, "%s%s", text, choice & WRONG_PASSWORD ? "x" : "");
	login.verifier = verifier_new(choice & METHOD, "user", buffer_text(&secret), 3);
	login.prover = prover_new("user", buffer_text(&password));
	verifier_bind(login.verifier, span_of_text(choice & SERVER_BINDS ? "channel" : ""));
	prover_bind(login.prover,
	            span_of_text(!(choice & CLIENT_BINDS) ? ""
	                         : choice & OTHER_CHANNEL ? "another"
	                                                  : "channel"),
	            choice & CLIENT_INSISTS);
	login.verified = verifier_start(login.verifier, &login.to_client, &err);
	for (int i = 0; i < MOST_ROUNDS; i++)
		play_round(&login);
	check_outcome(&login, choice, is_password);

	verifier_free(login.verifier);
	prover_free(login.prover);
	buffer_free(&login.to_client);
	buffer_free(&secret);
	buffer_free(&password);
	free(text);
}
