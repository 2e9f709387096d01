/* service.c - the only user of libsystemd. Threads: the control thread. */
#include "pgsluice/daemon/service.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pgsluice/base/log.h"

#define NOTICE_SIZE 256

static struct inheritance inheritance;
static bool has_handed_over;

const struct inheritance *service_inheritance(void)
{
	return &inheritance;
}

#ifdef WITH_SYSTEMD

#include <systemd/sd-daemon.h>

#define CAN_NOTIFY true

static bool succeeded(int result, const char *variable, struct error *err)
{
	errno = -result;
	return result >= 0 || fail_errno(err, "could not use the service manager's %s", variable);
}

bool service_init(struct error *err)
{
	uint64_t limit = 0;
	int count = sd_listen_fds(0);

	if (!succeeded(count, "LISTEN_FDS", err) ||
	    !succeeded(sd_watchdog_enabled(0, &limit), "WATCHDOG_USEC", err))
		return false;
	inheritance = (struct inheritance){SD_LISTEN_FDS_START, count, (int64_t)limit};
	return true;
}

static void send_notice(const char *notice)
{
	struct error err;

	if (!succeeded(sd_notify(0, notice), "NOTIFY_SOCKET", &err))
		log_line(LEVEL_DEBUG, "%s", err.text);
}

#else

#define CAN_NOTIFY false

bool service_init(struct error *err)
{
	(void)err;
	if (getenv("NOTIFY_SOCKET") || getenv("LISTEN_FDS"))
		log_line(LEVEL_WARNING, "built without libsystemd, so Type=notify, WatchdogSec and "
		                        "socket activation will not work");
	return true;
}

static void send_notice(const char *notice)
{
	(void)notice;
}

#endif

void service_notify(const char *format, ...)
{
	char notice[NOTICE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(notice, sizeof(notice), format, args);
	va_end(args);
	if (!has_handed_over)
		send_notice(notice);
}

bool service_is_managed(void)
{
	return getenv("NOTIFY_SOCKET") != NULL;
}

/* Under Type=forking the variable names a parent, and systemd reads the pidfile again. */
bool service_can_hand_over(void)
{
	const char *started = getenv("SYSTEMD_EXEC_PID");

	return !started || strtol(started, NULL, 10) != getpid() ||
	       (CAN_NOTIFY && service_is_managed());
}

void service_hand_over(pid_t successor)
{
	service_notify("MAINPID=%d\nWATCHDOG=1", (int)successor);
	has_handed_over = true;
}
