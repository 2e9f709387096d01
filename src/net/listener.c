/*
 * listener.c - keeps a set of listening sockets, and accepts clients on them.
 *
 * A flood of connections cannot starve the worker's other sockets, and running
 * out of descriptors neither spins nor floods the log.
 *
 * Threads: one at a time; once started, that worker.
 */
#include "pgsluice/net/listener.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pgsluice/base/log.h"
#include "pgsluice/net/alarm.h"
#include "pgsluice/net/listen_socket.h"
#include "pgsluice/net/resolver.h"
#include "pgsluice/net/worker.h"

#define ACCEPTS_PER_TURN 64
#define REST (100 * MILLISECOND)
#define WARNING_INTERVAL (60 * SECOND)

struct listener {
	LIST_ENTRY(listener) link;
	struct listeners *set;
	struct address address;
	char text[ADDRESS_TEXT_SIZE];
	int fd;
	bool owns_file;
	bool reuses_port; /* as it was inherited */
	bool is_shared;   /* with the process that is being taken over from */

	/* Clients that queued before a TCP socket was adopted have inherited no options. */
	bool has_untuned_clients;
	struct tcp_options tcp;

	struct event event;
	struct alarm rest_over;
};

/* Accepting */

/* For errors that would come straight back. Clients wait in the backlog meanwhile. */
static void rest(struct listener *listener)
{
	struct error err;

	fail_errno(&err, "cannot accept connections on %s for now", listener->text);
	if (worker_now() >= listener->set->quiet_until) {
		log_line(LEVEL_WARNING, "%s", err.text);
		listener->set->quiet_until = worker_now() + WARNING_INTERVAL;
	}
	event_del(&listener->event);
	alarm_by(&listener->rest_over, worker_now() + REST);
}

static void watch(struct listener *listener)
{
	if (event_add(&listener->event, NULL) < 0)
		rest(listener);
}

static void on_rest_over(struct alarm *alarm)
{
	watch(CONTAINER_OF(alarm, struct listener, rest_over));
}

static void admit(struct listener *listener, int client, const struct address *peer)
{
	struct error err;

	log_line(LEVEL_NOISE, "accepted descriptor %d on %s", client, listener->text);
	if (listener->has_untuned_clients && !socket_tune(client, &listener->tcp, &err))
		log_line(LEVEL_DEBUG, "%s", err.text);
	listener->set->accept(client, peer);
}

static void on_connection(evutil_socket_t fd, short what, void *argument)
{
	struct listener *listener = argument;

	(void)what;
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		struct address peer;
		int client = address_accept(fd, &peer);

		if (client < 0) {
			if (errno == EAGAIN)
				listener->has_untuned_clients = false;
			else if (errno != EINTR && errno != ECONNABORTED)
				rest(listener);
			return;
		}
		admit(listener, client, &peer);
	}
}

void listeners_start(struct listeners *set, accept_callback *accept)
{
	struct listener *listener;

	set->accept = accept;
	LIST_FOREACH(listener, &set->all, link) {
		log_line(LEVEL_LOG, "listening on %s", listener->text);
		event_assign(&listener->event, worker_base(worker_self()), listener->fd,
		             EV_READ | EV_PERSIST, on_connection, listener);
		watch(listener);
	}
}

/* The set */

static void listener_free(struct listener *listener)
{
	if (event_initialized(&listener->event))
		event_del(&listener->event);
	alarm_clear(&listener->rest_over);

	/* Before the close: until then, no successor can have put its own file here. */
	if (listener->owns_file)
		unlink(listener->address.local.sun_path);
	if (listener->fd >= 0)
		close(listener->fd);
	LIST_REMOVE(listener, link);
	free(listener);
}

static bool open_socket(struct listener *listener, const struct listen_options *options,
                        struct error *err)
{
	listener->fd = listen_socket_open(&listener->address, options, err);
	listener->owns_file = listener->fd >= 0 && listen_socket_has_file(&listener->address);
	return listener->fd >= 0;
}

