/* test_auth_bad_peers.c - the verifier and the prover against peers that break the rules. */
#include "auth_login.h"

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
		cmocka_unit_test(a_bad_password_message_is_refused),
		cmocka_unit_test(a_bad_client_first_message_is_refused),
		cmocka_unit_test(the_client_first_message_may_follow_an_empty_challenge),
		cmocka_unit_test(the_client_final_message_must_repeat_the_header_and_the_nonce),
		cmocka_unit_test(a_server_cannot_leave_scram_or_skip_its_proof),
		cmocka_unit_test(a_server_cannot_ask_for_absurd_salting),
		cmocka_unit_test(no_damaged_message_ends_in_a_login),
		cmocka_unit_test(the_binding_flag_must_agree_with_the_mechanism),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
