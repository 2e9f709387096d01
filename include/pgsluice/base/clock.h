/* clock.h - time. Instants and durations are int64_t microseconds. */
#pragma once

#include <stdint.h>

#define MILLISECOND ((int64_t)1000)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

/* Monotonic. */
int64_t clock_now(void);

/* When a time-out that began at `start` ends. A time-out of 0 is off. */
static inline int64_t clock_deadline(int64_t start, int64_t timeout)
{
	return timeout > 0 ? start + timeout : NEVER;
}

static inline int64_t clock_earlier(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static inline int64_t clock_later(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

#define CLOCK_TEXT_SIZE 48

enum clock_precision {
	CLOCK_SECONDS,      /* 2027-01-31 23:59:59 UTC */
	CLOCK_MILLISECONDS, /* 2027-01-31 23:59:59.999 UTC */
};

/* Writes a clock_now() instant as local time. */
void clock_format(int64_t instant, enum clock_precision precision, char text[CLOCK_TEXT_SIZE]);
