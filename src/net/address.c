/* address.c - makes and prints socket addresses. Threads: any. */
#include "pgsluice/net/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

bool address_is_directory(const char *host)
{
	return host[0] == '/' || host[0] == '@';
}

bool address_of_directory(struct address *address, const char *directory, int port,
                          struct error *err)
{
	*address = (struct address){.local.sun_family = AF_UNIX};

	char *path = address->local.sun_path;
	size_t size = sizeof(address->local.sun_path);
	size_t length = (size_t)snprintf(path, size, "%s/.s.PGSQL.%d", directory, port);

	if (length >= size)
		return fail(err, "Unix socket path \"%s/.s.PGSQL.%d\" is longer than %zu bytes",
		            directory, port, size - 1);

	/* An abstract name is all of its bytes, so no terminator may be counted. */
	address->length = (socklen_t)(PATH_OFFSET + length + (path[0] != '@'));
	if (path[0] == '@')
		path[0] = '\0';
	return true;
}

static bool is_internet(const struct address *address)
{
	return address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6;
}

static void format_unix(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
	const char *path = address->local.sun_path;
	int length = (int)address->length - (int)PATH_OFFSET;

	if (length <= 0)
		snprintf(text, ADDRESS_TEXT_SIZE, "unix");
	else if (path[0] == '\0')
		snprintf(text, ADDRESS_TEXT_SIZE, "unix:@%.*s", length - 1, path + 1);
	else
		snprintf(text, ADDRESS_TEXT_SIZE, "unix:%.*s", length, path);
}

void address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
	char host[ADDRESS_TEXT_SIZE];

	if (!is_internet(address)) {
		format_unix(address, text);
		return;
	}
	address_format_host(address, host);
	snprintf(text, ADDRESS_TEXT_SIZE,
	         address->any.sa_family == AF_INET6 ? "[%.*s]:%d" : "%.*s:%d", INET6_ADDRSTRLEN,
	         host, address_port(address));
}

void address_format_host(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
	if (address->any.sa_family == AF_INET)
		inet_ntop(AF_INET, &address->v4.sin_addr, text, ADDRESS_TEXT_SIZE);
	else if (address->any.sa_family == AF_INET6)
		inet_ntop(AF_INET6, &address->v6.sin6_addr, text, ADDRESS_TEXT_SIZE);
	else
		snprintf(text, ADDRESS_TEXT_SIZE, "unix");
}

bool address_equals(const struct address *a, const struct address *b)
{
	return a->length == b->length && memcmp(&a->local, &b->local, a->length) == 0;
}

bool address_is_loopback(const struct address *address)
{
	if (address->any.sa_family == AF_INET)
		return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

int address_port(const struct address *address)
{
	if (!is_internet(address))
		return 0;
	return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port
	                                               : address->v6.sin6_port);
}

static const struct address unknown = {.local.sun_family = AF_UNIX, .length = PATH_OFFSET};

/* An IPv4 client of a socket that takes both versions must match IPv4 rules. */
static void unmap(struct address *address)
{
	if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
		return;

	struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = address->v6.sin6_port};

	v4.sin_addr.s_addr = address->v6.sin6_addr.s6_addr32[3];
	*address = (struct address){.v4 = v4, .length = sizeof(v4)};
}

int address_accept(int listener, struct address *peer)
{
	*peer = (struct address){.length = sizeof(peer->local)};

	int fd = accept4(listener, &peer->any, &peer->length, SOCK_NONBLOCK | SOCK_CLOEXEC);

	unmap(peer);
	return fd;
}

bool address_of_peer(int fd, struct address *address)
{
	*address = (struct address){.length = sizeof(address->local)};
	if (getpeername(fd, &address->any, &address->length) < 0) {
		*address = unknown;
		return false;
	}
	unmap(address);
	return true;
}

void address_of_self(int fd, struct address *address)
{
	*address = (struct address){.length = sizeof(address->local)};
	if (getsockname(fd, &address->any, &address->length) < 0)
		*address = unknown;
}
