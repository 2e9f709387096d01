/* auth_login.h - a login between the verifier and the prover, a message at a time. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

/* cmocka's macro would hide the function of base/error.h. */
#undef fail

#include "pgsluice/auth/exchange.h"
#include "pgsluice/auth/prover.h"
#include "pgsluice/auth/verifier.h"
#include "pgsluice/wire/writer.h"

/* PostgreSQL 15 made the two secrets, for the role alice. */
#define PASSWORD "correct horse"
#define MD5_SECRET "md527d601e4766ef321bab4559b3758b31c"
#define SCRAM_SECRET                                                                               \
	"SCRAM-SHA-256$4096:DMwOwDUFuTu1Mz1xjn8I2w==$"                                             \
	"Q/UOhu0gISjn3i7FZA+W1XZhZzneSrHz7rG/72oV3Yg=:X6N8Ew1/VPEPqdnvF2ObZgxoUUa/8bB6p2PqL0HBUZU="

#define ZERO_KEY "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
#define ITERATIONS 8
#define SECRET_SIZE 200

struct side {
	enum auth_verdict verdict;
	struct buffer out;
	struct error err;
	int jobs;
};

struct login {
	struct verifier *verifier;
	struct prover *prover;
	struct side server;
	struct side client;
};

static struct login current;

static inline int set_up(void **state)
{
	struct error err;

	(void)state;
	return auth_init(span_of_text("seed"), &err) ? 0 : -1;
}

static inline void end(struct login *login)
{
	verifier_free(login->verifier);
	prover_free(login->prover);
	buffer_free(&login->server.out);
	buffer_free(&login->client.out);
	*login = (struct login){0};
}

/* Each end has its own view of the channel. */
static inline void begin_bound(struct login *login, enum verifier_method method, const char *stored,
                               const char *offered, const char *const bindings[2], bool is_required)
{
	end(login);
	login->verifier = verifier_new(method, "alice", stored, ITERATIONS);
	login->prover = prover_new("alice", offered);
	verifier_bind(login->verifier, span_of_text(bindings[0]));
	prover_bind(login->prover, span_of_text(bindings[1]), is_required);
	login->server.verdict =
		verifier_start(login->verifier, &login->server.out, &login->server.err);
}

static inline void begin(struct login *login, enum verifier_method method, const char *stored,
                         const char *offered)
{
	begin_bound(login, method, stored, offered, (const char *[]){"", ""}, false);
}

static inline struct auth_job *run(struct side *side, struct auth_job *job)
{
	side->jobs++;
	auth_job_run(job);
	return job;
}

static inline void to_verifier(struct login *login, struct span body)
{
	struct verifier *verifier = login->verifier;
	struct side *side = &login->server;

	side->verdict = verifier_receive(verifier, 'p', body, &side->out, &side->err);
	if (side->verdict == AUTH_DERIVE)
		side->verdict = verifier_resume(verifier, run(side, verifier_take_job(verifier)),
		                                &side->out, &side->err);
}

static inline void to_prover(struct login *login, struct span body)
{
	struct side *side = &login->client;

	side->verdict = prover_receive(login->prover, body, &side->out, &side->err);
	if (side->verdict == AUTH_DERIVE)
		side->verdict =
			prover_resume(login->prover, run(side, prover_take_job(login->prover)),
		                      &side->out, &side->err);
}

static inline struct span first_body(const struct buffer *out)
{
	struct reader reader = reader_of(buffer_span(out));

	INVARIANT(reader.next);
	read_u8(&reader);
	return read_bytes(&reader, read_u32(&reader) - 4);
}

/* The queue whose first message goes next, or NULL when the login has ended. */
static inline struct buffer *next_queue(struct login *login)
{
	if (buffer_length(&login->server.out) > 0 && login->client.verdict == AUTH_CONTINUE)
		return &login->server.out;
	if (buffer_length(&login->client.out) > 0 && login->server.verdict == AUTH_CONTINUE)
		return &login->client.out;
	return NULL;
}

static inline void deliver(struct login *login, struct buffer *queue, struct span body)
{
	(queue == &login->server.out ? to_prover : to_verifier)(login, body);
	buffer_consume(queue, 5 + first_body(queue).length);
}

/* Returns how many messages there were to pass. */
static inline int pass_messages(struct login *login, int most)
{
	int count = 0;

	for (struct buffer *queue; count < most && (queue = next_queue(login)); count++)
		deliver(login, queue, first_body(queue));
	return count;
}

static inline bool finish(struct login *login)
{
	pass_messages(login, 10);
	return login->server.verdict == AUTH_SUCCEEDED && login->client.verdict == AUTH_SUCCEEDED;
}

static inline bool log_in(enum verifier_method method, const char *stored, const char *offered)
{
	begin(&current, method, stored, offered);
	return finish(&current);
}

static inline void assert_failed(const struct side *side, const char *words)
{
	assert_int_equal(side->verdict, AUTH_FAILED);
	if (!strstr(side->err.text, words))
		assert_string_equal(side->err.text, words);
}

/* Copies the value of an attribute from the verifier's server-first message. */
static inline void server_first_attribute(char name, char value[SECRET_SIZE])
{
	struct reader reader = reader_of(first_body(&current.server.out));

	assert_int_equal(read_u32(&reader), REQUEST_SASL_CONTINUE);
	while (reader.left > 0 && !scram_next_is(&reader, name))
		scram_read_until(&reader, ',');

	struct span found = scram_read_attribute(&reader, name);

	snprintf(value, SECRET_SIZE, "%.*s", (int)found.length, (const char *)found.bytes);
}

static inline void client_sends_initial_response(const char *mechanism, const char *response)
{
	struct buffer body = {0};

	buffer_free(&current.server.out);
	write_string(&body, mechanism);
	write_value(&body, response ? span_of_text(response) : (struct span){0});
	to_verifier(&current, buffer_span(&body));
	buffer_free(&body);
}

static inline void client_starts_sasl(const char *mechanism, const char *response)
{
	begin(&current, VERIFY_SCRAM, PASSWORD, NULL);
	client_sends_initial_response(mechanism, response);
}

static inline void server_sends(uint32_t request, const char *data)
{
	struct buffer body = {0};

	write_u32(&body, request);
	buffer_append_text(&body, data);
	if (request == REQUEST_SASL)
		write_u16(&body, 0);
	to_prover(&current, buffer_span(&body));
	buffer_free(&body);
}
