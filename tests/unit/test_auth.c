/* test_auth.c - the verifier and the prover, against each other and against bad peers. */
#include <pthread.h>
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

static int set_up(void **state)
{
	struct error err;

	(void)state;
	return auth_init(span_of_text("seed"), &err) ? 0 : -1;
}

static void end(struct login *login)
{
	verifier_free(login->verifier);
	prover_free(login->prover);
	buffer_free(&login->server.out);
	buffer_free(&login->client.out);
	*login = (struct login){0};
}

/* Each end has its own view of the channel. */
static void begin_bound(struct login *login, enum verifier_method method, const char *stored,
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

static void begin(struct login *login, enum verifier_method method, const char *stored,
                  const char *offered)
{
	begin_bound(login, method, stored, offered, (const char *[]){"", ""}, false);
}

static struct auth_job *run(struct side *side, struct auth_job *job)
{
	side->jobs++;
	auth_job_run(job);
	return job;
}

static void to_verifier(struct login *login, struct span body)
{
	struct verifier *verifier = login->verifier;
	struct side *side = &login->server;

	side->verdict = verifier_receive(verifier, 'p', body, &side->out, &side->err);
	if (side->verdict == AUTH_DERIVE)
		side->verdict = verifier_resume(verifier, run(side, verifier_take_job(verifier)),
		                                &side->out, &side->err);
}

static void to_prover(struct login *login, struct span body)
{
	struct side *side = &login->client;

	side->verdict = prover_receive(login->prover, body, &side->out, &side->err);
	if (side->verdict == AUTH_DERIVE)
		side->verdict =
			prover_resume(login->prover, run(side, prover_take_job(login->prover)),
		                      &side->out, &side->err);
}

static struct span first_body(const struct buffer *out)
{
	struct reader reader = reader_of(buffer_span(out));

	INVARIANT(reader.next);
	read_u8(&reader);
	return read_bytes(&reader, read_u32(&reader) - 4);
}

/* The queue whose first message goes next, or NULL when the login has ended. */
static struct buffer *next_queue(struct login *login)
{
	if (buffer_length(&login->server.out) > 0 && login->client.verdict == AUTH_CONTINUE)
		return &login->server.out;
	if (buffer_length(&login->client.out) > 0 && login->server.verdict == AUTH_CONTINUE)
		return &login->client.out;
	return NULL;
}

static void deliver(struct login *login, struct buffer *queue, struct span body)
{
	(queue == &login->server.out ? to_prover : to_verifier)(login, body);
	buffer_consume(queue, 5 + first_body(queue).length);
}

/* Returns how many messages there were to pass. */
static int pass_messages(struct login *login, int most)
{
	int count = 0;

	for (struct buffer *queue; count < most && (queue = next_queue(login)); count++)
		deliver(login, queue, first_body(queue));
	return count;
}

static bool finish(struct login *login)
{
	pass_messages(login, 10);
	return login->server.verdict == AUTH_SUCCEEDED && login->client.verdict == AUTH_SUCCEEDED;
}

static bool log_in(enum verifier_method method, const char *stored, const char *offered)
{
	begin(&current, method, stored, offered);
	return finish(&current);
}

static void assert_failed(const struct side *side, const char *words)
{
	assert_int_equal(side->verdict, AUTH_FAILED);
	if (!strstr(side->err.text, words))
		assert_string_equal(side->err.text, words);
}

static void make_scram_secret(const char *password, const char *salt, char secret[SECRET_SIZE])
{
	struct scram_salting salting;
	struct scram_keys keys;
	struct buffer text = {0};
	struct error err;

	assert_true(scram_parse_salting(span_of_text("8"), span_of_text(salt), &salting));
	assert_true(scram_derive(password, &salting, &keys, &err));
	buffer_printf(&text, "SCRAM-SHA-256$8:%s$", salt);
	base64_append(&text, digest_span(&keys.stored));
	write_u8(&text, ':');
	base64_append(&text, digest_span(&keys.server));
	snprintf(secret, SECRET_SIZE, "%s", buffer_text(&text));
	buffer_free(&text);
}

/* Copies the value of an attribute from the verifier's server-first message. */
static void server_first_attribute(char name, char value[SECRET_SIZE])
{
	struct reader reader = reader_of(first_body(&current.server.out));

	assert_int_equal(read_u32(&reader), REQUEST_SASL_CONTINUE);
	while (reader.left > 0 && !scram_next_is(&reader, name))
		scram_read_until(&reader, ',');

	struct span found = scram_read_attribute(&reader, name);

	snprintf(value, SECRET_SIZE, "%.*s", (int)found.length, (const char *)found.bytes);
}

static void client_sends_initial_response(const char *mechanism, const char *response)
{
	struct buffer body = {0};

	buffer_free(&current.server.out);
	write_string(&body, mechanism);
	write_value(&body, response ? span_of_text(response) : (struct span){0});
	to_verifier(&current, buffer_span(&body));
	buffer_free(&body);
}

static void client_starts_sasl(const char *mechanism, const char *response)
{
	begin(&current, VERIFY_SCRAM, PASSWORD, NULL);
	client_sends_initial_response(mechanism, response);
}

static void server_sends(uint32_t request, const char *data)
{
	struct buffer body = {0};

	write_u32(&body, request);
	buffer_append_text(&body, data);
	if (request == REQUEST_SASL)
		write_u16(&body, 0);
	to_prover(&current, buffer_span(&body));
	buffer_free(&body);
}

static void the_password_passes_every_method_that_the_stored_secret_can_check(void **state)
{
	static const char *const secrets[] = {PASSWORD, MD5_SECRET, SCRAM_SECRET};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(secrets); i++) {
		for (enum verifier_method method = VERIFY_PLAIN; method <= VERIFY_SCRAM; method++) {
			bool possible =
				method != VERIFY_SCRAM || strcmp(secrets[i], MD5_SECRET) != 0;

			assert_int_equal(log_in(method, secrets[i], PASSWORD), possible);
			if (!possible)
				assert_non_null(
					strstr(verifier_hidden_cause(current.verifier), "md5"));
			assert_false(log_in(method, secrets[i], PASSWORD "s"));
			assert_failed(&current.server, "authentication failed");
		}
	}
}

