/* error.c - fills in struct error. Threads: any. */
#include "pgsluice/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "pgsluice/base/shortage.h"

/* Builds the text apart, since the arguments and the reason may point into err. */
__attribute__((format(printf, 4, 0))) static void explain(struct error *err, const char *sqlstate,
                                                          const char *reason, const char *format,
                                                          va_list args)
{
	struct error made;
	int length = vsnprintf(made.text, sizeof(made.text), format, args);

	if (*reason && length >= 0 && (size_t)length < sizeof(made.text))
		snprintf(made.text + length, sizeof(made.text) - (size_t)length, ": %s", reason);
	snprintf(made.sqlstate, sizeof(made.sqlstate), "%s", sqlstate);
	*err = made;
}

bool fail(struct error *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	explain(err, SQLSTATE_PROTOCOL_VIOLATION, "", format, args);
	va_end(args);
	return false;
}

bool fail_as(struct error *err, const char *sqlstate, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	explain(err, sqlstate, "", format, args);
	va_end(args);
	return false;
}

bool errno_is_shortage(int number)
{
	return number == ENOMEM || number == ENOBUFS || number == EMFILE || number == ENFILE;
}

bool error_is_shortage(const struct error *err)
{
	return strcmp(err->sqlstate, SQLSTATE_OUT_OF_MEMORY) == 0 ||
	       strcmp(err->sqlstate, SQLSTATE_LACK_OF_RESOURCES) == 0;
}

bool fail_errno(struct error *err, const char *format, ...)
{
	const char *sqlstate =
		errno_is_shortage(errno) ? SQLSTATE_LACK_OF_RESOURCES : SQLSTATE_PROTOCOL_VIOLATION;
	char space[128];
	const char *reason = strerror_r(errno, space, sizeof(space));
	va_list args;

	va_start(args, format);
	explain(err, sqlstate, reason, format, args);
	va_end(args);
	return false;
}

bool fail_out_of_memory(struct error *err)
{
	return fail_as(err, SQLSTATE_OUT_OF_MEMORY, "out of memory");
}

bool fail_within(struct error *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	explain(err, err->sqlstate, err->text, format, args);
	va_end(args);
	return false;
}
