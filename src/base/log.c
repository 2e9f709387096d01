/*
 * log.c - formats log lines, chooses their outlets, and accounts for those that are lost.
 *
 * Threads: any. The lock keeps lines whole and in order.
 */
#include "pgsluice/base/log.h"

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

#include "outlet.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/base/terminal.h"

#define MESSAGE_SIZE 2048
#define PREFIX_SIZE 128
#define ESCAPE_LENGTH 4 /* \xNN */
#define TEXT_SIZE (ESCAPE_LENGTH * MESSAGE_SIZE)
/* JSON doubles the backslash of each escape. */
#define LINE_SIZE (PREFIX_SIZE + TEXT_SIZE + MESSAGE_SIZE)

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
static struct loss {
	unsigned long long lines;
	const char *cause;
} losses[OUTLET_COUNT];

/* Choosing */

static bool is_wanted(enum log_level level)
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

bool log_open(const struct log_targets *targets, struct error *err)
{
	const struct facility *facility = NULL;

	if (targets->syslog_ident && !(facility = find_facility(targets->syslog_facility, err)))
		return false;

	pthread_mutex_lock(&lock);

	bool ok = outlets_open(targets, facility ? facility->code : 0, err);

	if (ok)
		is_json = targets->json;
	pthread_mutex_unlock(&lock);
	return ok;
}

/* Formatting */

struct line {
	int priority;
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

static void compose(struct line *line, enum log_level level, const char *message)
{
	line->priority = levels[level].priority;
	line->start = line->space + PRIORITY_LENGTH;
	if (!is_json || !format_json(line, level, message))
		format_text(line, level, message);
	*line->end++ = '\n';
}

/* Writing */

static const char *const outlet_names[] = {
	[OUTLET_FILE] = "logfile",
	[OUTLET_SYSLOG] = "syslog",
	[OUTLET_STDERR] = "standard error",
};

static bool is_in_use(enum outlet outlet)
{
	/* The journal receives syslog too. */
	if (outlet == OUTLET_STDERR)
		return !is_quiet && !(stderr_is_journal && outlet_is_open(OUTLET_SYSLOG));
	return outlet_is_open(outlet);
}

/* For the time of the call, a priority takes the place of what comes before the body. */
static const char *put_locked(enum outlet outlet, struct line *line)
{
	char *start = line->start;
	char covered[PRIORITY_LENGTH];

	if (outlet == OUTLET_FILE || (outlet == OUTLET_STDERR && !stderr_is_journal))
		return outlet_put(outlet,
		                  (struct span){(uint8_t *)start, (size_t)(line->end - start)});

	start = line->body - PRIORITY_LENGTH;
	memcpy(covered, start, sizeof(covered));
	memcpy(start, (char[]){'<', (char)('0' + line->priority), '>'}, PRIORITY_LENGTH);

	const char *cause =
		outlet_put(outlet, (struct span){(uint8_t *)start, (size_t)(line->end - start)});

	memcpy(start, covered, sizeof(covered));
	return cause;
}

/* Marks the gap, in the outlet that has it. */
static bool end_loss_locked(enum outlet outlet)
{
	struct loss *loss = &losses[outlet];
	char message[MESSAGE_SIZE];
	struct line line;

	snprintf(message, sizeof(message), "%llu lines for %s were lost: %s", loss->lines,
	         outlet_names[outlet], loss->cause);
	compose(&line, LEVEL_WARNING, message);
	if (put_locked(outlet, &line))
		return false;
	loss->lines = 0;
	return true;
}

static void announce_loss_locked(enum outlet lossy)
{
	char message[MESSAGE_SIZE];
	struct line line;

	snprintf(message, sizeof(message), "lines for %s are being lost: %s", outlet_names[lossy],
	         losses[lossy].cause);
	compose(&line, LEVEL_WARNING, message);
	for (enum outlet outlet = 0; outlet < OUTLET_COUNT; outlet++) {
		if (is_in_use(outlet) && losses[outlet].lines == 0)
			put_locked(outlet, &line);
	}
}

static void deliver_locked(enum outlet outlet, struct line *line)
{
	struct loss *loss = &losses[outlet];

	if (loss->lines > 0 && !end_loss_locked(outlet)) {
		loss->lines++;
	} else if ((loss->cause = put_locked(outlet, line)) != NULL) {
		loss->lines = 1;
		announce_loss_locked(outlet);
	}
}

void log_line(enum log_level level, const char *format, ...)
{
	char message[MESSAGE_SIZE];
	struct line line;
	va_list args;

	if (!is_wanted(level))
		return;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	compose(&line, level, message);

	pthread_mutex_lock(&lock);
	for (enum outlet outlet = 0; outlet < OUTLET_COUNT; outlet++) {
		if (is_in_use(outlet))
			deliver_locked(outlet, &line);
	}
	pthread_mutex_unlock(&lock);
}

void log_drain(void)
{
	outlets_drain();
}

void invariant_failed(const char *condition, const char *source_file, int line)
{
	log_line(LEVEL_FATAL, "bug: %s:%d: expected %s", source_file, line, condition);
	log_drain();
	abort();
}
