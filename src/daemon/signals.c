/*
 * signals.c - reads signals from a descriptor, and acts as PgBouncer does.
 *
 * No thread is ever interrupted. Threads: the control thread.
 */
#include "pgsluice/daemon/signals.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "pgsluice/base/log.h"
#include "pgsluice/daemon/settings.h"
#include "pgsluice/daemon/shutdown.h"
#include "pgsluice/daemon/succession.h"
#include "pgsluice/net/worker.h"

static void reload(const char *name)
{
	struct error err;

	log_line(LEVEL_LOG, "got %s, re-reading config", name);
	settings_reload(&err);
}

static void exit_at_once(const char *name)
{
	log_line(LEVEL_LOG, "got %s%s, fast exit", name,
	         shutdown_has_begun() ? " while shutting down" : "");
	shutdown_begin(SHUTDOWN_IMMEDIATE);
}

static void exit_after(const char *name, enum shutdown_mode mode, const char *awaited)
{
	if (shutdown_has_begun()) {
		exit_at_once(name);
		return;
	}
	log_line(LEVEL_LOG, "got %s, shutting down, waiting for %s", name, awaited);
	shutdown_begin(mode);
}

static void exit_after_clients(const char *name)
{
	/* Kubernetes sends it as soon as the preStop hook has asked for the drain. */
	if (shutdown_is_draining())
		log_line(LEVEL_LOG, "got %s while draining, which goes on", name);
	else
		exit_after(name, SHUTDOWN_WAIT_FOR_CLIENTS, "all clients to disconnect");
}

static void drain(const char *name)
{
	log_line(LEVEL_LOG, "got %s, draining", name);
	shutdown_begin(SHUTDOWN_DRAIN);
}

static void exit_after_servers(const char *name)
{
	exit_after(name, SHUTDOWN_WAIT_FOR_SERVERS, "all server connections to be released");
}

static void operate(const char *name, bool (*operation)(const char *database, struct error *err),
                    const char *effect)
{
	struct error err;

	if (shutdown_has_begun())
		log_line(LEVEL_LOG, "got %s while shutting down, ignoring", name);
	else if (operation(NULL, &err))
		log_line(LEVEL_LOG, "got %s, %s", name, effect);
	else
		log_line(LEVEL_LOG, "got %s, but %s", name, err.text);
}

static void pause_all(const char *name)
{
	operate(name, pause_unless_shutting_down, "pausing all activity");
}

static void resume_all(const char *name)
{
	operate(name, resume_unless_shutting_down, "continuing from PAUSE");
}

static const struct reaction {
	int number;
	const char *name;
	void (*act)(const char *name);
} reactions[] = {
	{SIGHUP, "SIGHUP", reload},
	{SIGINT, "SIGINT", exit_after_servers},
	{SIGTERM, "SIGTERM", exit_after_clients},
	{SIGQUIT, "SIGQUIT", exit_at_once},
	{SIGUSR1, "SIGUSR1", pause_all},
	{SIGUSR2, "SIGUSR2", resume_all},
	{SIGPWR, "SIGPWR", drain},
};

static sigset_t ours;
static int descriptor = -1;
static struct event event;

/* systemd signals every process of a unit, and an old one has to outlast the new one's clients. */
static void act_when_retired(const struct reaction *reaction)
{
	struct error err;

	if (reaction->number != SIGHUP)
		log_line(LEVEL_LOG,
		         "got %s, but this old process ends with its clients, or on SIGQUIT",
		         reaction->name);
	else if (!settings_open_log(settings_current(), &err))
		log_line(LEVEL_WARNING, "%s", err.text);
}

static void on_signal(evutil_socket_t fd, short what, void *argument)
{
	struct signalfd_siginfo info;

	(void)what;
	(void)argument;
	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(reactions); i++) {
		if (reactions[i].number != (int)info.ssi_signo)
			continue;
		if (succession_has_retired() && reactions[i].number != SIGQUIT)
			act_when_retired(&reactions[i]);
		else
			reactions[i].act(reactions[i].name);
	}
}

void signals_hold(void)
{
	sigemptyset(&ours);
	for (size_t i = 0; i < ARRAY_LENGTH(reactions); i++)
		sigaddset(&ours, reactions[i].number);
	pthread_sigmask(SIG_BLOCK, &ours, NULL);
}

bool signals_watch(struct error *err)
{
	descriptor = signalfd(-1, &ours, SFD_NONBLOCK | SFD_CLOEXEC);
	event_assign(&event, worker_base(worker_self()), descriptor, EV_READ | EV_PERSIST,
	             on_signal, NULL);
	return (descriptor >= 0 && event_add(&event, NULL) == 0) ||
	       fail_errno(err, "could not watch for signals");
}

void signals_unwatch(void)
{
	if (descriptor < 0)
		return;
	event_del(&event);
	close(descriptor);
	descriptor = -1;
}
