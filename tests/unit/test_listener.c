/* Listening, on loopback and in a temporary directory. */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/base/log.h"
#include "pgsluice/net/listener.h"
#include "pgsluice/net/resolver.h"

#include "loop.h"

static struct listeners set;
static struct listeners rival;
static struct listen_options options;
static struct error err;
static char directory[32];
static struct address tcp;
static struct address local;
static int reservation;
static int accepted;
static int newest = -1;

static void on_accept(int fd, const struct address *peer)
{
	struct address own;

	address_of_self(fd, &own);
	assert_int_equal(peer->any.sa_family, own.any.sa_family);
	assert_true(fcntl(fd, F_GETFL) & O_NONBLOCK);
	assert_true(fcntl(fd, F_GETFD) & FD_CLOEXEC);
	accepted++;
	if (newest >= 0)
		close(newest);
	newest = fd;
}

static void start(void)
{
	listeners_start(&set, on_accept);
}

static void stop(void)
{
	listeners_close(&set);
}

/* A socket that is bound and not listening keeps the port from other programs, but not from us. */
static void reserve_port(void)
{
	struct address_list found;
	int on = 1;

	assert_true(resolve_now("127.0.0.1", 0, &found, &err));
	reservation = socket_create(AF_INET, &err);
	setsockopt(reservation, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	assert_int_equal(bind(reservation, &found.addresses[0].any, found.addresses[0].length), 0);
	address_of_self(reservation, &tcp);
}

static int set_up(void **state)
{
	reserve_port();
	options = (struct listen_options){
		.port = address_port(&tcp), .backlog = 128, .file_mode = 0770, .file_group = ""};
	set = (struct listeners){0};
	accepted = 0;
	snprintf(directory, sizeof(directory), "/tmp/pgsluice-test-XXXXXX");
	assert_non_null(mkdtemp(directory));
	assert_true(address_of_directory(&local, directory, options.port, &err));
	return loop_create(state);
}

static int tear_down(void **state)
{
	loop_do(stop);
	listeners_close(&rival);
	close(reservation);
	assert_int_equal(rmdir(directory), 0);
	return loop_free(state);
}

static void knock(const struct address *address)
{
	int fd = socket_connect(address, &(struct tcp_options){0}, &err);

	assert_true(fd >= 0);
	close(fd);
}

static void assert_accepts(const struct address *address)
{
	int before = accepted;

	knock(address);
	LOOP_UNTIL(accepted > before);
	assert_int_equal(accepted, before + 1);
}

static int option_of(int fd, int level, int name)
{
	int value = -1;
	socklen_t size = sizeof(value);

	assert_int_equal(getsockopt(fd, level, name, &value, &size), 0);
	return value;
}

TEST(clients_inherit_the_tcp_options_of_the_moment)
{
	options.tcp = (struct tcp_options){.keepalive = true, .keepalive_idle_seconds = 77};
	assert_true(listeners_add_tcp(&set, "127.0.0.1", &options, &err));
	loop_do(start);
	assert_false(listeners_tune(&set, &(struct tcp_options){.keepalive_count = 999}, &err));
	assert_non_null(strstr(err.text, "tcp_keepcnt"));
	assert_accepts(&tcp);
	assert_true(option_of(newest, IPPROTO_TCP, TCP_NODELAY));
	assert_true(option_of(newest, SOL_SOCKET, SO_KEEPALIVE));
	assert_int_equal(option_of(newest, IPPROTO_TCP, TCP_KEEPIDLE), 77);

	assert_true(listeners_tune(&set, &(struct tcp_options){.keepalive_count = 3}, &err));
	assert_accepts(&tcp);
	assert_false(option_of(newest, SOL_SOCKET, SO_KEEPALIVE));
	assert_int_equal(option_of(newest, IPPROTO_TCP, TCP_KEEPCNT), 3);
	assert_int_equal(option_of(newest, IPPROTO_TCP, TCP_KEEPIDLE),
	                 option_of(reservation, IPPROTO_TCP, TCP_KEEPIDLE));
}

TEST(one_segment_never_fills_a_small_buffer)
{
	options.tcp = (struct tcp_options){.buffer_bytes = 4096};
	assert_true(listeners_add_tcp(&set, "127.0.0.1", &options, &err));
	loop_do(start);
	assert_accepts(&tcp);
	assert_in_range(option_of(newest, IPPROTO_TCP, TCP_MAXSEG), 1024, 2048);

	assert_true(listeners_tune(&set, &(struct tcp_options){0}, &err));
	assert_accepts(&tcp);
	assert_true(option_of(newest, IPPROTO_TCP, TCP_MAXSEG) > 4096);
}

TEST(addresses_that_overlap_do_not_collide)
{
	const char *hosts[] = {"localhost", "127.0.0.1", "*", "127.0.0.1"};

	for (size_t i = 0; i < ARRAY_LENGTH(hosts); i++)
		assert_true(listeners_add_tcp(&set, hosts[i], &options, &err));
	loop_do(start);
	assert_accepts(&tcp);
}

TEST(a_port_is_shared_only_on_request)
{
	options.reuse_port = true;
	assert_true(listeners_add_tcp(&rival, "127.0.0.1", &options, &err));
	options.reuse_port = false;
	assert_false(listeners_add_tcp(&set, "127.0.0.1", &options, &err));
	assert_non_null(strstr(err.text, "in use"));
	assert_true(listeners_are_empty(&set));
	options.reuse_port = true;
	assert_true(listeners_add_tcp(&set, "127.0.0.1", &options, &err));
	assert_false(listeners_are_empty(&set));
}

TEST(a_stale_socket_file_is_replaced_and_a_live_one_is_not)
{
	struct stat file;
	char group[16];
	int crashed = socket_create(AF_UNIX, &err);

	assert_int_equal(bind(crashed, &local.any, local.length), 0);
	close(crashed);
	snprintf(group, sizeof(group), "%u", getegid());
	options.file_group = group;
	assert_true(listeners_add_unix(&set, directory, &options, &err));
	assert_false(listeners_add_unix(&rival, directory, &options, &err));

	assert_int_equal(stat(local.local.sun_path, &file), 0);
	assert_int_equal(file.st_mode & 0777, 0770);
	loop_do(start);
	loop_turn();
	assert_accepts(&local);
}

TEST(a_file_that_is_no_socket_is_left_alone)
{
	close(open(local.local.sun_path, O_CREAT | O_WRONLY, 0600));
	assert_false(listeners_add_unix(&set, directory, &options, &err));
	assert_int_equal(unlink(local.local.sun_path), 0);
}

TEST(an_unknown_group_is_named_and_leaves_no_file)
{
	options.file_group = "no-such-group";
	assert_false(listeners_add_unix(&set, directory, &options, &err));
	assert_non_null(strstr(err.text, "\"no-such-group\" does not exist"));
}

TEST(an_abstract_socket_accepts)
{
	char name[sizeof(directory) + 1];

	snprintf(name, sizeof(name), "@%s", directory);
	assert_true(listeners_add_unix(&set, name, &options, &err));
	assert_true(address_of_directory(&local, name, options.port, &err));
	loop_do(start);
	assert_accepts(&local);
}

TEST(a_flood_is_accepted_over_several_turns)
{
	assert_true(listeners_add_unix(&set, directory, &options, &err));
	loop_do(start);
	for (int i = 0; i < 100; i++)
		knock(&local);
	loop_turn();
	assert_in_range(accepted, 1, 99);
	LOOP_UNTIL(accepted == 100);
}

TEST(without_descriptors_clients_wait_and_are_accepted_later)
{
	struct rlimit limit;

	assert_true(listeners_add_unix(&set, directory, &options, &err));
	loop_do(start);
	knock(&local);
	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});

	int64_t began = clock_now();

	loop_turn();
	setrlimit(RLIMIT_NOFILE, &limit);
	assert_int_equal(accepted, 0);
	LOOP_UNTIL(accepted == 1);
	assert_true(clock_now() - began >= 100 * MILLISECOND);
}

#define LISTENER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		LISTENER_TEST(clients_inherit_the_tcp_options_of_the_moment),
		LISTENER_TEST(one_segment_never_fills_a_small_buffer),
		LISTENER_TEST(addresses_that_overlap_do_not_collide),
		LISTENER_TEST(a_port_is_shared_only_on_request),
		LISTENER_TEST(a_stale_socket_file_is_replaced_and_a_live_one_is_not),
		LISTENER_TEST(a_file_that_is_no_socket_is_left_alone),
		LISTENER_TEST(an_unknown_group_is_named_and_leaves_no_file),
		LISTENER_TEST(an_abstract_socket_accepts),
		LISTENER_TEST(a_flood_is_accepted_over_several_turns),
		LISTENER_TEST(without_descriptors_clients_wait_and_are_accepted_later),
	};

	log_configure(false, true);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
