/* Two TLS streams that talk to each other on one loop. send() is replaced by one that counts. */
#include <errno.h>
#include <openssl/pem.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "pgsluice/net/side.h"
#include "pgsluice/net/stream.h"
#include "pgsluice/net/tls.h"

#include "loop.h"

static int sends;
static size_t most_per_send;

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
	sends++;
	return sendto(fd, buf, n < most_per_send ? n : most_per_send, flags, NULL, 0);
}

static char pem_path[] = "/tmp/test-stream-tls-XXXXXX";
static uint8_t noise[4 * 1024 * 1024];

static struct end {
	struct stream stream;
	struct buffer heard;
	bool pauses; /* at each offer, and uses nothing */
	int drains;
	int ends;
} caller, callee;

static size_t on_data(struct stream *stream, struct span bytes)
{
	struct end *end = CONTAINER_OF(stream, struct end, stream);

	if (end->pauses) {
		stream_pause(stream);
		return 0;
	}
	buffer_append(&end->heard, bytes.bytes, bytes.length);
	return bytes.length;
}

static void on_drained(struct stream *stream)
{
	CONTAINER_OF(stream, struct end, stream)->drains++;
}

static void on_end(struct stream *stream, const struct error *err)
{
	assert_null(err);
	CONTAINER_OF(stream, struct end, stream)->ends++;
}

/* One self-signed certificate and its key, which serve both ends and as their authority. */
static void write_pem(FILE *file)
{
	EVP_PKEY *key = EVP_EC_gen("prime256v1");
	X509 *certificate = X509_new();
	X509_NAME *name = X509_get_subject_name(certificate);

	X509_NAME_add_entry_by_txt(name, "O", MBSTRING_UTF8, (const uint8_t *)"A, B", -1, -1, 0);
	X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_UTF8, (const uint8_t *)"10.1.2.3", -1, -1,
	                           0);
	X509_set_issuer_name(certificate, name);
	X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
	X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
	X509_set_pubkey(certificate, key);
	X509_sign(certificate, key, EVP_sha384());
	PEM_write_X509(file, certificate);
	PEM_write_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL);
	X509_free(certificate);
	EVP_PKEY_free(key);
}

static void open_end(struct end *end, int fd, bool accepts)
{
	static const struct stream_handler handler = {on_data, on_drained, on_end, NULL};
	struct tls_options options = {accepts,  accepts ? TLS_CHECK_CHAIN : TLS_CHECK_HOST,
	                              pem_path, pem_path,
	                              pem_path, "",
	                              "",       "",
	                              "",       false};
	struct error err;
	struct tls_context *context = tls_context_new(&options, &err);

	assert_non_null(context);
	*end = (struct end){0};
	stream_open(&end->stream, fd, &handler);
	stream_start_tls(&end->stream,
	                 accepts ? tls_accept(context, true) : tls_connect(context, "10.1.2.3"),
	                 (struct span){0});
	tls_context_free(context);
}

static void open_both(void)
{
	int fds[2];

	assert_return_code(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), errno);
	open_end(&caller, fds[0], false);
	open_end(&callee, fds[1], true);
}

static void close_both(void)
{
	stream_close(&caller.stream);
	stream_close(&callee.stream);
}

static void say_hello(void)
{
	stream_send(&caller.stream, span_of_text("hello"));
}

static int set_up(void **state)
{
	most_per_send = SIZE_MAX;
	assert_int_equal(loop_create(state), 0);
	loop_do(open_both);
	loop_do(say_hello);
	LOOP_UNTIL(buffer_length(&callee.heard) == strlen("hello"));
	buffer_free(&callee.heard);
	sends = 0;
	return 0;
}

static int tear_down(void **state)
{
	loop_do(close_both);
	buffer_free(&callee.heard);
	return loop_free(state);
}

static void assert_hears_noise(size_t length)
{
	LOOP_UNTIL(buffer_length(&callee.heard) >= length);
	assert_true(span_equals(buffer_span(&callee.heard), (struct span){noise, length}));
}

static void send_in_small_pieces(void)
{
	for (size_t i = 0; i < 100; i++)
		stream_send(&caller.stream, (struct span){noise + i * 1000, 1000});
}

TEST(a_turns_records_leave_in_one_send)
{
	loop_do(send_in_small_pieces);
	assert_int_equal(sends, 1);
	assert_hears_noise(100000);
}

static void send_noise_and_finish(void)
{
	stream_send(&caller.stream, (struct span){noise, 10});
	stream_send(&caller.stream, (struct span){noise + 10, sizeof(noise) - 10});
	assert_true(stream_is_full(&caller.stream));
	stream_finish(&caller.stream);
}

TEST(stuck_output_arrives_whole_and_before_the_end)
{
	most_per_send = 9973;
	loop_do(send_noise_and_finish);
	LOOP_UNTIL(callee.ends == 1);
	assert_int_equal(buffer_length(&callee.heard), sizeof(noise));
	assert_hears_noise(sizeof(noise));
	assert_int_equal(caller.drains, 1);
}

static void say_hello_and_close(void)
{
	say_hello();
	stream_close(&caller.stream);
}

static void move_and_resume(void)
{
	stream_detach(&callee.stream);
	stream_attach(&callee.stream);
	callee.pauses = false;
	stream_resume(&callee.stream);
}

TEST(input_that_came_with_close_notify_outlasts_a_pause_and_a_move)
{
	callee.pauses = true;
	loop_do(say_hello_and_close);
	LOOP_UNTIL(stream_has_input(&callee.stream));
	loop_turn();
	assert_int_equal(callee.ends, 0);
	loop_do(move_and_resume);
	LOOP_UNTIL(callee.ends == 1);
	assert_string_equal(buffer_text(&callee.heard), "hello");
}

TEST(any_part_of_a_record_counts_as_more_coming)
{
	most_per_send = 1;
	loop_do(say_hello);
	while (buffer_length(&callee.heard) == 0) {
		assert_true(stream_has_more_coming(&callee.stream));
		most_per_send = !poll(&(struct pollfd){callee.stream.fd, POLLIN, 0}, 1, 0);
		loop_turn();
	}
	assert_false(stream_has_more_coming(&callee.stream));
}

TEST(the_peers_names_and_the_binding_are_known)
{
	uint8_t spaces[2][TLS_LONGEST_BINDING];
	struct span binding = tls_binding(stream_tls(&callee.stream), spaces[0]);
	struct tls_names names;
	struct error err;

	assert_int_equal(binding.length, 384 / 8);
	assert_true(span_equals(binding, tls_binding(stream_tls(&caller.stream), spaces[1])));
	assert_true(tls_peer_names(stream_tls(&callee.stream), &names, &err));
	assert_string_equal(names.common_name, "10.1.2.3");
	assert_string_equal(names.subject, "CN=10.1.2.3,O=A\\, B");
	assert_false(tls_peer_names(NULL, &names, &err));
}

#define TLS_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TLS_TEST(a_turns_records_leave_in_one_send),
		TLS_TEST(stuck_output_arrives_whole_and_before_the_end),
		TLS_TEST(input_that_came_with_close_notify_outlasts_a_pause_and_a_move),
		TLS_TEST(any_part_of_a_record_counts_as_more_coming),
		TLS_TEST(the_peers_names_and_the_binding_are_known),
	};
	FILE *file = fdopen(mkstemp(pem_path), "w");

	INVARIANT(file);
	write_pem(file);
	INVARIANT(fclose(file) == 0);
	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (uint8_t)(i * 31 + i / 251);

	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	side_stop();
	unlink(pem_path);
	return failures;
}
