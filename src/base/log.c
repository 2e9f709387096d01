/*
 * log.c - writes log lines to stderr or the journal, the log file and syslog.
 *
 * Threads: any. The lock keeps lines whole, and the file and syslog open while in use.
 */
#include "pgsluice/base/log.h"

#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/base/terminal.h"

#define MESSAGE_SIZE 2048
#define PREFIX_SIZE 128
#define ESCAPE_LENGTH 4 /* \xNN */
#define TEXT_SIZE (ESCAPE_LENGTH * MESSAGE_SIZE)
/* JSON doubles the backslash of each escape. */
#define LINE_SIZE (PREFIX_SIZE + TEXT_SIZE + MESSAGE_SIZE)
#define PRIORITY_LENGTH 3 /* <N> */

static const struct level {
	const char *name;
	int priority;
} levels[] = {
	[LEVEL_FATAL] = {"FATAL", LOG_CRIT},        [LEVEL_ERROR] = {"ERROR", LOG_ERR},
	[LEVEL_WARNING] = {"WARNING", LOG_WARNING}, [LEVEL_LOG] = {"LOG", LOG_INFO},
	[LEVEL_DEBUG] = {"DEBUG", LOG_DEBUG},       [LEVEL_NOISE] = {"NOISE", LOG_DEBUG},
};

static const struct facility {
	const char *name;
	int code;
} facilities[] = {
	{"auth", LOG_AUTH},     {"authpriv", LOG_AUTHPRIV}, {"daemon", LOG_DAEMON},
	{"user", LOG_USER},     {"local0", LOG_LOCAL0},     {"local1", LOG_LOCAL1},
	{"local2", LOG_LOCAL2}, {"local3", LOG_LOCAL3},     {"local4", LOG_LOCAL4},
	{"local5", LOG_LOCAL5}, {"local6", LOG_LOCAL6},     {"local7", LOG_LOCAL7},
};

static atomic_int detail;
static atomic_bool is_quiet;
static atomic_bool is_json;
static atomic_bool stderr_is_journal;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int file = -1;
static bool has_syslog;
static char syslog_ident[LOG_IDENT_LIMIT + 1]; /* openlog() keeps the pointer */

/* Choosing */

bool log_wants(enum log_level level)
{
	return (int)level - LEVEL_LOG <= detail;
}

void log_configure(int verbosity, bool quiet)
{
	detail = verbosity;
	is_quiet = quiet;
}

/* The variable is inherited, so it counts only if it names the stream that we really have. */
void log_recognise_journal(void)
{
	const char *announced = getenv("JOURNAL_STREAM");
	char actual[PREFIX_SIZE];
	struct stat stream;

	if (!announced || fstat(STDERR_FILENO, &stream) < 0)
		return;
	snprintf(actual, sizeof(actual), "%llu:%llu", (unsigned long long)stream.st_dev,
	         (unsigned long long)stream.st_ino);
	stderr_is_journal = strcmp(announced, actual) == 0;
}

static const struct facility *find_facility(const char *name, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LENGTH(facilities); i++) {
		if (strcasecmp(facilities[i].name, name) == 0)
			return &facilities[i];
	}
	fail(err,
	     "syslog_facility \"%.40s\": expected auth, authpriv, daemon, user or local0 to local7",
	     name);
	return NULL;
}

bool log_check_facility(const char *name, struct error *err)
{
	return find_facility(name, err) != NULL;
}

static void switch_syslog_locked(const char *ident, const struct facility *facility)
{
	if (has_syslog)
		closelog();
	has_syslog = facility != NULL;
	if (!facility)
		return;
	snprintf(syslog_ident, sizeof(syslog_ident), "%s", ident);
	openlog(syslog_ident, LOG_PID, facility->code);
}

bool log_open(const struct log_targets *targets, struct error *err)
{
	const char *path = targets->file;
	const struct facility *facility = NULL;

	if (targets->syslog_ident && !(facility = find_facility(targets->syslog_facility, err)))
		return false;

	int opened =
		*path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, 0640) : -1;

	if (*path && opened < 0)
		return fail_errno(err, "could not open logfile \"%s\"", path);

	pthread_mutex_lock(&lock);
	if (file >= 0)
		close(file);
	file = opened;
	switch_syslog_locked(targets->syslog_ident, facility);
	is_json = targets->json;
	pthread_mutex_unlock(&lock);
	return true;
}