static void a_secret_answers_only_the_methods_that_it_can(void **state)
{
	static const struct {
		const char *secret;
		const char *answers; /* trust, plain, md5, SCRAM */
	} cases[] = {{NULL, "y---"}, {"", "y---"}, {MD5_SECRET, "y-y-"}, {SCRAM_SECRET, "y--y"}};

	(void)state;
	assert_true(log_in(VERIFY_SCRAM, SCRAM_SECRET, PASSWORD));
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		for (enum verifier_method method = VERIFY_TRUST; method <= VERIFY_SCRAM; method++) {
			const char *stored = method == VERIFY_SCRAM ? SCRAM_SECRET : PASSWORD;
			bool answers = cases[i].answers[method] == 'y';

			assert_int_equal(log_in(method, stored, cases[i].secret), answers);
			if (!answers)
				assert_failed(&current.client, "wrong password type");
		}
	}
}

static void a_hash_is_not_its_own_password(void **state)
{
	static const char *const secrets[] = {MD5_SECRET, SCRAM_SECRET};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(secrets); i++) {
		begin(&current, VERIFY_PLAIN, secrets[i], NULL);
		to_verifier(&current,
		            (struct span){(const uint8_t *)secrets[i], strlen(secrets[i]) + 1});
		assert_failed(&current.server, "password authentication failed");
	}
}

static void trust_needs_a_known_user(void **state)
{
	(void)state;
	assert_true(log_in(VERIFY_TRUST, "", NULL));
	assert_false(log_in(VERIFY_TRUST, NULL, NULL));
	assert_failed(&current.server, "\"trust\" authentication failed");
}

