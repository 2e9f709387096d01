/* test_auth.c - the verifier and the prover against each other. */
#include <pthread.h>

#include "auth_login.h"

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
		cmocka_unit_test(threads_share_the_keyring),
		cmocka_unit_test(a_login_is_bound_only_to_the_channel_that_both_ends_see),
		cmocka_unit_test(a_prover_that_must_bind_answers_nothing_else),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
