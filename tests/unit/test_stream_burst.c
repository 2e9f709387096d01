/* Many streams that write in one turn. send() is counted, and io_setup() can be refused. */
#include <errno.h>
#include <libaio.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "pgsluice/net/stream.h"

#include "loop.h"

/* Two whole bursts and a part of one. */
#define STREAMS 150
#define ODD_ONE 70

static int sends;
static int setups;
static bool refuses_bursts;

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
	sends++;
	return sendto(fd, buf, n, flags, NULL, 0);
}

int io_setup(int maxevents, io_context_t *ctxp)
{
	setups++;
	return refuses_bursts ? -EAGAIN : (int)syscall(SYS_io_setup, maxevents, ctxp);
}

static struct stream streams[STREAMS];
static int peers[STREAMS];
static struct error endings[STREAMS];
static uint8_t noise[2 * 1024 * 1024];

static void on_end(struct stream *stream, const struct error *err)
{
	if (err)
		endings[stream - streams] = *err;
}

static void open_all(void)
{
	static const struct stream_handler handler = {.on_end = on_end};

	for (int i = 0; i < STREAMS; i++) {
		int pair[2];

		assert_return_code(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair),
		                   errno);
		stream_open(&streams[i], pair[0], &handler);
		peers[i] = pair[1];
		endings[i] = (struct error){0};
	}
}

static void close_all(void)
{
	for (int i = 0; i < STREAMS; i++) {
		stream_close(&streams[i]);
		close(peers[i]);
	}
}

static int set_up(void **state)
{
	sends = 0;
	setups = 0;
	refuses_bursts = false;
	if (loop_create(state) < 0)
		return -1;
	loop_do(open_all);
	return 0;
}

static int tear_down(void **state)
{
	loop_do(close_all);
	return loop_free(state);
}

static void say_numbers(void)
{
	for (int i = 0; i < STREAMS; i++)
		buffer_append(stream_output(&streams[i]), &i, sizeof(i));
}

static void peers_hear_their_numbers(int except)
{
	for (int i = 0; i < STREAMS; i++) {
		int heard[2];

		if (i == except)
			continue;
		assert_int_equal(read(peers[i], heard, sizeof(heard)), sizeof(int));
		assert_int_equal(heard[0], i);
	}
}

TEST(each_peer_hears_its_own_bytes_once_with_no_send_of_its_own)
{
	loop_do(say_numbers);
	peers_hear_their_numbers(-1);
	assert_int_equal(sends, 0);
}

TEST(a_kernel_that_refuses_bursts_loses_nothing_and_is_asked_once)
{
	refuses_bursts = true;
	loop_do(say_numbers);
	peers_hear_their_numbers(-1);
	assert_int_equal(sends, STREAMS);
	assert_int_equal(setups, 1);
}

TEST(a_failed_write_ends_its_stream_alone)
{
	shutdown(peers[ODD_ONE], SHUT_RD);
	loop_do(say_numbers);
	peers_hear_their_numbers(ODD_ONE);
	LOOP_UNTIL(endings[ODD_ONE].text[0]);
	assert_string_equal(endings[ODD_ONE].text, "connection failed: Broken pipe");
	assert_string_equal(endings[ODD_ONE + 1].text, "");
}

static void say_numbers_and_noise(void)
{
	say_numbers();
	buffer_append(stream_output(&streams[ODD_ONE]), noise, sizeof(noise));
}

TEST(what_a_socket_does_not_take_follows_in_order)
{
	static uint8_t heard[sizeof(int) + sizeof(noise)];
	size_t length = 0;

	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (uint8_t)(i % 251);
	loop_do(say_numbers_and_noise);
	peers_hear_their_numbers(ODD_ONE);
	assert_true(stream_has_output(&streams[ODD_ONE]));
	for (; length < sizeof(heard); loop_turn()) {
		ssize_t got = read(peers[ODD_ONE], heard + length, sizeof(heard) - length);

		length += got > 0 ? (size_t)got : 0;
	}
	assert_memory_equal(heard + sizeof(int), noise, sizeof(noise));
	assert_false(stream_has_output(&streams[ODD_ONE]));
}

#define BURST_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		BURST_TEST(each_peer_hears_its_own_bytes_once_with_no_send_of_its_own),
		BURST_TEST(a_kernel_that_refuses_bursts_loses_nothing_and_is_asked_once),
		BURST_TEST(a_failed_write_ends_its_stream_alone),
		BURST_TEST(what_a_socket_does_not_take_follows_in_order),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
