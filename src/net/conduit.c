/*
 * conduit.c - packets of bytes and descriptors between two processes.
 *
 * A datagram is a byte that says where the content is: after it, or in a memory file that comes
 * as the last descriptor, whose length then follows the byte.
 * Threads: one at a time; once open, that worker.
 */
#include "pgsluice/net/conduit.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pgsluice/base/clock.h"

#define LONGEST_INLINE ((size_t)16 * 1024)
#define PACKETS_PER_TURN 64

enum place {
	PLACE_INLINE,
	PLACE_FILE,
};

enum outcome {
	OUTCOME_DONE,
	OUTCOME_LATER,
	OUTCOME_FAILED,
};

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE((PACKET_MOST_DESCRIPTORS + 1) * sizeof(int))];
};

int packet_take_descriptor(struct packet *packet, unsigned index)
{
	int fd = packet->descriptors[index];

	packet->descriptors[index] = -1;
	return fd;
}

void packet_free(struct packet *packet)
{
	if (!packet)
		return;
	for (unsigned i = 0; i < packet->descriptor_count; i++) {
		if (packet->descriptors[i] >= 0)
			close(packet->descriptors[i]);
	}
	if (packet->bytes.memory)
		explicit_bzero(packet->bytes.memory, packet->bytes.end);
	buffer_free(&packet->bytes);
	free(packet);
}

static enum outcome outcome_of_errno(const char *what, struct error *err)
{
	if (errno == EAGAIN || errno == EINTR || errno == ENOMEM || errno == ENOBUFS)
		return OUTCOME_LATER;
	if (errno == EPIPE || errno == ECONNRESET)
		fail_as(err, SQLSTATE_CONNECTION_FAILURE, "the other process has gone");
	else
		fail_errno(err, "could not %s the other process", what);
	return OUTCOME_FAILED;
}

static int file_of(struct span bytes)
{
	int file = memfd_create("pgsluice", MFD_CLOEXEC);

	if (file >= 0 && write(file, bytes.bytes, bytes.length) != (ssize_t)bytes.length) {
		close(file);
		errno = ENOSPC;
		return -1;
	}
	return file;
}

static enum outcome try_send(int fd, const struct packet *packet, struct error *err)
{
	struct span bytes = buffer_span(&packet->bytes);
	uint8_t place = bytes.length > LONGEST_INLINE ? PLACE_FILE : PLACE_INLINE;
	int file = place == PLACE_FILE ? file_of(bytes) : -1;
	struct iovec pieces[] = {{&place, 1}, {(void *)bytes.bytes, bytes.length}};
	struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 2};
	uint32_t length = (uint32_t)bytes.length;
	int descriptors[PACKET_MOST_DESCRIPTORS + 1];
	size_t size = (packet->descriptor_count + (place == PLACE_FILE)) * sizeof(int);
	union control control = {0};

	if (place == PLACE_FILE && file < 0)
		return outcome_of_errno("write to", err);
	if (place == PLACE_FILE)
		pieces[1] = (struct iovec){&length, sizeof(length)};
	memcpy(descriptors, packet->descriptors, sizeof(packet->descriptors));
	descriptors[packet->descriptor_count] = file;
	if (size > 0) {
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(size);
		memcpy(CMSG_DATA(&control.header), descriptors, size);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(size);
	}

	enum outcome outcome = sendmsg(fd, &message, MSG_NOSIGNAL) >= 0
	                               ? OUTCOME_DONE
	                               : outcome_of_errno("write to", err);

	if (file >= 0)
		close(file);
	return outcome;
}

/* If it fails, the packet is left empty. */
static void read_file(int file, struct buffer *bytes)
{
	struct stat status;
	uint8_t *space = fstat(file, &status) == 0 && status.st_size <= INT32_MAX
	                         ? buffer_reserve(bytes, (size_t)status.st_size)
	                         : NULL;

	if (space && pread(file, space, (size_t)status.st_size, 0) == status.st_size)
		buffer_commit(bytes, (size_t)status.st_size);
}

