/* socket.c - creates, tunes and connects sockets. Threads: any. */
#include "pgsluice/net/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

#define DEFER_SECONDS 1
#define ETHERNET_SEGMENT 1460
#define LARGEST_SEGMENT_LIMIT 32767 /* that TCP_MAXSEG takes */

struct socket_option {
	const char *setting;
	int level;
	int name;
	size_t offset; /* of its int in struct tcp_options */
};

#define FIELD(name) offsetof(struct tcp_options, name)

static const struct socket_option numbers[] = {
	{"tcp_keepcnt", IPPROTO_TCP, TCP_KEEPCNT, FIELD(keepalive_count)},
	{"tcp_keepidle", IPPROTO_TCP, TCP_KEEPIDLE, FIELD(keepalive_idle_seconds)},
	{"tcp_keepintvl", IPPROTO_TCP, TCP_KEEPINTVL, FIELD(keepalive_interval_seconds)},
	{"tcp_user_timeout", IPPROTO_TCP, TCP_USER_TIMEOUT, FIELD(user_timeout_milliseconds)},
	{"tcp_socket_buffer", SOL_SOCKET, SO_SNDBUF, FIELD(buffer_bytes)},
	{"tcp_socket_buffer", SOL_SOCKET, SO_RCVBUF, FIELD(buffer_bytes)},
};

bool socket_set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value)) == 0;
}

/*
 * A peer delays its acknowledgement of a lone segment by 40 ms. On loopback, one segment would
 * fill a small send buffer, and nothing more could be sent meanwhile. 0 is the path's own size.
 */
static int segment_limit(int buffer_bytes)
{
	if (buffer_bytes == 0 || buffer_bytes / 2 > LARGEST_SEGMENT_LIMIT)
		return 0;
	return buffer_bytes / 2 > ETHERNET_SEGMENT ? buffer_bytes / 2 : ETHERNET_SEGMENT;
}

bool socket_tune(int fd, const struct tcp_options *options, struct error *err)
{
	if (!socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) ||
	    !socket_set_option(fd, IPPROTO_TCP, TCP_MAXSEG, segment_limit(options->buffer_bytes)) ||
	    !socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, options->keepalive))
		return fail_errno(err, "could not set the options of a TCP socket");

	for (const struct socket_option *o = numbers; o < numbers + ARRAY_LENGTH(numbers); o++) {
		int value = *(const int *)(const void *)((const char *)options + o->offset);

		if (value != 0 && !socket_set_option(fd, o->level, o->name, value))
			return fail_errno(err, "could not set %s to %d", o->setting, value);
	}
	return true;
}

/* The kernel takes no 0 for "default", so the values are copied from a new socket. */
static void copy_options(int from, int to)
{
	for (const struct socket_option *o = numbers; o < numbers + ARRAY_LENGTH(numbers); o++) {
		int value;
		socklen_t size = sizeof(value);

		if (o->level == IPPROTO_TCP &&
		    getsockopt(from, o->level, o->name, &value, &size) == 0)
			socket_set_option(to, o->level, o->name, value);
	}
	/* Gives the buffer sizes back to the kernel. Before Linux 5.14 they stay as they were. */
	socket_set_option(to, SOL_SOCKET, SO_BUF_LOCK, 0);
}

/* A client speaks first, so one wake-up can serve its connection and its first packet. */
bool socket_defer_accept(int fd, const struct tcp_options *options, struct error *err)
{
	return socket_set_option(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT,
	                         options->defers_accept ? DEFER_SECONDS : 0) ||
	       fail_errno(err, "could not set tcp_defer_accept");
}

bool socket_retune(int fd, const struct tcp_options *options, struct error *err)
{
	struct address self;

	address_of_self(fd, &self);

	int model = socket_create(self.any.sa_family, err);

	if (model < 0)
		return false;

	bool ok = socket_tune(model, options, err);

	if (ok)
		copy_options(model, fd);
	close(model);
	return ok && socket_tune(fd, options, err) && socket_defer_accept(fd, options, err);
}

int socket_create(int family, struct error *err)
{
	int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int reason = errno;

	if (fd < 0)
		fail_errno(err, "could not create a socket");
	errno = reason;
	return fd;
}

static bool start_connecting(int fd, const struct address *address, struct error *err)
{
	char text[ADDRESS_TEXT_SIZE];

	address_format(address, text);
	if (connect(fd, &address->any, address->length) < 0 && errno != EINPROGRESS)
		return fail_errno(err, "could not connect to %s", text);
	return true;
}

int socket_connect(const struct address *address, const struct tcp_options *options,
                   struct error *err)
{
	int family = address->any.sa_family;
	int fd = socket_create(family, err);

	if (fd < 0)
		return -1;
	if ((family == AF_UNIX || socket_tune(fd, options, err)) &&
	    start_connecting(fd, address, err))
		return fd;
	close(fd);
	return -1;
}

bool socket_peer_identity(int fd, uid_t *uid, pid_t *pid)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	/* On a TCP socket the call succeeds, and names nobody. */
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid == (uid_t)-1)
		return false;
	*uid = peer.uid;
	*pid = peer.pid;
	return true;
}