static void an_unknown_user_fails_like_a_wrong_password(void **state)
{
	static const char *const causes[][2] = {{NULL, "no such user"},
	                                        {"", "the user has no password"}};

	(void)state;
	for (enum verifier_method method = VERIFY_PLAIN; method <= VERIFY_SCRAM; method++) {
		begin(&current, method, PASSWORD, "guess");
		int messages = pass_messages(&current, 10);
		struct error wrong = current.server.err;

		assert_string_equal(verifier_hidden_cause(current.verifier), "wrong password");
		for (size_t i = 0; i < ARRAY_LENGTH(causes); i++) {
			begin(&current, method, causes[i][0], "guess");
			assert_int_equal(pass_messages(&current, 10), messages);
			assert_int_equal(current.server.verdict, AUTH_FAILED);
			assert_string_equal(current.server.err.text, wrong.text);
			assert_string_equal(current.server.err.sqlstate, wrong.sqlstate);
			assert_string_equal(verifier_hidden_cause(current.verifier), causes[i][1]);
		}
	}
}

static void the_md5_of_no_password_admits_nobody(void **state)
{
	/* md5("" + "alice") */
	static const char offered[] = "md56384e2b2184bcbf58eccf10ca7a6563c";

	(void)state;
	assert_false(log_in(VERIFY_MD5, "", offered));
	assert_false(log_in(VERIFY_MD5, NULL, offered));
}

static void an_unknown_user_is_shown_a_steady_salt_and_a_fresh_nonce(void **state)
{
	char salts[2][SECRET_SIZE];
	char nonces[2][SECRET_SIZE];

	(void)state;
	for (int known = 0; known < 2; known++) {
		begin(&current, VERIFY_SCRAM, known ? PASSWORD : NULL, "guess");
		pass_messages(&current, 2);
		server_first_attribute('s', salts[known]);
		server_first_attribute('r', nonces[known]);
	}
	assert_string_equal(salts[0], salts[1]);
	assert_memory_not_equal(nonces[0], nonces[1], 24);
	assert_string_not_equal(nonces[0] + 24, nonces[1] + 24);
}

static void pass_through_waits_for_a_client_that_knows_the_password(void **state)
{
	static const char *const passwords[] = {
		[VERIFY_PLAIN] = "one", [VERIFY_MD5] = "two", [VERIFY_SCRAM] = "three"};
	char secret[SECRET_SIZE];
	char resalted[SECRET_SIZE];

	(void)state;
	for (enum verifier_method method = VERIFY_PLAIN; method <= VERIFY_SCRAM; method++) {
		make_scram_secret(passwords[method], "c2FsdA==", secret);
		make_scram_secret(passwords[method], "b3RoZXI=", resalted);
		assert_false(log_in(method, secret, "guess"));
		assert_false(log_in(VERIFY_SCRAM, secret, secret));
		assert_failed(&current.client, "only after a client");

		assert_true(log_in(method, secret, passwords[method]));
		assert_true(log_in(VERIFY_SCRAM, secret, secret));
		assert_int_equal(current.client.jobs + current.server.jobs, 0);

		assert_false(log_in(VERIFY_SCRAM, resalted, secret));
		assert_failed(&current.client, "another salt");
	}
}

static void a_right_password_is_derived_once_and_a_wrong_one_is_not_kept(void **state)
{
	char secret[SECRET_SIZE];

	(void)state;
	make_scram_secret("kept", "c2FsdA==", secret);
	for (int round = 0; round < 2; round++) {
		assert_true(log_in(VERIFY_PLAIN, secret, "kept"));
		assert_int_equal(current.server.jobs, round == 0);
		assert_false(log_in(VERIFY_PLAIN, secret, "not kept"));
		assert_int_equal(current.server.jobs, 1);

		assert_false(log_in(VERIFY_SCRAM, "the server's", "the client's"));
		assert_int_equal(current.server.jobs, round == 0);
		assert_int_equal(current.client.jobs, round == 0);
	}
}

static void a_changed_password_does_not_find_the_old_keys(void **state)
{
	(void)state;
	assert_true(log_in(VERIFY_SCRAM, "old", "old"));
	assert_false(log_in(VERIFY_SCRAM, "new", "old"));
	assert_true(log_in(VERIFY_SCRAM, "new", "new"));
}

static void start_a_job(void)
{
	begin(&current, VERIFY_PLAIN, SCRAM_SECRET, "guess");
	pass_messages(&current, 1);
	assert_int_equal(verifier_receive(current.verifier, 'p', first_body(&current.client.out),
	                                  &current.server.out, &current.server.err),
	                 AUTH_DERIVE);
}

