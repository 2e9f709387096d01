/* rendezvous.c - where `pgsluice -R` finds the running process. Threads: the control thread. */
#include "pgsluice/daemon/rendezvous.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pgsluice/base/hash.h"
#include "pgsluice/base/log.h"
#include "pgsluice/base/shortage.h"
#include "pgsluice/net/alarm.h"
#include "pgsluice/net/socket.h"
#include "pgsluice/net/worker.h"

#define BACKLOG 8
#define RETRY_INTERVAL (100 * MILLISECOND)

/* The file comes first: instances that share a port by so_reuseport differ only in that. */
enum name {
	NAME_OF_FILE,
	NAME_OF_ADDRESS,
	NAMES,
};

static struct place {
	bool is_bound;
	bool is_put_off; /* by a shortage, until the retry */
	int fd;
	struct address address;
	struct event event;
} places[NAMES];

static void (*on_caller)(int fd);
static struct alarm retry;
static bool is_retrying; /* so the log has been told */

/* By its inode, since containers that share a network have the same paths. */
static uint64_t hash_of_directory(const char *path)
{
	struct stat directory;

	if (stat(path, &directory) < 0)
		return XXH3_64bits(path, strlen(path));

	const uint64_t identity[] = {directory.st_dev, directory.st_ino};

	return XXH3_64bits(identity, sizeof(identity));
}

static uint64_t hash_of_file(const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;
	char directory[PATH_MAX];

	snprintf(directory, sizeof(directory), "%.*s.", (int)(name - path), path);
	return XXH3_64bits_withSeed(name, strlen(name), hash_of_directory(directory));
}

static uint64_t hash_of_address(const struct config *config)
{
	const char *hosts = config->listen_addr.text;
	uint64_t place = *config->unix_socket_dir ? hash_of_directory(config->unix_socket_dir)
	                                          : XXH3_64bits(hosts, strlen(hosts));

	return XXH3_64bits_withSeed(&config->listen_port, sizeof(config->listen_port), place);
}

/* False if it has no such name. These never change, or no later release could take over. */
static bool address_for(const struct config *config, enum name name, struct address *address)
{
	if (name == NAME_OF_FILE && !*config->conffile)
		return false;
	*address = (struct address){.local.sun_family = AF_UNIX};

	int length = snprintf(address->local.sun_path + 1, sizeof(address->local.sun_path) - 1,
	                      "pgsluice-upgrade-%016" PRIx64,
	                      name == NAME_OF_FILE ? hash_of_file(config->conffile)
	                                           : hash_of_address(config));

	address->length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
	return true;
}

