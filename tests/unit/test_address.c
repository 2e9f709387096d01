/* Addresses as text, and the identity of a socket's peer. */
#include <arpa/inet.h>
#include <string.h>

#include "pgsluice/net/resolver.h"
#include "pgsluice/net/socket.h"

#include "loop.h"

static void assert_reads(const struct address *address, const char *whole, const char *host,
                         int port)
{
	char text[ADDRESS_TEXT_SIZE];

	address_format(address, text);
	assert_string_equal(text, whole);
	address_format_host(address, text);
	assert_string_equal(text, host);
	assert_int_equal(address_port(address), port);
}

TEST(every_family_reads_as_documented)
{
	struct address_list found;
	struct address *address = found.addresses;
	struct error err;

	assert_true(resolve_now("127.0.0.1", 5432, &found, &err));
	assert_reads(address, "127.0.0.1:5432", "127.0.0.1", 5432);
	assert_true(resolve_now("::1", 65535, &found, &err));
	assert_reads(address, "[::1]:65535", "::1", 65535);
	assert_true(address_of_directory(address, "/tmp", 1, &err));
	assert_reads(address, "unix:/tmp/.s.PGSQL.1", "unix", 0);
	address_of_peer(-1, address);
	assert_reads(address, "unix", "unix", 0);
}

TEST(an_abstract_name_has_no_terminator_as_in_postgresql)
{
	struct address address;
	struct error err;

	assert_true(address_of_directory(&address, "@pool", 1, &err));
	assert_int_equal(address.length, offsetof(struct sockaddr_un, sun_path) + 16);
	assert_memory_equal(address.local.sun_path, "\0pool/.s.PGSQL.1", 16);
	assert_reads(&address, "unix:@pool/.s.PGSQL.1", "unix", 0);
}

TEST(a_path_that_does_not_fit_is_refused_rather_than_cut)
{
	struct address address;
	struct error err;
	char directory[128] = {0};

	memset(directory, '/', 107 - strlen("/.s.PGSQL.1"));
	assert_true(address_of_directory(&address, directory, 1, &err));
	assert_false(address_of_directory(&address, directory, 10, &err));
	assert_non_null(strstr(err.text, "longer than 107 bytes"));
}

TEST(an_ipv4_peer_of_an_ipv6_socket_is_ipv4)
{
	struct address address = {.v6 = {.sin6_family = AF_INET6}, .length = sizeof(address.v6)};
	int fd = socket(AF_INET6, SOCK_DGRAM, 0);

	address.v6.sin6_port = htons(9);
	assert_int_equal(inet_pton(AF_INET6, "::ffff:127.0.0.1", &address.v6.sin6_addr), 1);
	assert_int_equal(connect(fd, &address.any, address.length), 0);
	address_of_peer(fd, &address);
	assert_reads(&address, "127.0.0.1:9", "127.0.0.1", 9);
	close(fd);
}

TEST(only_a_unix_socket_has_a_peer_identity)
{
	int pair[2];
	int tcp = socket(AF_INET, SOCK_STREAM, 0);
	uid_t uid;
	pid_t pid;

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
	assert_true(socket_peer_identity(pair[0], &uid, &pid));
	assert_int_equal(uid, geteuid());
	assert_int_equal(pid, getpid());
	assert_false(socket_peer_identity(tcp, &uid, &pid));
	close(tcp);
	close(pair[0]);
	close(pair[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_family_reads_as_documented),
		cmocka_unit_test(an_abstract_name_has_no_terminator_as_in_postgresql),
		cmocka_unit_test(a_path_that_does_not_fit_is_refused_rather_than_cut),
		cmocka_unit_test(an_ipv4_peer_of_an_ipv6_socket_is_ipv4),
		cmocka_unit_test(only_a_unix_socket_has_a_peer_identity),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
