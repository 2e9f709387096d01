/* Packets between two processes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

/* cmocka's macro would hide ours. */
#undef fail

#include "pgsluice/base/clock.h"
#include "pgsluice/net/conduit.h"

#define LARGE ((size_t)4 * 1024 * 1024)

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "allocator_may_return_null=1";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Sends one with a descriptor, and keeps it. */
static struct packet *send_packet(int fd, size_t length)
{
	struct packet *packet = calloc(1, sizeof(*packet));
	struct error err;

	memset(buffer_reserve(&packet->bytes, length), 'x', length);
	buffer_commit(&packet->bytes, length);
	packet->descriptors[packet->descriptor_count++] = dup(fd);
	assert_true(packet_send(fd, packet, 0, &err));
	return packet;
}

static void expect_packet(int fd, struct packet *sent)
{
	struct error err;
	struct packet *got = packet_receive(fd, 0, &err);

	assert_non_null(got);
	assert_int_equal(got->descriptor_count, 1);
	assert_true(span_equals(buffer_span(&got->bytes), buffer_span(&sent->bytes)));
	packet_free(got);
	packet_free(sent);
}

static void a_large_packet_waits_until_there_is_memory_for_it(void **state)
{
	(void)state;
	struct rlimit limit;
	struct error err;
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);

	/* First, so that small allocations need no more from the kernel. */
	expect_packet(ends[1], send_packet(ends[0], 1));
	assert_null(packet_receive(ends[1], 0, &err));

	struct packet *sent = send_packet(ends[0], LARGE);

	getrlimit(RLIMIT_DATA, &limit);
	setrlimit(RLIMIT_DATA, &(struct rlimit){1, limit.rlim_max});

	struct packet *early = packet_receive(ends[1], 0, &err);

	setrlimit(RLIMIT_DATA, &limit);

	/* Some kernels do not enforce that limit. */
	if (early)
		assert_int_equal(buffer_length(&early->bytes), LARGE);
	else
		expect_packet(ends[1], sent);
	packet_free(early);
	packet_free(early ? sent : NULL);
	close(ends[0]);
	close(ends[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_large_packet_waits_until_there_is_memory_for_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
