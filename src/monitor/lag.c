/* lag.c - works out a standby's lag from positions in the log. Threads: any. */
#include "pgsluice/monitor/lag.h"

#include <string.h>
#include <sys/param.h>

static void drop_replayed(struct lag *lag, uint64_t replayed)
{
	unsigned done = 0;

	while (done < lag->count && lag->marks[done].position <= replayed)
		done++;
	lag->count -= done;
	memmove(lag->marks, lag->marks + done, lag->count * sizeof(*lag->marks));
}

/* Joins the two that are closest in time, in a way that can only overstate the lag. */
static void make_room(struct lag *lag)
{
	struct lag_mark *marks = lag->marks;
	unsigned best = 0;

	for (unsigned i = 1; i + 2 < lag->count; i++)
		if (marks[i + 2].at - marks[i].at < marks[best + 2].at - marks[best].at)
			best = i;
	marks[best].position = marks[best + 1].position;
	lag->count--;
	memmove(marks + best + 1, marks + best + 2, (lag->count - best - 1) * sizeof(*marks));
}

static void add_mark(struct lag *lag, const struct lag_sample *sample, int64_t now)
{
	if (sample->known <= sample->replayed ||
	    (lag->count > 0 && sample->known <= lag->marks[lag->count - 1].position))
		return;
	if (lag->count == LAG_MOST_MARKS)
		make_room(lag);
	lag->marks[lag->count++] = (struct lag_mark){sample->known, now, lag->has_streamed};
}

/* `age` may be unknown. No standby lacks anything older than the last commit that it has. */
static int64_t at_most_commit_age(int64_t age, const struct lag_sample *sample)
{
	if (age == LAG_UNKNOWN || sample->commit_age == LAG_UNKNOWN)
		return MAX(age, sample->commit_age);
	return MIN(age, sample->commit_age);
}

static int64_t age_of_oldest_mark(const struct lag *lag, const struct lag_sample *sample,
                                  int64_t now)
{
	if (lag->count == 0)
		return 0;
	if (lag->marks->is_dated)
		return now - lag->marks->at;
	if (sample->commit_age == LAG_UNKNOWN)
		return LAG_UNKNOWN;
	return MAX(sample->commit_age, now - lag->marks->at);
}

int64_t lag_measure(struct lag *lag, const struct lag_sample *sample, int64_t now)
{
	drop_replayed(lag, sample->replayed);
	if (sample->is_streaming) {
		add_mark(lag, sample, now);
		lag->has_streamed = true;
		lag->heard_at = now - MAX(sample->known_age, 0);
		return age_of_oldest_mark(lag, sample, now);
	}

	/* What it is sent when it streams again may have been written at any time since. */
	lag->has_streamed = false;
	if (lag->count > 0)
		return age_of_oldest_mark(lag, sample, now);
	return at_most_commit_age(lag->heard_at ? now - lag->heard_at : LAG_UNKNOWN, sample);
}
