/* clock.c - reads and prints the time. Threads: any. */
#include "pgsluice/base/clock.h"

#include <stdio.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

int64_t clock_now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

void clock_format(int64_t instant, enum clock_precision precision, char text[CLOCK_TEXT_SIZE])
{
	int64_t wall = read_clock(CLOCK_REALTIME) - (clock_now() - instant);
	time_t seconds = wall / SECOND;
	struct tm local;

	localtime_r(&seconds, &local);

	size_t length = strftime(text, CLOCK_TEXT_SIZE, "%Y-%m-%d %H:%M:%S", &local);

	if (precision == CLOCK_MILLISECONDS)
		length += (size_t)snprintf(text + length, CLOCK_TEXT_SIZE - length, ".%03d",
		                           (int)(wall % SECOND / MILLISECOND));
	strftime(text + length, CLOCK_TEXT_SIZE - length, " %Z", &local);
}
