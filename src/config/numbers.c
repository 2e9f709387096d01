/* numbers.c - the types of setting whose values are numbers or durations. Threads: any. */
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/config/lines.h"
#include "pgsluice/config/setting.h"

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* Above any "never" that people write, and far from overflowing a deadline. */
#define LONGEST_DURATION (100000000000 * SECOND)

struct word {
	const char *text;
	int64_t value;
};

static const struct word truths[] = {
	{"on", true},     {"true", true}, {"yes", true}, {"off", false},
	{"false", false}, {"no", false},  {NULL, 0},
};

static const struct word units[] = {
	{"us", 1},       {"ms", MILLISECOND}, {"s", SECOND}, {"sec", SECOND},
	{"min", MINUTE}, {"h", HOUR},         {"d", DAY},    {NULL, 0},
};

static bool look_up(const struct word *words, const char *text, int64_t *value)
{
	for (; words->text; words++) {
		if (strcasecmp(words->text, text) == 0) {
			*value = words->value;
			return true;
		}
	}
	return false;
}

/* Decimal, 0x hexadecimal or leading-0 octal. Overflow gives a value outside every range. */
static bool read_integer(const char *text, int64_t *value)
{
	char *end;

	*value = strtoll(text, &end, 0);
	return end != text && *end == '\0';
}

static bool parse_integer(const struct setting *setting, const char *text, void *field,
                          struct error *err)
{
	int64_t maximum = setting->maximum ? setting->maximum : INT_MAX;
	int64_t value;

	if (!read_integer(text, &value) || value < setting->minimum || value > maximum)
		return fail(err, "expected a whole number from %" PRId64 " to %" PRId64,
		            setting->minimum, maximum);
	*(int *)field = (int)value;
	return true;
}

static const char *format_integer(const struct setting *setting, const void *field,
                                  char scratch[SETTING_TEXT_SIZE])
{
	(void)setting;
	snprintf(scratch, SETTING_TEXT_SIZE, "%d", *(const int *)field);
	return scratch;
}

static bool parse_file_mode(const struct setting *setting, const char *text, void *field,
                            struct error *err)
{
	return parse_integer(setting, text, field, err) ||
	       fail(err, "expected permissions in octal with a leading 0, such as 0770");
}

static const char *format_file_mode(const struct setting *setting, const void *field,
                                    char scratch[SETTING_TEXT_SIZE])
{
	(void)setting;
	snprintf(scratch, SETTING_TEXT_SIZE, "0%03o", (unsigned)*(const int *)field);
	return scratch;
}

static bool parse_count_or_auto(const struct setting *setting, const char *text, void *field,
                                struct error *err)
{
	if (strcasecmp(text, "auto") != 0)
		return parse_integer(setting, text, field, err) ||
		       fail(err, "%s, or auto", err->text);
	*(int *)field = CONFIG_AUTO;
	return true;
}

static const char *format_count_or_auto(const struct setting *setting, const void *field,
                                        char scratch[SETTING_TEXT_SIZE])
{
	return *(const int *)field == CONFIG_AUTO ? "auto"
	                                          : format_integer(setting, field, scratch);
}

static bool parse_workers(const struct setting *setting, const char *text, void *field,
                          struct error *err)
{
	cpu_set_t usable;

	if (!parse_count_or_auto(setting, text, field, err))
		return false;
	if (*(int *)field != CONFIG_AUTO)
		return true;

	/* The call fails where there are more cores than a cpu_set_t holds. */
	int cores =
		sched_getaffinity(0, sizeof(usable), &usable) ? CPU_SETSIZE : CPU_COUNT(&usable);
	int64_t workers = MIN(cores / 2, setting->maximum);

	*(int *)field = (int)MAX(workers, setting->minimum);
	return true;
}

static bool parse_verbosity(const struct setting *setting, const char *text, void *field,
                            struct error *err)
{
	int64_t truth;