static void a_job_may_be_abandoned_at_any_point(void **state)
{
	(void)state;
	start_a_job();
	start_a_job();

	struct auth_job *job = verifier_take_job(current.verifier);

	end(&current);
	auth_job_run(job);
	auth_job_free(job);

	start_a_job();
	current.server.verdict =
		verifier_resume(current.verifier, verifier_take_job(current.verifier),
	                        &current.server.out, &current.server.err);
	assert_failed(&current.server, "never derived");
}

static void a_secret_with_too_many_iterations_starts_no_job(void **state)
{
	(void)state;
	assert_false(
		log_in(VERIFY_PLAIN, "SCRAM-SHA-256$1000001:AA==$" ZERO_KEY ":" ZERO_KEY, "x"));
	assert_int_equal(current.server.jobs, 0);
	assert_non_null(strstr(verifier_hidden_cause(current.verifier), "iterations"));
}

static void a_bad_password_message_is_refused(void **state)
{
	static const uint8_t zeros[AUTH_LONGEST_PASSWORD + 2];
	const struct {
		struct span body;
		const char *words;
	} cases[] = {
		{span_of_text(PASSWORD), "packet size"},           {{zeros, 0}, "packet size"},
		{{zeros, 1}, "empty password returned by client"}, {{zeros, 2}, "packet size"},
		{{zeros, sizeof(zeros)}, "longer than"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		begin(&current, VERIFY_PLAIN, PASSWORD, NULL);
		to_verifier(&current, cases[i].body);
		assert_failed(&current.server, cases[i].words);
	}
	begin(&current, VERIFY_SCRAM, PASSWORD, NULL);
	assert_int_equal(verifier_longest_body(current.verifier), 1024);
	current.server.verdict = verifier_receive(current.verifier, 'Q', span_of_text(""),
	                                          &current.server.out, &current.server.err);
	assert_failed(&current.server, "message type 81");
}

static void a_bad_client_first_message_is_refused(void **state)
{
	static const char *const cases[][2] = {
		{"", "flag"},
		{"x,,n=,r=a", "flag"},
		{"p=tls-server-end-point,,n=,r=a", "channel binding"},
		{"n,a=bob,n=,r=a", "authorization identity"},
		{"n,,m=x,n=,r=a", "extension"},
		{"n", "nonce"},
		{"n,,r=a", "nonce"},
		{"n,,n=,r=", "nonce"},
		{"n,,n=,r=a b", "nonce"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		client_starts_sasl(SCRAM_MECHANISM, cases[i][0]);
		assert_failed(&current.server, cases[i][1]);
	}
	client_starts_sasl(SCRAM_MECHANISM "-PLUS", "n,,n=,r=a");
	assert_failed(&current.server, "mechanism");
}

static void the_client_first_message_may_follow_an_empty_challenge(void **state)
{
	char nonce[SECRET_SIZE];

	(void)state;
	client_starts_sasl(SCRAM_MECHANISM, NULL);
	assert_int_equal(first_body(&current.server.out).length, 4);
	buffer_free(&current.server.out);
	to_verifier(&current, span_of_text("n,,n=,r=abc"));
	server_first_attribute('r', nonce);
	assert_memory_equal(nonce, "abc", 3);
}

static void the_client_final_message_must_repeat_the_header_and_the_nonce(void **state)
{
	/* The first message; the last, before and after the nonce; the error. */
	static const char *const cases[][4] = {
		{"n,,n=,r=a", "c=eSws,r=", ",p=" ZERO_KEY, "channel-binding"},
		{"y,,n=,r=a", "c=biws,r=", ",p=" ZERO_KEY, "channel-binding"},
		{"n,,n=,r=a", "c=biws,r=", "x,p=" ZERO_KEY, "nonce does not match"},
		{"n,,n=,r=a", "c=biws,r=", "", "malformed"},
		{"n,,n=,r=a", "c=biws,r=", ",p=AAAA", "malformed"},
		{"n,,n=,r=a", "c=biws,r=", ",p=" ZERO_KEY ",", "malformed"},
		{"n,,n=,r=a", "r=", ",p=" ZERO_KEY, "malformed"},
		{"y,,n=*,r=a,x=1", "c=eSws,r=", ",x=1,p=" ZERO_KEY, "SASL authentication failed"},
	};
	char nonce[SECRET_SIZE];
	char message[2 * SECRET_SIZE];

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		client_starts_sasl(SCRAM_MECHANISM, cases[i][0]);
		server_first_attribute('r', nonce);
		snprintf(message, sizeof(message), "%s%s%s", cases[i][1], nonce, cases[i][2]);
		to_verifier(&current, span_of_text(message));
		assert_failed(&current.server, cases[i][3]);
	}
}

static void a_server_cannot_leave_scram_or_skip_its_proof(void **state)
{
	static const struct {
		int messages_before;
		uint32_t request;
		const char *data;
		const char *words;
	} cases[] = {
		{0, REQUEST_GSS, "", "GSSAPI"},
		{0, REQUEST_SSPI, "", "SSPI"},
		{0, 99, "", "(99)"},
		{0, REQUEST_SASL, "OAUTHBEARER", "OAUTHBEARER"},
		{0, REQUEST_MD5, "abc", "malformed"},
		{0, REQUEST_OK, "x", "malformed"},
		{0, REQUEST_SASL_FINAL, "v=" ZERO_KEY, "out of turn"},
		{1, REQUEST_OK, "", "AuthenticationOk out of turn"},
		{1, REQUEST_PASSWORD, "", "out of turn"},
		{1, REQUEST_SASL_CONTINUE, "r=0123456789012345678901234,s=AA==,i=1", "nonce"},
		{3, REQUEST_OK, "", "AuthenticationOk out of turn"},
		{3, REQUEST_SASL_FINAL, "v=" ZERO_KEY, "signature is wrong"},
		{3, REQUEST_SASL_FINAL, "e=invalid-proof", "invalid-proof"},
		{5, REQUEST_PASSWORD, "", "out of turn"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		begin(&current, VERIFY_SCRAM, PASSWORD, PASSWORD);
		pass_messages(&current, cases[i].messages_before);
		server_sends(cases[i].request, cases[i].data);
		assert_failed(&current.client, cases[i].words);
	}
}

static void a_server_cannot_ask_for_absurd_salting(void **state)
{
	static const char *const cases[][2] = {
		{"s=AA==,i=1000001", "limit is 1000000"},
		{"s=AA==,i=0", "malformed"},
		{"s=AA==,i=-1", "malformed"},
		{"s=,i=1", "malformed"},
		{"i=1", "malformed"},
	};
	char nonce[SECRET_SIZE];
	char message[2 * SECRET_SIZE];

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		begin(&current, VERIFY_SCRAM, PASSWORD, PASSWORD);
		pass_messages(&current, 2);
		server_first_attribute('r', nonce);
		snprintf(message, sizeof(message), "r=%s,%s", nonce, cases[i][0]);
		server_sends(REQUEST_SASL_CONTINUE, message);
		assert_failed(&current.client, cases[i][1]);
	}
}

static void no_damaged_message_ends_in_a_login(void **state)
{
	unsigned seed = 1;

	(void)state;
	for (int round = 0; round < 3000; round++) {
		begin(&current, VERIFY_SCRAM, PASSWORD, PASSWORD);
		pass_messages(&current, 1 + rand_r(&seed) % 5);

		struct buffer *queue = next_queue(&current);
		struct span body = first_body(queue);
		size_t at = (size_t)(rand_r(&seed) % 1000) * body.length / 1000;

		if (round % 2)
			body.length = at;
		else
			buffer_bytes(queue)[5 + at] ^= (uint8_t)(1 + rand_r(&seed) % 255);
		deliver(&current, queue, body);
		assert_false(finish(&current));
	}
}

static void *log_in_often(void *successes)
{
	struct login login = {0};
	char password[32];

	for (int i = 0; i < 200; i++) {
		snprintf(password, sizeof(password), "shared %d", i / 2);
		begin(&login, VERIFY_SCRAM, password, password);
		*(int *)successes += finish(&login);
	}
	end(&login);
	return NULL;
}

static void threads_share_the_keyring(void **state)
{
	pthread_t threads[4];
	int successes[ARRAY_LENGTH(threads)] = {0};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, log_in_often, &successes[i]), 0);
	for (size_t i = 0; i < ARRAY_LENGTH(threads); i++) {
		assert_int_equal(pthread_join(threads[i], NULL), 0);
		assert_int_equal(successes[i], 200);
	}
}