/*
 * Takes the descriptors. If they do not all come, for lack of room here, the packet has too few,
 * which its reader will see.
 */
static void unwrap(struct packet *packet, struct span datagram, const struct msghdr *message)
{
	const struct cmsghdr *header = CMSG_FIRSTHDR(message);
	int descriptors[sizeof(union control) / sizeof(int)];
	size_t count = header && header->cmsg_type == SCM_RIGHTS
	                       ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int)
	                       : 0;
	size_t kept = count;

	if (count > 0)
		memcpy(descriptors, CMSG_DATA(header), count * sizeof(int));
	if (datagram.bytes[0] == PLACE_INLINE)
		buffer_append(&packet->bytes, datagram.bytes + 1, datagram.length - 1);
	else if (count > 0)
		read_file(descriptors[--kept], &packet->bytes);
	for (size_t i = 0; i < count; i++) {
		if (i < kept && i < PACKET_MOST_DESCRIPTORS)
			packet->descriptors[packet->descriptor_count++] = descriptors[i];
		else
			close(descriptors[i]);
	}
}

static enum outcome receive_into(int fd, struct packet *packet, struct error *err)
{
	uint8_t datagram[1 + LONGEST_INLINE];
	struct iovec piece = {datagram, sizeof(datagram)};
	union control control;
	struct msghdr message = {.msg_iov = &piece,
	                         .msg_iovlen = 1,
	                         .msg_control = &control,
	                         .msg_controllen = sizeof(control)};
	ssize_t length = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);

	/* It has left something unread. That is reported first, and what it sent comes next. */
	if (length < 0 && errno == ECONNRESET)
		length = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
	if (length == 0)
		errno = EPIPE;
	if (length <= 0)
		return outcome_of_errno("read from", err);
	unwrap(packet, (struct span){datagram, (size_t)length}, &message);
	explicit_bzero(datagram, (size_t)length);
	return OUTCOME_DONE;
}

/* Of the next content, or the most that a datagram can have if that cannot be told. */
static size_t next_length(int fd)
{
	uint32_t file_length;
	uint8_t start[1 + sizeof(file_length)];
	ssize_t length = recv(fd, start, sizeof(start), MSG_PEEK | MSG_TRUNC);

	if (length == sizeof(start) && start[0] == PLACE_FILE) {
		memcpy(&file_length, start + 1, sizeof(file_length));
		if (file_length <= INT32_MAX)
			return file_length;
	}
	return length > 0 && (size_t)length < LONGEST_INLINE ? (size_t)length : LONGEST_INLINE;
}

/* Without memory the packet stays in the socket, since ending the conduit would lose the rest. */
static enum outcome try_receive(int fd, struct packet **packet, struct error *err)
{
	struct packet *room = calloc(1, sizeof(*room));
	bool has_room = room && buffer_reserve(&room->bytes, next_length(fd));
	enum outcome outcome = has_room ? receive_into(fd, room, err) : OUTCOME_LATER;

	if (outcome == OUTCOME_DONE)
		*packet = room;
	else
		packet_free(room);
	return outcome;
}

/* Waiting */

static bool await(int fd, short events, int64_t deadline, struct error *err)
{
	struct pollfd asked = {.fd = fd, .events = events};
	int64_t left = deadline - clock_now();

	if (left > 0 && poll(&asked, 1, (int)(left / MILLISECOND) + 1) != 0)
		return true;
	return fail(err, "the other process did not answer in time");
}

bool packet_send(int fd, const struct packet *packet, int64_t deadline, struct error *err)
{
	enum outcome outcome;

	do
		outcome = try_send(fd, packet, err);
	while (outcome == OUTCOME_LATER && await(fd, POLLOUT, deadline, err));
	return outcome == OUTCOME_DONE;
}