	if (!look_up(truths, text, &truth))
		return parse_integer(setting, text, field, err);
	*(int *)field = (int)truth;
	return true;
}

static bool parse_boolean(const struct setting *setting, const char *text, void *field,
                          struct error *err)
{
	int64_t value;

	(void)setting;
	if (!look_up(truths, text, &value) && !read_integer(text, &value))
		return fail(err, "expected on, off, true, false, yes, no, 1 or 0");
	*(bool *)field = value != 0;
	return true;
}

static const char *format_boolean(const struct setting *setting, const void *field,
                                  char scratch[SETTING_TEXT_SIZE])
{
	return format_integer(setting, &(int){*(const bool *)field}, scratch);
}

static bool read_duration(const char *text, int64_t unit, double *microseconds)
{
	char *end;
	double number = strtod(text, &end);

	/* strtod() also reads signs, "inf", "nan" and hexadecimal. */
	if (end == text || *text == '-' || end > text + strspn(text, "0123456789.eE+-"))
		return false;
	if (*end && !look_up(units, config_skip_blanks(end), &unit))
		return false;
	*microseconds = number * (double)unit;
	return true;
}

static bool parse_duration(const struct setting *setting, const char *text, void *field,
                           struct error *err)
{
	const struct setting_type *type = setting->type;
	const char *unit_name = type->unit == SECOND ? "seconds" : "milliseconds";
	int64_t maximum = setting->maximum ? setting->maximum : LONGEST_DURATION;
	double exact;

	if (!read_duration(text, type->unit, &exact))
		return fail(err, "expected a number of %s, or one with a unit: ms, s, min, h or d",
		            unit_name);
	if (exact < (double)setting->minimum || exact > (double)maximum)
		return fail(err, "expected %" PRId64 " to %" PRId64 " %s",
		            setting->minimum / type->unit, maximum / type->unit, unit_name);

	/* A tiny duration must not round to 0, which means off. */
	int64_t value = exact > 0 && exact < 1 ? 1 : (int64_t)(exact + 0.5);

	if (type->whole_units && value % type->unit != 0)
		return fail(err, "expected a whole number of %s", unit_name);
	*(int64_t *)field = value;
	return true;
}

static const char *format_duration(const struct setting *setting, const void *field,
                                   char scratch[SETTING_TEXT_SIZE])
{
	snprintf(scratch, SETTING_TEXT_SIZE, "%.15g",
	         (double)*(const int64_t *)field / (double)setting->type->unit);
	return scratch;
}

const struct setting_type setting_type_integer = {
	.name = "number", .parse = parse_integer, .format = format_integer};

const struct setting_type setting_type_file_mode = {
	.name = "permissions", .parse = parse_file_mode, .format = format_file_mode};

const struct setting_type setting_type_workers = {
	.name = "number", .parse = parse_workers, .format = format_integer};

const struct setting_type setting_type_count_or_auto = {
	.name = "number", .parse = parse_count_or_auto, .format = format_count_or_auto};

const struct setting_type setting_type_verbosity = {
	.name = "number", .parse = parse_verbosity, .format = format_integer};

const struct setting_type setting_type_boolean = {
	.name = "boolean", .parse = parse_boolean, .format = format_boolean};

#define DURATION_TYPE(...)                                                                         \
	{                                                                                          \
		.parse = parse_duration, .format = format_duration, __VA_ARGS__                    \
	}

const struct setting_type setting_type_duration = DURATION_TYPE(.name = "seconds", .unit = SECOND);

const struct setting_type setting_type_whole_seconds =
	DURATION_TYPE(.name = "whole seconds", .unit = SECOND, .whole_units = true);

const struct setting_type setting_type_milliseconds =
	DURATION_TYPE(.name = "milliseconds", .unit = MILLISECOND, .whole_units = true);

bool config_parse_duration(const char *text, int64_t *duration, struct error *err)
{
	static const struct setting setting = {.type = &setting_type_duration};

	return setting_parse(&setting, duration, text, err);
}