static bool log_in_bound(enum verifier_method method, const char *at_server, const char *at_client,
                         bool is_required)
{
	begin_bound(&current, method, "secret", "secret", (const char *[]){at_server, at_client},
	            is_required);
	return finish(&current);
}

static void a_login_is_bound_only_to_the_channel_that_both_ends_see(void **state)
{
	(void)state;
	assert_true(log_in_bound(VERIFY_SCRAM, "one", "one", true));
	assert_true(log_in_bound(VERIFY_SCRAM, "one", "", false));
	assert_true(log_in_bound(VERIFY_SCRAM, "", "one", false));
	assert_false(log_in_bound(VERIFY_SCRAM, "one", "another", false));
	assert_failed(&current.server, "channel binding check failed");
}

static void a_prover_that_must_bind_answers_nothing_else(void **state)
{
	(void)state;
	for (enum verifier_method method = VERIFY_TRUST; method <= VERIFY_SCRAM; method++) {
		assert_false(log_in_bound(method, "", "one", true));
		assert_failed(&current.client, "channel_binding is require");
		assert_int_equal(buffer_length(&current.client.out), 0);
	}
}

static void the_binding_flag_must_agree_with_the_mechanism(void **state)
{
	static const char *const cases[][3] = {
		{SCRAM_BOUND_MECHANISM, "n,,n=,r=a", "needs the channel binding"},
		{SCRAM_BOUND_MECHANISM, "p=tls-unique,,n=,r=a", "needs the channel binding"},
		{SCRAM_MECHANISM, "p=tls-server-end-point,,n=,r=a", "unexpected channel-binding"},
		{SCRAM_MECHANISM, "y,,n=,r=a", "negotiation error"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		begin_bound(&current, VERIFY_SCRAM, "secret", "", (const char *[]){"one", ""},
		            false);
		client_sends_initial_response(cases[i][0], cases[i][1]);
		assert_failed(&current.server, cases[i][2]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_password_passes_every_method_that_the_stored_secret_can_check),
		cmocka_unit_test(a_secret_answers_only_the_methods_that_it_can),
		cmocka_unit_test(a_hash_is_not_its_own_password),
		cmocka_unit_test(trust_needs_a_known_user),
		cmocka_unit_test(an_unknown_user_fails_like_a_wrong_password),
		cmocka_unit_test(the_md5_of_no_password_admits_nobody),
		cmocka_unit_test(an_unknown_user_is_shown_a_steady_salt_and_a_fresh_nonce),
		cmocka_unit_test(pass_through_waits_for_a_client_that_knows_the_password),
		cmocka_unit_test(a_right_password_is_derived_once_and_a_wrong_one_is_not_kept),
		cmocka_unit_test(a_changed_password_does_not_find_the_old_keys),
		cmocka_unit_test(a_job_may_be_abandoned_at_any_point),
		cmocka_unit_test(a_secret_with_too_many_iterations_starts_no_job),
		cmocka_unit_test(a_bad_password_message_is_refused),
		cmocka_unit_test(a_bad_client_first_message_is_refused),
		cmocka_unit_test(the_client_first_message_may_follow_an_empty_challenge),
		cmocka_unit_test(the_client_final_message_must_repeat_the_header_and_the_nonce),
		cmocka_unit_test(a_server_cannot_leave_scram_or_skip_its_proof),
		cmocka_unit_test(a_server_cannot_ask_for_absurd_salting),
		cmocka_unit_test(no_damaged_message_ends_in_a_login),
		cmocka_unit_test(a_login_is_bound_only_to_the_channel_that_both_ends_see),
		cmocka_unit_test(a_prover_that_must_bind_answers_nothing_else),
		cmocka_unit_test(the_binding_flag_must_agree_with_the_mechanism),
		cmocka_unit_test(threads_share_the_keyring),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
