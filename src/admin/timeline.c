/* timeline.c - a ring of readings of all pools together. No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/timeline.h"

#include <math.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/proxy/diagnostics.h"
#include "pgsluice/proxy/tally.h"

#define MOST_POINTS 300
#define SPAN (300 * SECOND)
#define LONGEST_STEP (10 * SECOND)

enum figure {
	FIGURE_SIZE,
	FIGURE_ACTIVE,
	FIGURE_IDLE_IN_TRANSACTION,
	FIGURE_PINNED,
	FIGURE_IDLE,
	FIGURE_WAITING,
	FIGURE_OLDEST_WAIT,

	/* Since the point before. */
	FIGURE_P50,
	FIGURE_P95,
	FIGURE_P99,
	FIGURE_TRANSACTIONS,
	FIGURE_TIMEOUTS,
	FIGURE_REFUSALS,

	FIGURES,
};

static const char *const names[FIGURES] = {
	[FIGURE_SIZE] = "pool_size",
	[FIGURE_ACTIVE] = "active",
	[FIGURE_IDLE_IN_TRANSACTION] = "idle_in_transaction",
	[FIGURE_PINNED] = "pinned",
	[FIGURE_IDLE] = "idle",
	[FIGURE_WAITING] = "waiting",
	[FIGURE_OLDEST_WAIT] = "oldest_wait_ms",
	[FIGURE_P50] = "wait_p50_ms",
	[FIGURE_P95] = "wait_p95_ms",
	[FIGURE_P99] = "wait_p99_ms",
	[FIGURE_TRANSACTIONS] = "transactions_per_s",
	[FIGURE_TIMEOUTS] = "timeouts_per_s",
	[FIGURE_REFUSALS] = "refusals_per_s",
};

struct point {
	int64_t at;
	double figures[FIGURES]; /* NAN if unknown */
};

static struct point ring[MOST_POINTS];
static uint64_t added;
static struct series_values totals; /* at the last point */

static double milliseconds(int64_t duration)
{
	return (double)duration / (double)MILLISECOND;
}

static void add_pool(double *figures, const struct pool_row *pool)
{
	int size = pool->settings.pool_size;

	/* One pool without a limit leaves the sum without one. */
	figures[FIGURE_SIZE] += size > 0 ? (double)size : NAN;
	figures[FIGURE_ACTIVE] += pool->servers_active;
	figures[FIGURE_IDLE] += pool->servers_idle + pool->servers_used + pool->servers_tested;
	figures[FIGURE_WAITING] += pool->clients_waiting;
	if (milliseconds(pool->longest_wait) > figures[FIGURE_OLDEST_WAIT])
		figures[FIGURE_OLDEST_WAIT] = milliseconds(pool->longest_wait);
}

static void add_hold(const struct holder_brief *hold, void *context)
{
	double *figures = context;

	if (hold->is_idle_in_transaction)
		figures[FIGURE_IDLE_IN_TRANSACTION]++;
	else if (hold->is_pinned)
		figures[FIGURE_PINNED]++;
}

static double rate(const struct series_values *latest, enum tally_count first,
                   enum tally_count last, int64_t step)
{
	uint64_t count = 0;

	for (unsigned i = first; i <= last; i++)
		count += latest->counts[i] - totals.counts[i];
	return (double)count * (double)SECOND / (double)step;
}

static void add_changes(double *figures, const struct series_values *latest, int64_t step)
{
	struct histogram_values waits = latest->times[TALLY_ACQUIRE];

	histogram_subtract(&waits, &totals.times[TALLY_ACQUIRE]);
	if (histogram_count(&waits) > 0) {
		figures[FIGURE_P50] = milliseconds(histogram_percentile(&waits, 50));
		figures[FIGURE_P95] = milliseconds(histogram_percentile(&waits, 95));
		figures[FIGURE_P99] = milliseconds(histogram_percentile(&waits, 99));
	}
	figures[FIGURE_TRANSACTIONS] = rate(latest, TALLY_TRANSACTIONS, TALLY_TRANSACTIONS, step);

	/* client_idle_timeout is housekeeping. */
	figures[FIGURE_TIMEOUTS] =
		rate(latest, TALLY_WAIT_TIMEOUTS, TALLY_IDLE_TRANSACTION_TIMEOUTS, step);
	figures[FIGURE_REFUSALS] = rate(latest, TALLY_OVERLOAD_REFUSALS, TALLY_PIN_REFUSALS, step);
}

void timeline_add(const struct pool_table *pools, int64_t now)
{
	int64_t step = added > 0 ? now - ring[(added - 1) % MOST_POINTS].at : 0;
	struct point *point = &ring[added++ % MOST_POINTS];
	struct series_values latest = {0};

	*point = (struct point){.at = now};
	for (size_t i = 0; i < pools->count; i++)
		add_pool(point->figures, &pools->rows[i]);
	holders_visit(add_hold, point->figures);

	for (unsigned i = 0; i < series_count(); i++)
		series_read(i, &latest);
	for (int i = FIGURE_P50; i < FIGURES; i++)
		point->figures[i] = NAN;
	if (step > 0 && step <= LONGEST_STEP)
		add_changes(point->figures, &latest, step);
	totals = latest;
}

static void write_number(double number, bool is_first, struct buffer *out)
{
	buffer_append_text(out, is_first ? "" : ",");
	if (isnan(number))
		buffer_append_text(out, "null");
	else
		buffer_printf(out, "%g", number);
}

void timeline_write(int64_t now, struct buffer *out)
{
	uint64_t first = added > MOST_POINTS ? added - MOST_POINTS : 0;

	while (first < added && now - ring[first % MOST_POINTS].at > SPAN)
		first++;
	buffer_append_text(out, "{\"age_ms\":[");
	for (uint64_t i = first; i < added; i++)
		write_number(milliseconds(now - ring[i % MOST_POINTS].at), i == first, out);
	for (int figure = 0; figure < FIGURES; figure++) {
		buffer_printf(out, "],\n\"%s\":[", names[figure]);
		for (uint64_t i = first; i < added; i++)
			write_number(ring[i % MOST_POINTS].figures[figure], i == first, out);
	}
	buffer_append_text(out, "]}");
}
