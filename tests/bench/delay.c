/*
 * delay.c - a loopback relay that makes a server seem far away.
 *
 *     delay LISTEN_PORT SERVER_PORT ONE_WAY_MICROSECONDS
 *
 * Whatever it reads, it writes that much later, and it reads on meanwhile, as
 * a network would. Writes block and the queue has no bound, so it suits short
 * requests and replies, not bulk transfers.
 *
 * Threads: one.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define SECOND 1000000000L
#define MOST_DESCRIPTORS 4096
#define MOST_EVENTS 64

struct chunk {
	STAILQ_ENTRY(chunk) link;
	int64_t due;
	int from;
	size_t length; /* 0 for the end of the stream */
	char bytes[];
};

/* The delay is constant, so the order of arrival is the order of departure. */
static STAILQ_HEAD(, chunk) queue = STAILQ_HEAD_INITIALIZER(queue);

static struct {
	int other;
	bool ended; /* its end of stream has been passed on */
} sockets[MOST_DESCRIPTORS];

static int poller;

static int must(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static long number(const char *text, long most)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (*end || value < 1 || value > most)
		errx(2, "\"%s\" is not a number from 1 to %ld", text, most);
	return value;
}

static struct sockaddr_in loopback(const char *port)
{
	return (struct sockaddr_in){.sin_family = AF_INET,
	                            .sin_port = htons((uint16_t)number(port, UINT16_MAX)),
	                            .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static void watch(int fd, uint32_t events)
{
	struct epoll_event event = {.events = events, .data.fd = fd};

	must(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

static void turn_on(int fd, int level, int option)
{
	must(setsockopt(fd, level, option, &(int){1}, sizeof(int)), "setsockopt");
}

static void relay_to(int fd, int other)
{
	if (fd >= MOST_DESCRIPTORS)
		errx(1, "more than %d descriptors", MOST_DESCRIPTORS);
	sockets[fd].other = other;
	sockets[fd].ended = false;
	turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
	watch(fd, EPOLLIN);
}

static void admit(int listener, const struct sockaddr_in *address)
{
	int client = must(accept4(listener, NULL, NULL, 0), "accept");
	int server = must(socket(AF_INET, SOCK_STREAM, 0), "socket");

	must(connect(server, (const struct sockaddr *)address, sizeof(*address)), "connect");
	relay_to(client, server);
	relay_to(server, client);
}

static void receive(int fd, int64_t due)
{
	static char bytes[64 * 1024];
	ssize_t received = recv(fd, bytes, sizeof(bytes), 0);
	size_t length = received > 0 ? (size_t)received : 0;
	struct chunk *chunk = malloc(sizeof(*chunk) + length);

	if (!chunk)
		err(1, "malloc");
	*chunk = (struct chunk){.due = due, .from = fd, .length = length};
	memcpy(chunk->bytes, bytes, length);
	STAILQ_INSERT_TAIL(&queue, chunk, link);
	if (length == 0)
		must(epoll_ctl(poller, EPOLL_CTL_DEL, fd, NULL), "epoll_ctl");
}

static void deliver(const struct chunk *chunk)
{
	int to = sockets[chunk->from].other;

	if (chunk->length > 0) {
		/* A failure shows as the end of that socket's own stream. */
		send(to, chunk->bytes, chunk->length, MSG_NOSIGNAL);
	} else if (sockets[to].ended) {
		close(to);
		close(chunk->from);
	} else {
		shutdown(to, SHUT_WR);
		sockets[chunk->from].ended = true;
	}
}

/* A timerfd, because epoll's own timeout counts in milliseconds and has slack. */
static void deliver_due(int timer)
{
	static int64_t armed;
	struct chunk *first;

	while ((first = STAILQ_FIRST(&queue)) && first->due <= now()) {
		STAILQ_REMOVE_HEAD(&queue, link);
		deliver(first);
		free(first);
	}
	if (first && first->due != armed) {
		armed = first->due;
		struct itimerspec when = {.it_value = {armed / SECOND, armed % SECOND}};
		must(timerfd_settime(timer, TFD_TIMER_ABSTIME, &when, NULL), "timerfd_settime");
	}
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: delay LISTEN_PORT SERVER_PORT ONE_WAY_MICROSECONDS");
	struct sockaddr_in own = loopback(argv[1]);
	struct sockaddr_in server = loopback(argv[2]);
	int64_t delay = number(argv[3], 1000000) * 1000;
	int listener = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
	int timer = must(timerfd_create(CLOCK_MONOTONIC, 0), "timerfd_create");

	turn_on(listener, SOL_SOCKET, SO_REUSEADDR);
	must(bind(listener, (struct sockaddr *)&own, sizeof(own)), "bind");
	must(listen(listener, SOMAXCONN), "listen");
	poller = must(epoll_create1(0), "epoll_create1");
	watch(listener, EPOLLIN);
	watch(timer, EPOLLIN | EPOLLET); /* so that it need not be read */

	for (;;) {
		struct epoll_event events[MOST_EVENTS];
		int count = epoll_wait(poller, events, MOST_EVENTS, -1);
		int64_t due = now() + delay;

		for (int i = 0; i < count; i++) {
			if (events[i].data.fd == listener)
				admit(listener, &server);
			else if (events[i].data.fd != timer)
				receive(events[i].data.fd, due);
		}
		deliver_due(timer);
	}
}