/* Formatting */

struct line {
	char *start;
	char *body; /* without the time and level, for a reader that records them itself */
	char *end;  /* after the newline */
	char space[PRIORITY_LENGTH + LINE_SIZE];
};

/* `out` has room for TEXT_SIZE. Returns the end of the text, where it has put a NUL. */
static char *escape(char *out, const char *message, bool is_ascii)
{
	const unsigned char *control_end = (const unsigned char *)message;

	for (const unsigned char *c = control_end; *c; c++) {
		if (c >= control_end)
			control_end = c + control_length((const char *)c);
		if (c < control_end || (is_ascii && *c > 0x7f))
			out += snprintf(out, ESCAPE_LENGTH + 1, "\\x%02x", *c);
		else
			*out++ = (char)*c;
	}
	*out = '\0';
	return out;
}

static void format_text(struct line *line, enum log_level level, const char *message)
{
	char time[CLOCK_TEXT_SIZE];

	clock_format(clock_now(), CLOCK_MILLISECONDS, time);
	line->body = line->start + snprintf(line->start, PREFIX_SIZE, "%s [%d] %s ", time,
	                                    (int)getpid(), levels[level].name);
	line->end = escape(line->body, message, false);
}

static json_t *json_of_time(void)
{
	char text[CLOCK_TEXT_SIZE];
	struct timespec now;
	struct tm utc;

	clock_gettime(CLOCK_REALTIME, &now);
	strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
	return json_sprintf("%s.%03dZ", text, (int)(now.tv_nsec / 1000 / MILLISECOND));
}

/* Clients choose names in any encoding, and JSON takes only UTF-8. */
static json_t *json_of_message(const char *message)
{
	char text[TEXT_SIZE];

	escape(text, message, false);

	json_t *string = json_string(text);

	if (string)
		return string;
	escape(text, message, true);
	return json_string(text);
}

/* False for lack of memory. */
static bool format_json(struct line *line, enum log_level level, const char *message)
{
	json_t *entry =
		json_pack("{s:o, s:i, s:s, s:o}", "time", json_of_time(), "pid", (int)getpid(),
	                  "level", levels[level].name, "message", json_of_message(message));
	size_t length = json_dumpb(entry, line->start, LINE_SIZE, JSON_COMPACT);

	json_decref(entry);
	if (length == 0 || length >= LINE_SIZE)
		return false;
	line->body = line->start;
	line->end = line->start + length;
	return true;
}

/* Writing */

static void put(int fd, const char *start, const char *end)
{
	/* There is nowhere to report a failure to log. */
	ssize_t ignored = write(fd, start, (size_t)(end - start));

	(void)ignored;
}

/* Overwrites what comes before the body. */
static void put_in_journal(struct line *line, int priority)
{
	char *start = line->body - PRIORITY_LENGTH;

	start[0] = '<';
	start[1] = (char)('0' + priority);
	start[2] = '>';
	put(STDERR_FILENO, start, line->end);
}

static void deliver_locked(struct line *line, int priority)
{
	if (file >= 0)
		put(file, line->start, line->end);
	if (has_syslog)
		syslog(priority, "%.*s", (int)(line->end - line->body - 1), line->body);
	if (is_quiet)
		return;
	if (!stderr_is_journal)
		put(STDERR_FILENO, line->start, line->end);
	else if (!has_syslog) /* The journal receives syslog too. */
		put_in_journal(line, priority);
}

void log_line(enum log_level level, const char *format, ...)
{
	char message[MESSAGE_SIZE];
	struct line line;
	va_list args;

	if (!log_wants(level))
		return;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);

	line.start = line.space + PRIORITY_LENGTH;
	if (!is_json || !format_json(&line, level, message))
		format_text(&line, level, message);
	*line.end++ = '\n';

	pthread_mutex_lock(&lock);
	deliver_locked(&line, levels[level].priority);
	pthread_mutex_unlock(&lock);
}

void invariant_failed(const char *condition, const char *source_file, int line)
{
	log_line(LEVEL_FATAL, "bug: %s:%d: expected %s", source_file, line, condition);
	abort();
}
