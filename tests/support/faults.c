/*
 * faults.c - a library for LD_PRELOAD that makes allocations and system calls fail.
 *
 * faults.py steers it through the file that FAULTS names. While armed, it fails the first call
 * from a place that has not had its turn, and then disarms. A place is the top of the call stack,
 * so repeating a conversation tries each way into a failure once, however many calls take it.
 */
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <libaio.h>
#include <link.h>
#include <netdb.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define MOST_FRAMES 48
#define PLACES 65536
#define PAGE_OFFSET 0xfff /* the part of an address that is the same in every process */

enum kind {
	MEMORY = 1,
	CALLS = 2,
	HICCUPS = 4, /* short counts, EAGAIN and EINTR, at random and for as long as it is armed */
	FULL_EPOLL = 8, /* it takes no more descriptors, and closing one twice aborts */
};

/* As faults.py has it. */
static struct control {
	atomic_uint armed;      /* kinds */
	unsigned own_depth;     /* how many of the program's frames tell places apart */
	unsigned library_depth; /* and of those above them; with 0, libraries are spared */
	atomic_uint fired;
	char function[32];
	uint32_t stack[MOST_FRAMES]; /* offsets in the program, or 0 for a library's frame */
	atomic_uint tried[PLACES];
} * control;

static uintptr_t program_start, program_end;
static _Thread_local __attribute__((tls_model("initial-exec"))) bool is_inside;

static int find_program(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	program_start = object->dlpi_addr;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		if (object->dlpi_phdr[i].p_type == PT_LOAD)
			program_end = program_start + object->dlpi_phdr[i].p_vaddr +
			              object->dlpi_phdr[i].p_memsz;
	}
	return 1;
}

__attribute__((constructor)) static void attach(void)
{
	const char *path = getenv("FAULTS");
	int fd = path ? open(path, O_RDWR) : -1;
	void *frame;

	if (fd < 0 || ftruncate(fd, sizeof(*control)) < 0)
		abort();
	backtrace(&frame, 1); /* The first loads a library. */
	dl_iterate_phdr(find_program, NULL);
	control = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
}

/* Choosing */

static uint32_t offset_in_program(void *frame)
{
	uintptr_t address = (uintptr_t)frame;

	return address >= program_start && address < program_end ? address - program_start : 0;
}

/* 0 if it is to be spared. `caller` is where the failing function returns to. */
static uint32_t place_of(void *caller, void *const *frames, int count)
{
	unsigned own = 0, foreign = 0;
	uint32_t hash = 0;
	int i = 0;

	while (i < count && frames[i] != caller)
		i++;
	for (; i < count && own < control->own_depth; i++) {
		uint32_t offset = offset_in_program(frames[i]);

		if (offset)
			own++;
		else if (own > 0 || foreign++ >= control->library_depth)
			continue;
		hash = (hash ^ (offset ? offset : (uintptr_t)frames[i] & PAGE_OFFSET)) *
		       2654435761U;
		hash ^= hash >> 15;
	}
	return own > 0 ? hash : 0;
}

static atomic_uint *slot_of(uint32_t place)
{
	unsigned i = place % PLACES;

	while (control->tried[i] && control->tried[i] != place)
		i = (i + 1) % PLACES;
	return &control->tried[i];
}

static bool is_armed(enum kind kind)
{
	return control && (control->armed & kind);
}

static bool is_due(enum kind kind, const char *function, void *caller)
{
	void *frames[MOST_FRAMES];

	if (!is_armed(kind) || is_inside ||
	    (kind == MEMORY && !control->library_depth && !offset_in_program(caller)))
		return false;
	is_inside = true;

	int count = backtrace(frames, MOST_FRAMES);
	uint32_t place = place_of(caller, frames, count);

	is_inside = false;
	if (!place || *slot_of(place) || !atomic_exchange(&control->armed, 0))
		return false;
	*slot_of(place) = place;
	for (int i = 0; i < MOST_FRAMES; i++)
		control->stack[i] = i < count ? offset_in_program(frames[i]) : 0;
	snprintf(control->function, sizeof(control->function), "%s", function);
	control->fired++;
	return true;
}

/* 0 for no hiccup, 1 for EAGAIN, 2 for EINTR, and otherwise the count is cut. */
static unsigned draw_hiccup(void)
{
	if (!is_armed(HICCUPS))
		return 0;

	uint32_t draw = ++control->fired * 2654435761U;

	return (draw ^ draw >> 16) % 5;
}

static bool hiccups(size_t *length)
{
	unsigned hiccup = draw_hiccup();

	if (hiccup > 2 && *length > 1)
		*length = hiccup == 3 ? 1 : *length / 2;
	errno = hiccup == 1 ? EAGAIN : hiccup == 2 ? EINTR : errno;
	return hiccup == 1 || hiccup == 2;
}

static void *look_up(void *_Atomic *real, const char *name)
{
	if (atomic_load(real) == NULL)
		atomic_store(real, dlsym(RTLD_NEXT, name));
	return atomic_load(real);
}

/* The functions. Their headers give the parameters reserved names. */

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

