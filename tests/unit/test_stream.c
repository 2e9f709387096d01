/* Streams over real loopback sockets. A few system calls are replaced by ones that count. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "pgsluice/net/socket.h"
#include "pgsluice/net/stream.h"

#include "loop.h"

#define MEGABYTE ((size_t)1024 * 1024)

static struct calls {
	int epoll_ctl;
	int sends;
	int last_ready; /* how many descriptors the last wait found, the doorbell included */
	bool refuse_epoll_add;
} calls;

int epoll_ctl(int epfd, int op, int fd, struct epoll_event *event)
{
	calls.epoll_ctl++;
	if (calls.refuse_epoll_add && op == EPOLL_CTL_ADD) {
		errno = ENOSPC;
		return -1;
	}
	return (int)syscall(SYS_epoll_ctl, epfd, op, fd, event);
}

int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
	return calls.last_ready = epoll_pwait(epfd, events, maxevents, timeout, NULL);
}

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
	calls.sends++;
	return sendto(fd, buf, n, flags, NULL, 0);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	calls.sends++;
	return syscall(SYS_sendmsg, fd, message, flags);
}

static struct stream stream;
static int ours;
static int peer;
static uint8_t noise[8 * MEGABYTE];

/* What the handler does, and what it has seen. */
static struct script {
	size_t unit;         /* it uses input in whole units of this size */
	void (*react)(void); /* inside on_data, before the bytes are read */
	struct buffer used;
	int offers;
	int drains;
	int ends;
	int hangups;
	struct error why;
} seen;

static size_t on_data(struct stream *self, struct span bytes)
{
	size_t used = bytes.length - bytes.length % seen.unit;

	assert_ptr_equal(self, &stream);
	seen.offers++;
	if (seen.react)
		seen.react();
	buffer_append(&seen.used, bytes.bytes, used);
	return used;
}

static void on_drained(struct stream *self __attribute__((unused)))
{
	seen.drains++;
}

static void on_end(struct stream *self __attribute__((unused)), const struct error *err)
{
	seen.ends++;
	if (err)
		seen.why = *err;
}

static void on_hangup(struct stream *self __attribute__((unused)))
{
	seen.hangups++;
}

static const struct stream_handler watchful = {on_data, on_drained, on_end, on_hangup};
static const struct stream_handler patient = {on_data, on_drained, on_end, NULL};

/* Actions */

static void open_it(void)
{
	stream_open(&stream, ours, &watchful);
}

#define ACTION(name, call)                                                                         \
	static void name(void)                                                                     \
	{                                                                                          \
		call;                                                                              \
	}

ACTION(close_it, stream_close(&stream))
ACTION(pause_it, stream_pause(&stream))
ACTION(resume_it, stream_resume(&stream))
ACTION(finish_it, stream_finish(&stream))
ACTION(detach_it, stream_detach(&stream))
ACTION(attach_it, stream_attach(&stream))
ACTION(say_hello, stream_send(&stream, span_of_text("hello")))
ACTION(send_noise, stream_send(&stream, (struct span){noise, sizeof(noise)}))

/* The peer */

static int bound_socket(struct address *address)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr_in any_port = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};

	assert_return_code(bind(fd, (struct sockaddr *)&any_port, sizeof(any_port)), errno);
	address_of_self(fd, address);
	return fd;
}

static void connect_pair(void)
{
	struct address address;
	struct error err;
	int door = bound_socket(&address);

	assert_return_code(listen(door, 1), errno);
	ours = socket_connect(&address, &(struct tcp_options){0}, &err);
	peer = accept(door, NULL, NULL);
	assert_true(ours >= 0 && peer >= 0);
	close(door);
}

static void await(int fd, short events)
{
	assert_int_equal(poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1), 1);
}

static void peer_says(const char *text)
{
	assert_int_equal(write(peer, text, strlen(text)), strlen(text));
	await(ours, POLLIN);
}

static void peer_hears(const void *expected, size_t length)
{
	static uint8_t piece[MEGABYTE];

	for (size_t done = 0; done < length; loop_turn()) {
		size_t most = length - done < sizeof(piece) ? length - done : sizeof(piece);
		ssize_t got = recv(peer, piece, most, MSG_DONTWAIT);

		if (got < 0 && errno == EAGAIN)
			continue;
		assert_true(got > 0);
		assert_memory_equal(piece, (const uint8_t *)expected + done, got);
		done += (size_t)got;
	}
}

static void peer_hears_a_clean_end(void)
{
	char byte;

	assert_int_equal(read(peer, &byte, 1), 0);
}

