/* faults.c - stands in for the calls that can fail for lack of memory. */
#include "faults.h"

#include <errno.h>
#include <execinfo.h>
#include <sanitizer/common_interface_defs.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <xxhash.h>

#include "pgsluice/net/worker.h"

#define FRAMES 9
#define PLACES (1U << 22)

unsigned fault_count;
bool faults_are_allowed;

/* libFuzzer has a thread of its own. */
static _Thread_local unsigned countdown;
static _Thread_local unsigned run_left;
static _Thread_local bool seeks_new_place;

void faults_plan(unsigned spared, unsigned run)
{
	countdown = spared + 1;
	run_left = run;
}

void faults_plan_at_new_place(void)
{
	faults_plan(0, 0);
	seeks_new_place = true;
}

/* A place is the top of the call stack. */
static bool is_new_place(void)
{
	static bool tried[PLACES];
	void *frames[FRAMES] = {0};

	backtrace(frames, FRAMES);

	bool *was_tried = &tried[XXH3_64bits(frames, sizeof(frames)) % PLACES];
	bool is_new = !*was_tried;

	*was_tried = true;
	return is_new;
}

void faults_end(void)
{
	faults_are_allowed = false;
	seeks_new_place = false;
	countdown = run_left = 0;
}

/* The product runs only within a turn, and the rest of the rig only between two. */
bool fault_is_due(int error)
{
	if (countdown == 0 || !faults_are_allowed || !worker_self() ||
	    (seeks_new_place && !is_new_place()) || --countdown > 0)
		return false;
	if (is_tracing)
		__sanitizer_print_stack_trace();
	fault_count++;
	errno = error;
	return true;
}

static bool lacks_memory(void)
{
	if (countdown == 0 && run_left > 0 && worker_self()) {
		run_left--;
		countdown = 1;
	}
	return fault_is_due(ENOMEM);
}

REPLACE(void *, malloc, size_t size)
{
	return lacks_memory() ? NULL : __real_malloc(size);
}

REPLACE(void *, calloc, size_t count, size_t size)
{
	return lacks_memory() ? NULL : __real_calloc(count, size);
}

REPLACE(void *, realloc, void *old, size_t size)
{
	return lacks_memory() ? NULL : __real_realloc(old, size);
}

REPLACE(void *, reallocarray, void *old, size_t count, size_t size)
{
	return lacks_memory() ? NULL : __real_reallocarray(old, count, size);
}

REPLACE(char *, strdup, const char *text)
{
	return lacks_memory() ? NULL : __real_strdup(text);
}

REPLACE(char *, strndup, const char *text, size_t most)
{
	return lacks_memory() ? NULL : __real_strndup(text, most);
}

REPLACE(int, vasprintf, char **text, const char *format, va_list arguments)
{
	return lacks_memory() ? -1 : __real_vasprintf(text, format, arguments);
}

REPLACE(ssize_t, recv, int fd, void *bytes, size_t length, int flags)
{
	return fault_is_due(ENOMEM) ? -1 : __real_recv(fd, bytes, length, flags);
}

REPLACE(ssize_t, send, int fd, const void *bytes, size_t length, int flags)
{
	return fault_is_due(ENOBUFS) ? -1 : __real_send(fd, bytes, length, flags);
}

REPLACE(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags)
{
	return fault_is_due(ENOBUFS) ? -1 : __real_sendmsg(fd, message, flags);
}
