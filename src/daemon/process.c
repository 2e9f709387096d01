/* process.c - the process's descriptors, limits and user. Threads: the control thread. */
#include "pgsluice/daemon/process.h"

#include <event2/event.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "pgsluice/admin/dialogue.h"
#include "pgsluice/admin/http.h"
#include "pgsluice/base/log.h"
#include "pgsluice/config/database.h"
#include "pgsluice/daemon/settings.h"
#include "pgsluice/net/worker.h"

/* For listeners, the log, look-ups and cancel requests. */
#define SPARE_DESCRIPTORS 64

static void log_for_libevent(int severity, const char *message)
{
	log_line(severity >= EVENT_LOG_WARN ? LEVEL_WARNING : LEVEL_DEBUG, "libevent: %s", message);
}

bool process_prepare(struct error *err)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return fail_errno(err, "could not open /dev/null");
	}
	/* A log whose reader has gone, or that has reached a size limit, must not end us. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	tzset();
	log_recognise_journal();
	event_set_log_callback(log_for_libevent);
	return true;
}

static rlim_t capped(rlim_t count, int cap)
{
	return cap > 0 && count > (rlim_t)cap ? (rlim_t)cap : count;
}

/* An estimate: how many pools there will be depends on who connects. */
static rlim_t expected_servers(const struct config *config)
{
	const struct database_config *database = NULL;
	rlim_t servers = 0;

	while ((database = config_next_database(config, database))) {
		struct pool_settings pool = config_pool_settings(
			config, database, database->user ? database->user : "");
		rlim_t size = pool.pool_size > 0 ? pool.pool_size : config->max_client_conn;

		servers += capped(size + (rlim_t)pool.reserve_pool_size, pool.max_db_connections);
	}
	return capped(servers, config->max_client_conn);
}

static rlim_t own_descriptors(const struct config *config)
{
	return SPARE_DESCRIPTORS + WORKER_DESCRIPTORS * (rlim_t)config->workers;
}

static rlim_t expected_descriptors(const struct config *config)
{
	return (rlim_t)config->max_client_conn + expected_servers(config) + CONSOLE_MOST_CLIENTS +
	       (config->http_port ? HTTP_MOST_CONNECTIONS : 0) + own_descriptors(config);
}

void process_raise_descriptor_limit(const struct config *config)
{
	rlim_t needed = expected_descriptors(config);
	struct rlimit limit = {0};

	/* All that is allowed, as the estimate can be low. Only root may go beyond that. */
	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
	if (needed > limit.rlim_max)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){needed, needed});
}

void process_log_descriptor_limit(const struct config *config)
{
	unsigned long needed = expected_descriptors(config);
	struct rlimit limit = {0};

	getrlimit(RLIMIT_NOFILE, &limit);
	log_line(LEVEL_LOG,
	         "kernel file descriptor limit: %lu (hard: %lu); max_client_conn: %d, "
	         "max expected fd use: %lu",
	         (unsigned long)limit.rlim_cur, (unsigned long)limit.rlim_max,
	         config->max_client_conn, needed);
	if (needed > limit.rlim_cur)
		log_line(LEVEL_WARNING,
		         "cannot raise the file descriptor limit from %lu to the %lu that "
		         "max_client_conn and the pools need; raise the hard limit (ulimit -Hn, or "
		         "LimitNOFILE in systemd), or lower max_client_conn",
		         (unsigned long)limit.rlim_cur, needed);
}

bool process_has_descriptors(size_t for_connections, struct error *err)
{
	unsigned long needed = for_connections + own_descriptors(settings_current());
	struct rlimit limit = {0};

	getrlimit(RLIMIT_NOFILE, &limit);
	return needed <= limit.rlim_cur ||
	       fail(err, "the connections need %lu descriptors, and the limit is %lu", needed,
	            (unsigned long)limit.rlim_cur);
}

bool process_become(const char *user, struct error *err)
{
	if (!*user)
		return true;

	const struct passwd *entry = getpwnam(user);

	if (!entry)
		return fail(err, "cannot run as \"%s\": there is no such user", user);

	uid_t uid = entry->pw_uid;
	gid_t gid = entry->pw_gid;

	/* As in a container that is started as the user that its file names. */
	if (getuid() == uid && geteuid() == uid)
		return true;
	if (initgroups(user, gid) < 0 || setgid(gid) < 0 || setuid(uid) < 0)
		return fail_errno(err, "cannot run as \"%s\"", user);
	return true;
}

void process_warn_about_unreadable_files(const struct config *config)
{
	const char *files[] = {config->conffile, config->auth_file};

	for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
		if (*files[i] && access(files[i], R_OK) < 0)
			log_line(LEVEL_WARNING,
			         "this user cannot read \"%s\", so a reload will fail", files[i]);
	}
}

void process_warn_about_privileges(const struct config *config)
{
	if (geteuid() == 0)
		log_line(LEVEL_WARNING, "running as root; name another user with -u or \"user\"");
	process_warn_about_unreadable_files(config);
}