static void peer_closes(void)
{
	close(peer);
	peer = -1;
	await(ours, POLLRDHUP);
}

static void peer_resets(void)
{
	struct linger at_once = {.l_onoff = 1};

	setsockopt(peer, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	peer_closes();
}

static void assert_used(const char *text)
{
	assert_string_equal(buffer_text(&seen.used), text);
}

static void assert_loop_is_idle(void)
{
	for (int i = 0; i < 3; i++)
		loop_turn();
	assert_int_equal(calls.last_ready, 1);
}

static int set_up(void **state)
{
	seen = (struct script){.unit = 1};
	calls = (struct calls){0};
	assert_int_equal(loop_create(state), 0);
	connect_pair();
	loop_do(open_it);
	return 0;
}

static int tear_down(void **state)
{
	loop_do(close_it);
	if (peer >= 0)
		close(peer);
	buffer_free(&seen.used);
	return loop_free(state);
}

/* Cost */

static void reply_twice_and_pause(void)
{
	say_hello();
	say_hello();
	pause_it();
}

TEST(a_round_trip_with_a_pause_costs_one_send_and_no_epoll_ctl)
{
	seen.react = reply_twice_and_pause;
	calls = (struct calls){0};
	for (int trip = 1; trip <= 10; trip++) {
		peer_says("?");
		peer_hears("hellohello", 10);
		loop_do(resume_it);
		assert_int_equal(calls.sends, trip);
	}
	assert_int_equal(calls.epoll_ctl, 0);
	assert_null(stream.in.memory);
	assert_null(stream.out.memory);
	assert_true(sizeof(struct stream) <= 224);
}

static void send_header_and_body(void)
{
	say_hello();
	stream_send(&stream, (struct span){noise, 16384});
	assert_null(stream.out.memory);
}

TEST(a_large_span_is_sent_uncopied_together_with_what_precedes_it)
{
	loop_do(send_header_and_body);
	assert_int_equal(calls.sends, 1);
	peer_hears("hello", 5);
	peer_hears(noise, 16384);
}

/* Input */

TEST(unused_input_is_offered_again_with_what_follows)
{
	seen.unit = 4;
	peer_says("abcdef");
	loop_turn();
	assert_used("abcd");
	assert_true(stream_has_input(&stream));
	peer_says("gh");
	loop_turn();
	assert_used("abcdefgh");
	assert_false(stream_has_input(&stream));
}

TEST(messages_of_any_size_arrive_whole_however_they_are_cut)
{
	static const size_t units[] = {5, 4096, 4097, 70000, 3 * MEGABYTE};
	unsigned seed = 1;

	for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
		size_t total = 6 * MEGABYTE - 6 * MEGABYTE % units[i];

		seen.unit = units[i];
		buffer_free(&seen.used);
		for (size_t sent = 0; buffer_length(&seen.used) < total; loop_turn()) {
			size_t cut = (size_t)rand_r(&seed) % 100000;
			ssize_t took = send(peer, noise + sent,
			                    cut < total - sent ? cut : total - sent, MSG_DONTWAIT);

			sent += took > 0 ? (size_t)took : 0;
		}
		assert_int_equal(memcmp(buffer_bytes(&seen.used), noise, total), 0);
	}
}

TEST(one_read_takes_no_more_than_the_read_limit)
{
	stream.read_limit = 3;
	peer_says("abcdef");
	loop_turn();
	assert_used("abc");
}

TEST(a_paused_stream_is_silent_and_idle_until_resumed)
{
	const struct stream_handler *handlers[] = {&watchful, &patient};

	for (int i = 0; i < 2; i++) {
		stream.handler = handlers[i];
		loop_do(pause_it);
		peer_says("x");
		assert_loop_is_idle();
		assert_int_equal(seen.offers, i);
		loop_do(resume_it);
		LOOP_UNTIL(seen.offers > i);
	}
	assert_used("xx");
	assert_int_equal(seen.hangups, 0);
}

static void keep_input_and_pause(const char *text)
{
	seen.unit = 1000;
	seen.react = pause_it;
	peer_says(text);
	loop_turn();
	assert_used("");
	seen.unit = 1;
	seen.react = NULL;
}

TEST(resuming_offers_unused_input_in_the_same_turn)
{
	keep_input_and_pause("abc");
	loop_do(resume_it);
	assert_used("abc");
}

TEST(unused_input_precedes_an_end_that_comes_in_the_turn_of_the_resume)
{
	struct loop_action resume = {.task.run = loop_run_action, .act = resume_it};

	keep_input_and_pause("abc");
	loop_turn();
	worker_post(loop, &resume.task);
	peer_closes();
	loop_turn();
	assert_used("abc");
	assert_int_equal(seen.ends, 1);
}

