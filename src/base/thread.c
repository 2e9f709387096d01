/* thread.c - starts threads, so that signals reach the control thread alone. Threads: any. */
#include "pgsluice/base/thread.h"

#include <errno.h>
#include <signal.h>

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                  struct error *err)
{
	sigset_t blocked;
	sigset_t before;

	/* A fault has to reach the thread that caused it, or no sanitizer can report it. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGFPE);
	pthread_sigmask(SIG_BLOCK, &blocked, &before);

	int failure = pthread_create(thread, NULL, run, argument);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (failure) {
		errno = failure;
		return fail_errno(err, "could not start thread \"%s\"", name);
	}
	pthread_setname_np(*thread, name);
	return true;
}
