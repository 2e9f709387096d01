/* One stream passes bulk to another. splice() is counted. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "pgsluice/net/stream.h"

#include "loop.h"

#define PIECE ((size_t)100 * 1000)

static int splices;

ssize_t splice(int fdin, loff_t *offin, int fdout, loff_t *offout, size_t len, unsigned flags)
{
	splices++;
	return syscall(SYS_splice, fdin, offin, fdout, offout, len, flags);
}

static struct stream source;
static struct stream sink;
static int family;
static int writer;
static int reader;
static uint8_t noise[16 * 1024 * 1024];
static size_t written;
static size_t used;
static struct buffer expected; /* what the reader has yet to get */
static unsigned seed;
static bool detaches;

static size_t now_and_then(size_t most)
{
	return rand_r(&seed) % 4 == 0 ? (size_t)rand_r(&seed) % (most / 8 + 1) : 0;
}

/* Like a pooler, it may swallow some bytes, put in its own, and leave some for later. */
static size_t on_data(struct stream *stream, struct span bytes)
{
	size_t skipped = now_and_then(bytes.length);
	struct span passed = {bytes.bytes + skipped,
	                      bytes.length - skipped - now_and_then(bytes.length)};

	assert_memory_equal(bytes.bytes, noise + used, bytes.length);
	if (now_and_then(PIECE)) {
		buffer_append_text(stream_output(&sink), "ours");
		buffer_append_text(&expected, "ours");
	}
	stream_send(&sink, passed);
	buffer_append(&expected, passed.bytes, passed.length);
	used += skipped + passed.length;
	if (detaches) {
		int unread;

		stream_detach(stream);
		assert_return_code(ioctl(stream->fd, FIONREAD, &unread), errno);
		assert_true(used - skipped - passed.length + bytes.length + unread <= written);
		stream_attach(stream);
	}
	return skipped + passed.length;
}

static void on_end(struct stream *stream, const struct error *err)
{
	(void)err;
	assert_ptr_equal(stream, &sink);
}

static int open_pair(struct stream *stream)
{
	static const struct stream_handler handler = {.on_data = on_data, .on_end = on_end};
	struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof(address);
	int pair[2];

	if (family == AF_UNIX) {
		assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), errno);
	} else {
		int listener = socket(AF_INET, SOCK_STREAM, 0);

		pair[1] = socket(AF_INET, SOCK_STREAM, 0);
		assert_true(bind(listener, (void *)&address, size) == 0 &&
		            listen(listener, 1) == 0 &&
		            getsockname(listener, (void *)&address, &size) == 0 &&
		            connect(pair[1], (void *)&address, size) == 0);
		pair[0] = accept(listener, NULL, NULL);
		close(listener);
	}
	assert_return_code(fcntl(pair[0], F_SETFL, O_NONBLOCK), errno);
	stream_open(stream, pair[0], &handler);
	return pair[1];
}

static void open_sink(void)
{
	stream_close(&sink);
	buffer_free(&expected);
	reader = open_pair(&sink);
}

static void open_both(void)
{
	writer = open_pair(&source);
	open_sink();
}

static void close_both(void)
{
	stream_close(&source);
	stream_close(&sink);
	close(writer);
	close(reader);
	buffer_free(&expected);
}

static void write_some(void)
{
	size_t most = sizeof(noise) - written < PIECE ? sizeof(noise) - written : PIECE;
	ssize_t sent = send(writer, noise + written, most, MSG_DONTWAIT);

	written += sent > 0 ? (size_t)sent : 0;
	loop_turn();
}

static void read_all(void)
{
	static uint8_t heard[PIECE];

	while (buffer_length(&expected) > 0) {
		ssize_t got = recv(reader, heard, sizeof(heard), MSG_DONTWAIT);

		if (got > 0) {
			assert_true((size_t)got <= buffer_length(&expected));
			assert_memory_equal(heard, buffer_bytes(&expected), got);
			buffer_consume(&expected, (size_t)got);
		}
		loop_turn();
	}
}

/* The reader rests while half of it goes by, so that the sink's socket fills. */
static void pass_the_rest(void)
{
	splices = 0;
	while (written < sizeof(noise)) {
		write_some();
		if (written < sizeof(noise) / 4 || written > sizeof(noise) / 4 * 3)
			read_all();
	}
	read_all();
	assert_true(splices > 0);
}

static void in_each_family(void (*test)(void))
{
	static const int families[] = {AF_INET, AF_UNIX};

	for (size_t i = 0; i < ARRAY_LENGTH(families); i++) {
		family = families[i];
		written = used = 0;
		loop_do(open_both);
		test();
		loop_do(close_both);
	}
}

TEST(each_byte_arrives_once_and_in_order)
{
	detaches = false;
	in_each_family(pass_the_rest);
}

TEST(a_socket_that_is_handed_on_keeps_nothing_that_was_seen)
{
	detaches = true;
	in_each_family(pass_the_rest);
}

static void lose_a_sink(void)
{
	for (splices = 0; splices == 0; read_all())
		write_some();
	close(reader);
	for (int i = 0; i < 8; i++)
		write_some();
	loop_do(open_sink);
	pass_the_rest();
}

TEST(what_a_closed_sink_refused_reaches_no_other)
{
	detaches = false;
	in_each_family(lose_a_sink);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LOOP_TEST(each_byte_arrives_once_and_in_order),
		LOOP_TEST(a_socket_that_is_handed_on_keeps_nothing_that_was_seen),
		LOOP_TEST(what_a_closed_sink_refused_reaches_no_other),
	};

	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (uint8_t)(rand_r(&seed) >> 8);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