static int make_socket(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static uid_t user_of(int fd)
{
	uid_t uid;
	pid_t pid;

	return socket_peer_identity(fd, &uid, &pid) ? uid : (uid_t)-1;
}

bool rendezvous_trusts(int fd, struct error *err)
{
	uid_t uid = user_of(fd);

	return uid == geteuid() || uid == 0 ||
	       fail(err, "only user %ld or root may take over, not user %ld", (long)geteuid(),
	            (long)uid);
}

/* Whoever owns the configuration decides what root does anyway. */
static bool may_take_from(int fd, const struct config *config, struct error *err)
{
	uid_t uid = user_of(fd);
	struct stat file;

	if (uid == geteuid() || uid == 0 ||
	    (geteuid() == 0 && stat(config->conffile, &file) == 0 && file.st_uid == uid))
		return true;
	return fail(err,
	            "the process that offers to be taken over is user %ld's, and this is user "
	            "%ld; if it is the pooler, name its user with -u",
	            (long)uid, (long)geteuid());
}

bool rendezvous_connect(const struct config *config, int *fd, struct error *err)
{
	struct address address;

	*fd = -1;
	for (enum name name = 0; name < NAMES; name++) {
		if (!address_for(config, name, &address))
			continue;

		int made = make_socket();
		bool is_there = made >= 0 && connect(made, &address.any, address.length) == 0;
		bool ok = is_there ? may_take_from(made, config, err)
		                   : errno == ECONNREFUSED ||
		                             fail_errno(err, "could not reach the running process");

		if (is_there && ok) {
			*fd = made;
			return true;
		}
		if (made >= 0)
			close(made);
		if (!ok)
			return false;
	}
	return true;
}

static void share_if_same(int fd, const struct address *address, void *context)
{
	struct place *place = context;

	if (place->fd < 0 && address_equals(address, &place->address))
		place->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static void bind_place(struct place *place)
{
	place->fd = make_socket();
	place->is_bound = place->fd >= 0 &&
	                  bind(place->fd, &place->address.any, place->address.length) == 0 &&
	                  listen(place->fd, BACKLOG) == 0;
	place->is_put_off = !place->is_bound && errno_is_shortage(errno);
	if (!place->is_bound && place->fd >= 0)
		close(place->fd);
}

void rendezvous_bind(const struct config *config, const struct listeners *inherited)
{
	bool has_place = false;

	for (enum name name = 0; name < NAMES; name++) {
		struct place *place = &places[name];

		if (!address_for(config, name, &place->address))
			continue;
		place->fd = -1;
		listeners_visit(inherited, share_if_same, place);
		place->is_bound = place->fd >= 0;
		if (!place->is_bound)
			bind_place(place);
		has_place |= place->is_bound || place->is_put_off;
	}
	if (!has_place)
		log_line(LEVEL_LOG, "pgsluice -R would find another process in place of this one; "
		                    "upgrade this one with the console's UPGRADE");
}

/* After a call that has set errno. */
static void put_off(struct place *place)
{
	struct error err;

	fail_errno(&err, "cannot take a call from pgsluice -R for now");
	if (!is_retrying)
		log_line(LEVEL_WARNING, "%s", err.text);
	place->is_put_off = true;
	alarm_by(&retry, worker_now() + RETRY_INTERVAL);
}

static void on_readable(evutil_socket_t fd, short what, void *place)
{
	(void)what;
	for (int i = 0; i <= BACKLOG; i++) {
		int caller = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (caller < 0 && errno_is_shortage(errno))
			put_off(place);
		if (caller < 0)
			return;
		on_caller(caller);
	}
}

/* Edge-triggered, so that it does not spin when there is no descriptor to accept with. */
static void open_place(struct place *place)
{
	if (!place->is_bound)
		bind_place(place);
	if (!place->is_bound) {
		if (place->is_put_off)
			put_off(place);
		return;
	}
	if (!event_initialized(&place->event))
		event_assign(&place->event, worker_base(worker_self()), place->fd,
		             EV_READ | EV_ET | EV_PERSIST, on_readable, place);
	place->is_put_off = false;

	/* Callers are told the user of whoever listened last. */
	if (listen(place->fd, BACKLOG) < 0 || event_add(&place->event, NULL) < 0)
		put_off(place);
	else if (is_retrying)
		on_readable(place->fd, EV_READ, place);
}

static void on_retry(struct alarm *alarm)
{
	(void)alarm;
	is_retrying = true;
	for (struct place *place = places; place < places + NAMES; place++) {
		if (place->is_put_off)
			open_place(place);
	}
	is_retrying = false;
}

void rendezvous_open(void (*accept)(int fd))
{
	on_caller = accept;
	alarm_init(&retry, on_retry);
	for (struct place *place = places; place < places + NAMES; place++) {
		if (place->is_bound || place->is_put_off)
			open_place(place);
	}
}

void rendezvous_visit(listener_visitor *visit, void *context)
{
	for (const struct place *place = places; place < places + NAMES; place++) {
		if (place->is_bound)
			visit(place->fd, &place->address, context);
	}
}

void rendezvous_close(void)
{
	alarm_clear(&retry);
	for (struct place *place = places; place < places + NAMES; place++) {
		if (event_initialized(&place->event))
			event_del(&place->event);
		if (place->is_bound)
			close(place->fd);
		*place = (struct place){0};
	}
}