/* Whether listening on `wide` takes the connections to `narrow` too. */
static bool covers(const struct address *wide, const struct address *narrow)
{
	if (wide->any.sa_family != narrow->any.sa_family ||
	    address_port(wide) != address_port(narrow))
		return false;
	if (address_equals(wide, narrow))
		return true;
	return wide->any.sa_family == AF_INET ? wide->v4.sin_addr.s_addr == INADDR_ANY
	                                      : IN6_IS_ADDR_UNSPECIFIED(&wide->v6.sin6_addr);
}

/* -1 if it is no socket. */
static int socket_property(int fd, int name)
{
	int value;
	socklen_t size = sizeof(value);

	return getsockopt(fd, SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
}

static bool overlap(const struct address *a, const struct address *b)
{
	return a->any.sa_family != AF_UNIX && (covers(a, b) || covers(b, a));
}

/* "*" and one address of the machine can be bound at once only while both sockets allow it. */
static bool open_beside(struct listener *listener, const struct listen_options *options,
                        struct error *err)
{
	struct listen_options lenient = *options;
	struct listener *old;

	LIST_FOREACH(old, &options->inherited->all, link) {
		if (address_equals(&old->address, &listener->address)) {
			listener->is_shared = true;
			listener->fd = fcntl(old->fd, F_DUPFD_CLOEXEC, 0);
			return listener->fd >= 0 || fail_errno(err, "could not share it");
		}
		if (overlap(&old->address, &listener->address))
			lenient.reuse_port |= listen_socket_reuse_port(old->fd, true);
	}

	bool ok = open_socket(listener, &lenient, err);
	int cause = errno;

	LIST_FOREACH(old, &options->inherited->all, link) {
		if (overlap(&old->address, &listener->address))
			listen_socket_reuse_port(old->fd, old->reuses_port);
	}
	if (ok && lenient.reuse_port)
		listen_socket_reuse_port(listener->fd, options->reuse_port);
	errno = cause;
	return ok;
}

static struct listener *listener_new(struct listeners *set, const struct address *address)
{
	struct listener *listener = calloc(1, sizeof(*listener));

	if (!listener)
		return NULL;
	listener->set = set;
	listener->address = *address;
	address_format(address, listener->text);
	alarm_init(&listener->rest_over, on_rest_over);
	LIST_INSERT_HEAD(&set->all, listener, link);
	return listener;
}

static bool add(struct listeners *set, const struct address *address,
                const struct listen_options *options, struct error *err)
{
	struct listener *listener = listener_new(set, address);

	if (!listener)
		return fail_out_of_memory(err);
	errno = 0;
	if ((options->inherited ? open_beside : open_socket)(listener, options, err))
		return true;

	bool is_lacking = errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL;

	if (errno == EADDRINUSE)
		fail_as(err, SQLSTATE_IN_USE, "%s", err->text);
	fail_within(err, "cannot listen on %s", listener->text);
	listener_free(listener);
	if (is_lacking)
		log_line(LEVEL_WARNING, "%s", err->text);
	return is_lacking;
}

/* With a list such as "localhost, *", we would otherwise find our own address in use. */
static bool add_unless_covered(struct listeners *set, const struct address *address,
                               const struct listen_options *options, struct error *err)
{
	for (struct listener *old = LIST_FIRST(&set->all), *next; old; old = next) {
		next = LIST_NEXT(old, link);
		if (covers(&old->address, address))
			return true;
		if (covers(address, &old->address))
			listener_free(old);
	}
	return add(set, address, options, err);
}

bool listeners_add_tcp(struct listeners *set, const char *host,
                       const struct listen_options *options, struct error *err)
{
	struct address_list found;

	if (!resolve_now(strcmp(host, "*") == 0 ? NULL : host, options->port, &found, err))
		return fail_within(err, "listen_addr");
	for (size_t i = 0; i < found.count; i++) {
		if (!add_unless_covered(set, &found.addresses[i], options, err))
			return false;
	}
	return true;
}

bool listeners_add_unix(struct listeners *set, const char *directory,
                        const struct listen_options *options, struct error *err)
{
	struct address address;

	return address_of_directory(&address, directory, options->port, err) &&
	       add(set, &address, options, err);
}

bool listeners_adopt(struct listeners *set, int fd, const struct tcp_options *options,
                     struct error *err)
{
	int family = socket_property(fd, SO_DOMAIN);
	bool is_tcp = family == AF_INET || family == AF_INET6;
	struct address address;

	if ((!is_tcp && family != AF_UNIX) || socket_property(fd, SO_TYPE) != SOCK_STREAM ||
	    socket_property(fd, SO_ACCEPTCONN) != 1)
		return fail(
			err,
			"expected a listening TCP or Unix socket (ListenStream, with Accept=no)");
	if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
		return fail_errno(err, "could not make it non-blocking");
	/* It may have served an earlier process, with other settings. */
	if (is_tcp && !socket_retune(fd, options, err))
		return false;
	address_of_self(fd, &address);

	struct listener *listener = listener_new(set, &address);

	if (!listener)
		return fail_out_of_memory(err);
	listener->fd = fd;
	listener->has_untuned_clients = is_tcp;
	listener->tcp = *options;
	return true;
}

bool listeners_inherit(struct listeners *set, int fd, struct error *err)
{
	bool is_listening = socket_property(fd, SO_ACCEPTCONN) == 1;
	struct address address;

	address_of_self(fd, &address);

	struct listener *listener = is_listening ? listener_new(set, &address) : NULL;

	if (!listener) {
		close(fd);
		return is_listening ? fail_out_of_memory(err)
		                    : fail(err, "expected a listening socket");
	}
	listener->fd = fd;
	listener->reuses_port = socket_property(fd, SO_REUSEPORT) == 1;
	return true;
}

static bool take_over(struct listener *listener, const struct listen_options *options,
                      struct error *err)
{
	listener->is_shared = false;
	listener->owns_file = listen_socket_has_file(&listener->address);
	return listen_socket_apply(listener->fd, &listener->address, options, err);
}

bool listeners_take_over(struct listeners *set, const struct listen_options *options,
                         struct error *err)
{
	struct listener *listener;
	bool ok = true;

	LIST_FOREACH(listener, &set->all, link) {
		if (listener->is_shared && !take_over(listener, options, err))
			ok = fail_within(err, "%s", listener->text);
	}
	return ok;
}

void listeners_give_up(struct listeners *set, bool (*is_shared)(const struct address *address))
{
	struct listener *listener;

	LIST_FOREACH(listener, &set->all, link) {
		if (is_shared(&listener->address))
			listener->owns_file = false;
		else if (set->accept)
			on_connection(listener->fd, EV_READ, listener);
	}
	listeners_close(set);
}

bool listeners_are_empty(const struct listeners *set)
{
	return LIST_EMPTY(&set->all);
}

void listeners_visit(const struct listeners *set, listener_visitor *visit, void *context)
{
	const struct listener *listener;

	LIST_FOREACH(listener, &set->all, link)
		visit(listener->fd, &listener->address, context);
}

bool listeners_tune(struct listeners *set, const struct tcp_options *options, struct error *err)
{
	struct listener *listener;

	LIST_FOREACH(listener, &set->all, link) {
		if (listener->address.any.sa_family != AF_UNIX &&
		    !socket_retune(listener->fd, options, err))
			return false;
		listener->tcp = *options;
	}
	return true;
}

void listeners_close(struct listeners *set)
{
	for (struct listener *listener = LIST_FIRST(&set->all), *next; listener; listener = next) {
		next = LIST_NEXT(listener, link);
		listener_free(listener);
	}
}