TEST(a_handler_may_close_its_stream_and_go_on_reading_the_bytes)
{
	keep_input_and_pause("abc");
	seen.react = close_it;
	loop_do(resume_it);
	assert_used("abc");
	assert_int_equal(stream.fd, -1);
	loop_do(say_hello);
	peer_hears_a_clean_end();
}

static void reconnect(void)
{
	close_it();
	close(peer);
	connect_pair();
	open_it();
	seen.react = NULL;
}

TEST(a_stream_reopened_by_its_handler_inherits_no_input)
{
	seen.unit = 2;
	seen.react = reconnect;
	peer_says("abc");
	loop_turn();
	peer_says("de");
	loop_turn();
	assert_used("abde");
}

/* Ends */

TEST(the_end_is_reported_once_and_output_still_flows)
{
	shutdown(peer, SHUT_WR);
	LOOP_UNTIL(seen.ends);
	assert_string_equal(seen.why.text, "");
	loop_do(say_hello);
	peer_hears("hello", 5);
	assert_loop_is_idle();
	assert_int_equal(seen.ends, 1);
}

static void assert_hangup_is_seen_behind_unread_input(void (*hang_up)(void))
{
	loop_do(pause_it);
	peer_says("unread");
	assert_loop_is_idle();
	hang_up();
	loop_turn();
	assert_int_equal(seen.hangups, 1);
	loop_do(resume_it);
	assert_loop_is_idle();
	assert_int_equal(seen.offers + seen.ends + seen.hangups, 1);
}

TEST(a_paused_stream_sees_a_close)
{
	assert_hangup_is_seen_behind_unread_input(peer_closes);
}

TEST(a_paused_stream_sees_a_reset)
{
	assert_hangup_is_seen_behind_unread_input(peer_resets);
}

TEST(without_on_hangup_the_end_waits_for_the_resume)
{
	stream.handler = &patient;
	loop_do(pause_it);
	peer_says("last");
	peer_resets();
	assert_loop_is_idle();
	assert_int_equal(seen.ends, 0);
	loop_do(resume_it);
	LOOP_UNTIL(seen.ends);
	assert_used("last");
	assert_non_null(strstr(seen.why.text, "reset"));
}

static void fill_up(void)
{
	send_noise();
	assert_true(stream_is_full(&stream));
}

TEST(a_failed_write_releases_the_feeder_and_delivers_the_input_before_the_error)
{
	stream.handler = &patient;
	loop_do(pause_it);
	loop_do(fill_up);
	peer_says("FATAL");
	peer_resets();
	LOOP_UNTIL(seen.drains);
	loop_do(send_noise);
	assert_null(stream.out.memory);
	assert_loop_is_idle();
	loop_do(resume_it);
	LOOP_UNTIL(seen.ends);
	assert_used("FATAL");
	assert_string_not_equal(seen.why.text, "");
}

TEST(a_refused_connection_ends_with_the_reason)
{
	struct address address;
	struct error err;
	int deaf = bound_socket(&address);

	loop_do(close_it);
	ours = socket_connect(&address, &(struct tcp_options){0}, &err);
	assert_true(ours >= 0);
	loop_do(open_it);
	LOOP_UNTIL(seen.ends);
	assert_non_null(strstr(seen.why.text, "refused"));
	close(deaf);
}

TEST(a_stream_that_cannot_be_watched_ends_with_an_error)
{
	loop_do(detach_it);
	calls.refuse_epoll_add = true;
	loop_do(attach_it);
	assert_int_equal(seen.ends, 1);
	assert_string_equal(seen.why.sqlstate, SQLSTATE_OUT_OF_MEMORY);
}

static void write_half_a_message(void)
{
	say_hello();
	assert_null(buffer_reserve(stream_output(&stream), SIZE_MAX));
	send_noise();
}

TEST(a_failed_buffer_ends_the_stream_and_writes_nothing)
{
	loop_do(write_half_a_message);
	assert_int_equal(seen.ends, 1);
	assert_string_equal(seen.why.sqlstate, SQLSTATE_OUT_OF_MEMORY);
	loop_do(close_it);
	peer_hears_a_clean_end();
}

static void expect_it_ended(struct task *task __attribute__((unused)))
{
	assert_int_equal(seen.ends, 1);
}

static void fail_to_keep_input(void)
{
	static struct task later = {.run = expect_it_ended};

	assert_null(buffer_reserve(&stream.in, SIZE_MAX));
	worker_defer(&later);
}

