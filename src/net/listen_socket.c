/* listen_socket.c - binds one listening socket, and sets its options and its file's access. */
#include "pgsluice/net/listen_socket.h"

#include <errno.h>
#include <grp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool listen_socket_has_file(const struct address *address)
{
	return address->any.sa_family == AF_UNIX && *address->local.sun_path;
}

bool listen_socket_reuse_port(int fd, bool is_on)
{
	return socket_set_option(fd, SOL_SOCKET, SO_REUSEPORT, is_on);
}

static bool bind_address(int fd, const struct address *address, struct error *err)
{
	return bind(fd, &address->any, address->length) == 0 || fail_errno(err, "could not bind");
}

static bool start_listening(int fd, const struct listen_options *options, struct error *err)
{
	return listen(fd, options->backlog) == 0 || fail_errno(err, "listen() failed");
}

static bool open_tcp(int fd, const struct address *address, const struct listen_options *options,
                     struct error *err)
{
	bool is_v6 = address->any.sa_family == AF_INET6;

	if (!socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, true) ||
	    (is_v6 && !socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, true)) ||
	    (options->reuse_port && !listen_socket_reuse_port(fd, true)))
		return fail_errno(err, "could not set the socket's options");
	return socket_tune(fd, &options->tcp, err) && socket_defer_accept(fd, &options->tcp, err) &&
	       bind_address(fd, address, err) && start_listening(fd, options, err);
}

/* Whether the path is a socket that nobody listens on: what a crash leaves behind. */
static bool is_stale(const struct address *address)
{
	struct stat file;
	struct error ignored;

	if (lstat(address->local.sun_path, &file) < 0 || !S_ISSOCK(file.st_mode))
		return false;

	int probe = socket_create(AF_UNIX, &ignored);

	if (probe < 0)
		return false;

	bool is_refused =
		connect(probe, &address->any, address->length) < 0 && errno == ECONNREFUSED;

	close(probe);
	return is_refused;
}

static bool give_to_group(const char *path, const char *name, struct error *err)
{
	const struct group *group = getgrnam(name);
	char *end;
	unsigned long number = strtoul(name, &end, 10);

	if (!group && (*end || number >= (gid_t)-1))
		return fail(err, "unix_socket_group \"%s\" does not exist", name);
	if (chown(path, (uid_t)-1, group ? group->gr_gid : (gid_t)number) < 0)
		return fail_errno(err, "could not give it to unix_socket_group \"%s\"", name);
	return true;
}

static bool set_access(const char *path, const struct listen_options *options, struct error *err)
{
	if (options->file_group[0] && !give_to_group(path, options->file_group, err))
		return false;
	return chmod(path, options->file_mode) == 0 ||
	       fail_errno(err, "could not set unix_socket_mode");
}

/* Nobody can connect before listen(), so the file's first permissions do not matter. */
static bool open_unix(int fd, const struct address *address, const struct listen_options *options,
                      struct error *err)
{
	const char *path = address->local.sun_path;

	if (!listen_socket_has_file(address))
		return bind_address(fd, address, err) && start_listening(fd, options, err);
	if (is_stale(address) && unlink(path) < 0)
		return fail_errno(err, "could not remove the stale socket file");
	if (!bind_address(fd, address, err))
		return false;
	if (set_access(path, options, err) && start_listening(fd, options, err))
		return true;
	unlink(path);
	return false;
}

int listen_socket_open(const struct address *address, const struct listen_options *options,
                       struct error *err)
{
	int family = address->any.sa_family;
	int fd = socket_create(family, err);

	if (fd < 0 || (family == AF_UNIX ? open_unix : open_tcp)(fd, address, options, err))
		return fd;

	int cause = errno;

	close(fd);
	errno = cause;
	return -1;
}

bool listen_socket_apply(int fd, const struct address *address,
                         const struct listen_options *options, struct error *err)
{
	if (!start_listening(fd, options, err))
		return false;
	if (address->any.sa_family == AF_UNIX)
		return !listen_socket_has_file(address) ||
		       set_access(address->local.sun_path, options, err);
	listen_socket_reuse_port(fd, options->reuse_port);
	return socket_retune(fd, &options->tcp, err);
}