#define REAL(name)                                                                                 \
	({                                                                                         \
		static void *_Atomic real;                                                         \
		(__typeof__(name) *)look_up(&real, #name);                                         \
	})

#define FAILS(kind, error)                                                                         \
	(is_due(kind, __func__, __builtin_return_address(0)) && (errno = (error), true))

#define ALLOCATION(type, name, parameters, ...)                                                    \
	type name parameters                                                                       \
	{                                                                                          \
		return FAILS(MEMORY, ENOMEM) ? NULL : REAL(name)(__VA_ARGS__);                     \
	}

#define CALL(type, name, parameters, error, result, ...)                                           \
	type name parameters                                                                       \
	{                                                                                          \
		return FAILS(CALLS, error) ? (result) : REAL(name)(__VA_ARGS__);                   \
	}

/* clang-format off */
ALLOCATION(void *, malloc, (size_t size), size)
ALLOCATION(void *, calloc, (size_t count, size_t size), count, size)
ALLOCATION(void *, realloc, (void *old, size_t size), old, size)
ALLOCATION(void *, reallocarray, (void *old, size_t count, size_t size), old, count, size)
ALLOCATION(char *, strdup, (const char *text), text)
ALLOCATION(char *, strndup, (const char *text, size_t most), text, most)

CALL(int, socket, (int family, int type, int protocol), EMFILE, -1, family, type, protocol)
CALL(int, socketpair, (int family, int type, int protocol, int ends[2]), EMFILE, -1,
     family, type, protocol, ends)
CALL(int, accept4, (int fd, __SOCKADDR_ARG peer, socklen_t *size, int flags), EMFILE, -1,
     fd, peer, size, flags)
CALL(int, connect, (int fd, __CONST_SOCKADDR_ARG to, socklen_t size), ENOBUFS, -1, fd, to, size)
CALL(int, bind, (int fd, __CONST_SOCKADDR_ARG to, socklen_t size), ENOBUFS, -1, fd, to, size)
CALL(int, listen, (int fd, int backlog), ENOBUFS, -1, fd, backlog)
CALL(int, setsockopt, (int fd, int level, int name, const void *value, socklen_t size), ENOBUFS, -1,
     fd, level, name, value, size)
CALL(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags), ENOMEM, -1, fd, message, flags)
CALL(int, eventfd, (unsigned count, int flags), EMFILE, -1, count, flags)
CALL(int, epoll_create1, (int flags), EMFILE, -1, flags)
CALL(int, memfd_create, (const char *name, unsigned flags), EMFILE, -1, name, flags)
CALL(FILE *, fopen, (const char *path, const char *mode), EMFILE, NULL, path, mode)
CALL(int, io_setup, (int most, io_context_t *context), EAGAIN, -EAGAIN, most, context)
CALL(int, getaddrinfo, (const char *host, const char *port, const struct addrinfo *hints,
     struct addrinfo **found), ENOMEM, EAI_MEMORY, host, port, hints, found)
CALL(int, pthread_create, (pthread_t *thread, const pthread_attr_t *attributes,
     void *(*run)(void *), void *argument), EAGAIN, EAGAIN, thread, attributes, run, argument)
CALL(int, posix_spawn, (pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
     const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]),
     EAGAIN, EAGAIN, pid, path, actions, attributes, arguments, environment)
/* clang-format on */

/* Only an addition needs memory. */
int epoll_ctl(int epoll, int operation, int fd, struct epoll_event *event)
{
	if (operation == EPOLL_CTL_ADD && is_armed(FULL_EPOLL)) {
		errno = ENOSPC;
		return -1;
	}
	if (operation == EPOLL_CTL_ADD && FAILS(CALLS, ENOMEM))
		return -1;
	return REAL(epoll_ctl)(epoll, operation, fd, event);
}

int close(int fd)
{
	int result = REAL(close)(fd);

	if (result < 0 && errno == EBADF && is_armed(FULL_EPOLL))
		abort();
	return result;
}

int epoll_wait(int epoll, struct epoll_event *events, int most, int timeout)
{
	if (draw_hiccup() != 2)
		return REAL(epoll_wait)(epoll, events, most, timeout);
	errno = EINTR;
	return -1;
}

int io_submit(io_context_t context, long count, struct iocb *requests[])
{
	size_t length = (size_t)count;

	if (FAILS(CALLS, EAGAIN) || hiccups(&length))
		return -EAGAIN;
	return REAL(io_submit)(context, (long)length, requests);
}

/* MSG_TRUNC only empties a socket that is about to be closed. */
ssize_t recv(int fd, void *bytes, size_t length, int flags)
{
	if (!(flags & MSG_TRUNC) && (FAILS(CALLS, ENOMEM) || hiccups(&length)))
		return -1;
	return REAL(recv)(fd, bytes, length, flags);
}

ssize_t send(int fd, const void *bytes, size_t length, int flags)
{
	return FAILS(CALLS, ENOBUFS) || hiccups(&length) ? -1
	                                                 : REAL(send)(fd, bytes, length, flags);
}

static bool is_stream(int fd)
{
	int type = 0;

	getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
	return type == SOCK_STREAM;
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	struct msghdr shorter = *message;
	struct iovec pieces[2];

	if (FAILS(CALLS, ENOBUFS))
		return -1;
	if (message->msg_iovlen == 2 && is_stream(fd)) {
		shorter.msg_iov = memcpy(pieces, message->msg_iov, sizeof(pieces));
		if (hiccups(&pieces[1].iov_len))
			return -1;
	}
	return REAL(sendmsg)(fd, &shorter, flags);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* LeakSanitizer knows the loader's allocations by their caller, which is now this library. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
	return "leak:_dl_map_object_deps\n";
}