TEST(input_that_cannot_be_kept_ends_the_stream_before_anybody_looks_for_it)
{
	seen.unit = 100;
	seen.react = fail_to_keep_input;
	peer_says("hello");
	LOOP_UNTIL(seen.ends > 0);
	assert_string_equal(seen.why.sqlstate, SQLSTATE_OUT_OF_MEMORY);
}

static void say_hello_and_close(void)
{
	say_hello();
	close_it();
}

TEST(closing_with_unread_input_delivers_the_last_words_without_a_reset)
{
	int unread = 0;

	loop_do(pause_it);
	assert_int_equal(write(peer, noise, 50000), 50000);
	LOOP_UNTIL(ioctl(ours, FIONREAD, &unread) == 0 && unread == 50000);
	loop_do(say_hello_and_close);
	peer_hears("hello", 5);
	peer_hears_a_clean_end();
}

/* Output */

TEST(stuck_output_keeps_its_order_then_drains_then_finishes)
{
	loop_do(pause_it);
	peer_says("held back");
	loop_do(fill_up);
	loop_do(say_hello);
	loop_do(finish_it);
	assert_int_equal(seen.drains, 0);
	peer_hears(noise, sizeof(noise));
	peer_hears("hello", 5);
	peer_hears_a_clean_end();
	assert_int_equal(seen.drains, 1);
	assert_loop_is_idle();
}

TEST(a_finished_stream_reads_on_until_the_peer_ends)
{
	loop_do(finish_it);
	loop_do(say_hello);
	peer_hears_a_clean_end();
	peer_says("late");
	assert_loop_is_idle();
	assert_used("late");
	assert_int_equal(seen.ends, 0);
	peer_closes();
	LOOP_UNTIL(seen.ends);
	assert_string_equal(seen.why.text, "");
}

TEST(a_stream_changes_worker_with_its_input_output_and_pause)
{
	keep_input_and_pause("abc");
	loop_do(fill_up);
	loop_do(detach_it);
	loop_free(NULL);
	assert_int_equal(loop_create(NULL), 0);
	loop_do(attach_it);
	peer_says("def");
	peer_hears(noise, sizeof(noise));
	assert_used("");
	assert_int_equal(seen.drains, 1);
	loop_do(resume_it);
	LOOP_UNTIL(buffer_length(&seen.used) == 6);
	assert_used("abcdef");
}

#define STREAM_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		STREAM_TEST(a_round_trip_with_a_pause_costs_one_send_and_no_epoll_ctl),
		STREAM_TEST(a_large_span_is_sent_uncopied_together_with_what_precedes_it),
		STREAM_TEST(unused_input_is_offered_again_with_what_follows),
		STREAM_TEST(messages_of_any_size_arrive_whole_however_they_are_cut),
		STREAM_TEST(one_read_takes_no_more_than_the_read_limit),
		STREAM_TEST(a_paused_stream_is_silent_and_idle_until_resumed),
		STREAM_TEST(resuming_offers_unused_input_in_the_same_turn),
		STREAM_TEST(unused_input_precedes_an_end_that_comes_in_the_turn_of_the_resume),
		STREAM_TEST(a_handler_may_close_its_stream_and_go_on_reading_the_bytes),
		STREAM_TEST(a_stream_reopened_by_its_handler_inherits_no_input),
		STREAM_TEST(the_end_is_reported_once_and_output_still_flows),
		STREAM_TEST(a_paused_stream_sees_a_close),
		STREAM_TEST(a_paused_stream_sees_a_reset),
		STREAM_TEST(without_on_hangup_the_end_waits_for_the_resume),
		STREAM_TEST(
			a_failed_write_releases_the_feeder_and_delivers_the_input_before_the_error),
		STREAM_TEST(a_refused_connection_ends_with_the_reason),
		STREAM_TEST(a_stream_that_cannot_be_watched_ends_with_an_error),
		STREAM_TEST(a_failed_buffer_ends_the_stream_and_writes_nothing),
		STREAM_TEST(input_that_cannot_be_kept_ends_the_stream_before_anybody_looks_for_it),
		STREAM_TEST(closing_with_unread_input_delivers_the_last_words_without_a_reset),
		STREAM_TEST(stuck_output_keeps_its_order_then_drains_then_finishes),
		STREAM_TEST(a_finished_stream_reads_on_until_the_peer_ends),
		STREAM_TEST(a_stream_changes_worker_with_its_input_output_and_pause),
	};
	unsigned seed = 7;

	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (uint8_t)(rand_r(&seed) >> 8);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
