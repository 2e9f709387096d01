/*
 * daemon.c - the order of start-up and of exit.
 *
 * Whatever can be refused is tried before a client is accepted or systemd is
 * told, and a failed start leaves no pidfile or socket file behind.
 *
 * Threads: the process's first, which becomes the control thread.
 */
#include "pgsluice/daemon/daemon.h"

#include <string.h>
#include <sys/stat.h>

#include "pgsluice/admin/http.h"
#include "pgsluice/auth/auth.h"
#include "pgsluice/base/log.h"
#include "pgsluice/daemon/ballast.h"
#include "pgsluice/daemon/detach.h"
#include "pgsluice/daemon/endpoints.h"
#include "pgsluice/daemon/heir.h"
#include "pgsluice/daemon/pidfile.h"
#include "pgsluice/daemon/predecessors.h"
#include "pgsluice/daemon/process.h"
#include "pgsluice/daemon/service.h"
#include "pgsluice/daemon/settings.h"
#include "pgsluice/daemon/shutdown.h"
#include "pgsluice/daemon/signals.h"
#include "pgsluice/daemon/succession.h"
#include "pgsluice/daemon/takeover.h"
#include "pgsluice/daemon/version.h"
#include "pgsluice/daemon/watchdog.h"
#include "pgsluice/monitor/conninfo.h"
#include "pgsluice/monitor/monitor.h"
#include "pgsluice/net/listener.h"
#include "pgsluice/net/worker.h"
#include "pgsluice/proxy/proxy.h"

/*
 * The seed outlasts a restart, and a remote peer cannot know it. No password
 * goes into it: anyone may ask for a salt, and could test guesses against that.
 */
static bool seed_logins(const struct config *config, struct error *err)
{
	uint64_t machine[4] = {0}; /* 32 hex digits */
	FILE *id = fopen("/etc/machine-id", "re");
	struct stat file = {0};

	/* Either may be missing: a container has no machine id, and a URI no auth_file. */
	if (id && fread(machine, sizeof(machine), 1, id) != 1)
		memset(machine, 0, sizeof(machine));
	if (id)
		fclose(id);
	stat(config->auth_file, &file);

	uint64_t seed[] = {machine[0],
	                   machine[1],
	                   machine[2],
	                   machine[3],
	                   file.st_ino,
	                   (uint64_t)file.st_mtim.tv_sec,
	                   (uint64_t)file.st_mtim.tv_nsec};

	return auth_init((struct span){(const uint8_t *)seed, sizeof(seed)}, err);
}

static void stop_proxy(struct task *task)
{
	(void)task;
	monitor_stop();
	proxy_stop();
	worker_stop(worker_self());
}

static void stop(struct task *task)
{
	signals_unwatch();
	watchdog_stop();
	succession_stop();
	predecessors_stop();
	http_stop();
	endpoints_close();
	console_stop();

	/* By then the console has let go of its clients. */
	task->run = stop_proxy;
	worker_post(worker_self(), task);
}

static bool start(const struct options *options, struct error *err)
{
	static const struct console_hooks console_hooks = {
		.config = settings_current,
		.reload = settings_reload,
		.pause = pause_unless_shutting_down,
		.resume = resume_unless_shutting_down,
		.shutdown = shutdown_begin,
		.set = settings_set,
		.upgrade = succession_begin,
		.upgrade_progress = succession_progress,
		.visit_listeners = endpoints_visit,
	};
	struct proxy_hooks proxy_hooks = {.control = worker_self(),
	                                  .open_console = console_open,
	                                  .cancel_console = console_cancel};

	shutdown_init(stop);
	if (!signals_watch(err) || !proxy_start(settings_current(), &proxy_hooks, err))
		return false;
	console_start(&console_hooks);
	if (!http_start(endpoints_http(), shutdown_has_begun, err) || !takeover_commit(err)) {
		http_stop();
		console_stop();
		proxy_stop();
		return false;
	}
	endpoints_visit(monitor_note_listener, NULL);
	monitor_configure(settings_current());
	endpoints_open();
	succession_start(options);
	version_log();

	/* The unit is ready already, and systemd would warn of a word from before MAINPID=. */
	if (!heir_is_this_process())
		service_notify("READY=1");
	watchdog_start((unsigned)settings_current()->workers);
	detach_finish();
	return true;
}

struct launch {
	struct task task;
	const struct options *options;
	struct error *err;
	bool ok;
};

static void run_launch(struct task *task)
{
	struct launch *launch = CONTAINER_OF(task, struct launch, task);

	launch->ok = start(launch->options, launch->err);
	if (!launch->ok) {
		signals_unwatch();
		worker_stop(worker_self());
	}
}

static bool serve(const struct options *options, struct error *err)
{
	struct launch launch = {.task.run = run_launch, .options = options, .err = err};
	struct worker *control = worker_create((unsigned)settings_current()->workers, err);

	if (!control)
		return false;
	worker_post(control, &launch.task);
	worker_run(control);
	worker_free(control);
	return launch.ok;
}

/* The limit is raised while we may still be root. Files are made only once we are not. */
static bool settle_in(const struct options *options, const struct config *config, struct error *err)
{
	process_raise_descriptor_limit(config);
	if (!process_become(options->user ? options->user : config->user, err) ||
	    !settings_open_log(config, err))
		return false;
	process_log_descriptor_limit(config);
	process_warn_about_privileges(config);
	config_log_warnings(config);
	return seed_logins(config, err);
}

static bool go_into_background(const struct config *config, struct error *err)
{
	if (!*config->pidfile)
		return fail(err, "-d needs pidfile to be set");
	if (!*config->logfile && !config->syslog)
		fputs("pgsluice: with -d and neither logfile nor syslog, nothing is logged\n",
		      stderr);
	return detach_begin(err);
}

static bool run(const struct options *options, struct error *err)
{
	if (options->daemon && !go_into_background(settings_current(), err))
		return false;
	signals_hold();
	if (!settle_in(options, settings_current(), err) ||
	    !(takeover_begin(options, err) &&
	      (takeover_is_under_way() || pidfile_create(settings_current()->pidfile, err)))) {
		endpoints_close();
		return false;
	}

	bool ok = endpoints_bind(settings_current(), err) && serve(options, err);

	endpoints_close();
	pidfile_remove(settings_current()->pidfile);
	return ok;
}

static bool load_and_run(const struct options *options, struct error *err)
{
	/* libpq's variables complete a URI, at each reload too. They are no part of a file. */
	if (!config_is_uri(options->source) && !conninfo_clear_environment(err))
		return false;
	if (!service_init(err) || !settings_load(options, err))
		return false;

	bool ok = run(options, err);

	if (!ok && options->reboot && strcmp(err->sqlstate, SQLSTATE_IN_USE) == 0 &&
	    !takeover_is_under_way())
		fail_within(err,
		            "-R found no pgsluice with this file or address to take over from");
	settings_free();
	return ok;
}

bool daemon_run(const struct options *options, struct error *err)
{
	ballast_take_on();

	bool ok = process_prepare(err) && takeover_prepare(err) && load_and_run(options, err);

	if (!ok)
		takeover_abandon(err);
	return ok;
}