struct packet *packet_receive(int fd, int64_t deadline, struct error *err)
{
	struct packet *packet = NULL;

	while (try_receive(fd, &packet, err) == OUTCOME_LATER && await(fd, POLLIN, deadline, err))
		continue;
	return packet;
}

/* On a loop */

static void drop_first(struct conduit *conduit)
{
	struct packet *packet = STAILQ_FIRST(&conduit->unsent);

	STAILQ_REMOVE_HEAD(&conduit->unsent, link);
	conduit->unsent_count--;
	packet_free(packet);
}

static void end_unwatched(struct conduit *conduit)
{
	struct error err;

	fail_out_of_memory(&err);
	conduit->handler->on_end(conduit, &err);
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
	struct conduit *conduit = argument;
	enum outcome outcome = OUTCOME_DONE;
	struct packet *packet = NULL;
	struct error err;

	(void)what;
	if (!event_pending(&conduit->readable, EV_READ, NULL) &&
	    event_add(&conduit->readable, NULL) < 0) {
		end_unwatched(conduit);
		return;
	}
	for (int i = 0; i < PACKETS_PER_TURN && outcome == OUTCOME_DONE && conduit->handler; i++) {
		outcome = try_receive(fd, &packet, &err);
		if (outcome == OUTCOME_DONE)
			conduit->handler->on_packet(conduit, packet);
		else if (outcome == OUTCOME_FAILED)
			conduit->handler->on_end(conduit, &err);
	}
}

static void on_writable(evutil_socket_t fd, short what, void *argument)
{
	struct conduit *conduit = argument;
	struct error err;

	(void)what;
	while (conduit_has_unsent(conduit)) {
		enum outcome outcome = try_send(fd, STAILQ_FIRST(&conduit->unsent), &err);

		if (outcome == OUTCOME_LATER) {
			if (event_add(&conduit->writable, NULL) < 0)
				end_unwatched(conduit);
			return;
		}
		/* If the other has gone, reading reports that, after all that it has sent. */
		if (outcome == OUTCOME_FAILED &&
		    strcmp(err.sqlstate, SQLSTATE_CONNECTION_FAILURE) != 0)
			conduit->handler->on_end(conduit, &err);
		else
			drop_first(conduit);
	}
}

void conduit_open(struct conduit *conduit, int fd, const struct conduit_handler *handler)
{
	struct event_base *base = worker_base(worker_self());

	*conduit = (struct conduit){.handler = handler, .fd = fd};
	STAILQ_INIT(&conduit->unsent);
	event_assign(&conduit->readable, base, fd, EV_READ | EV_PERSIST, on_readable, conduit);
	event_assign(&conduit->writable, base, fd, EV_WRITE, on_writable, conduit);

	/* The handler must not be called from here, so a failure is left for on_readable(). */
	if (event_add(&conduit->readable, NULL) < 0)
		event_active(&conduit->readable, EV_READ, 0);
}

void conduit_send(struct conduit *conduit, struct packet *packet)
{
	if (!conduit_is_open(conduit)) {
		packet_free(packet);
		return;
	}
	if (!conduit_has_unsent(conduit))
		event_active(&conduit->writable, EV_WRITE, 0);
	STAILQ_INSERT_TAIL(&conduit->unsent, packet, link);
	conduit->unsent_count++;
}

bool conduit_flush(struct conduit *conduit, int64_t deadline, struct error *err)
{
	while (conduit_has_unsent(conduit)) {
		if (!packet_send(conduit->fd, STAILQ_FIRST(&conduit->unsent), deadline, err))
			return false;
		drop_first(conduit);
	}
	return true;
}

void conduit_close(struct conduit *conduit)
{
	if (!conduit_is_open(conduit))
		return;
	while (conduit_has_unsent(conduit))
		drop_first(conduit);
	event_del(&conduit->readable);
	event_del(&conduit->writable);
	close(conduit->fd);
	conduit->handler = NULL;
}
