/*
 * metrics.c - the table of metrics, and Prometheus's text format.
 *
 * After a change to the table, run `make reference`.
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/metrics.h"

#include <ctype.h>
#include <inttypes.h>

#include "pgsluice/admin/utf8.h"
#include "pgsluice/base/clock.h"

#define PREFIX "pgsluice_"

struct metric;

/* `labels` is scratch space. */
typedef void metric_writer(const struct metric *metric, const struct scrape *scrape,
                           struct buffer *labels, struct buffer *out);

static metric_writer of_process, of_pool_gauges, of_pool_counts, of_pool_times, of_budgets;

struct metric {
	const char *name;
	const char *type;
	metric_writer *write;
	size_t source; /* an index of the writer's figures; for a budget, an offset in its row */
	const char *help;

	/* A label of its own, whose values stand for `source` and the figures after it. */
	const char *label;
	const char *const *values;
};

#define GAUGE(metric, writer, index, ...)                                                          \
	{                                                                                          \
		.name = (metric), .type = "gauge", .write = (writer), .source = (index),           \
		.help = __VA_ARGS__                                                                \
	}
#define COUNTER(metric, writer, index, ...)                                                        \
	{                                                                                          \
		.name = (metric), .type = "counter", .write = (writer), .source = (index),         \
		.help = __VA_ARGS__                                                                \
	}
#define HISTOGRAM(metric, index, text)                                                             \
	{                                                                                          \
		.name = (metric), .type = "histogram", .write = of_pool_times, .source = (index),  \
		.help = (text)                                                                     \
	}
#define BY(name, ...)                                                                              \
	.label = (name), .values = (const char *const[])                                           \
	{                                                                                          \
		__VA_ARGS__, NULL                                                                  \
	}

static const struct metric metrics[] = {
	GAUGE("build_info", of_process, PROCESS_EXISTS, "Always 1.",
              BY("version", PGSLUICE_VERSION)),
	GAUGE("ready", of_process, PROCESS_IS_READY, "1, or 0 during a shutdown."),
	GAUGE("paused", of_process, PROCESS_IS_PAUSED, "1 while any database is paused."),
	COUNTER("cpu_seconds_total", of_process, PROCESS_CPU_TIME, "CPU time of the process."),
	GAUGE("clients", of_process, PROCESS_CLIENTS,
              "Clients that count against max_client_conn."),
	GAUGE("max_clients", of_process, PROCESS_MOST_CLIENTS, "max_client_conn."),
	GAUGE("pools", of_process, PROCESS_POOLS, "Pools that exist."),
	COUNTER("logins_total", of_process, PROCESS_LOGINS + LOGIN_ACCEPTED,
                "Clients that have logged in to a pool."),
	COUNTER("login_refusals_total", of_process, PROCESS_LOGINS + LOGIN_UNAUTHENTICATED,
                "Logins refused before they reached a pool, or that took too long.",
                BY("cause", "authentication", "max_client_conn", "client_limit", "no_such_database",
                   "disabled", "shutdown", "client_login_timeout")),

	GAUGE("pool_clients", of_pool_gauges, GAUGE_CLIENTS,
              "Clients, whether active, idle or waiting."),
	GAUGE("pool_waiting_clients", of_pool_gauges, GAUGE_WAITING_CLIENTS,
              "Clients that wait for a server."),
	GAUGE("pool_servers", of_pool_gauges, GAUGE_ACTIVE_SERVERS, "Server connections.",
              BY("state", "active", "idle", "opening", "closing")),
	GAUGE("pool_idle_in_transaction_servers", of_pool_gauges, GAUGE_IDLE_IN_TRANSACTION,
              "Active servers that wait for their client inside a transaction."),
	GAUGE("pool_pinned_servers", of_pool_gauges, GAUGE_PINNED,
              "Active servers that a client is pinned to."),
	GAUGE("pool_size", of_pool_gauges, GAUGE_POOL_SIZE, "pool_size; 0 is no limit."),
	GAUGE("pool_reserve_size", of_pool_gauges, GAUGE_RESERVE_POOL_SIZE, "reserve_pool_size."),
	GAUGE("pool_full", of_pool_gauges, GAUGE_FULL_POOLS, "1 while pool_size servers are lent."),
	GAUGE("pool_longest_wait_seconds", of_pool_gauges, GAUGE_LONGEST_WAIT,
              "The age of the oldest wait in progress."),
	GAUGE("pool_longest_hold_seconds", of_pool_gauges, GAUGE_LONGEST_HOLD,
              "The age of the oldest hold in progress, outside session mode and replication."),
	COUNTER("pool_queries_total", of_pool_counts, TALLY_QUERIES,
                "Queries, as SHOW STATS counts them."),
	COUNTER("pool_transactions_total", of_pool_counts, TALLY_TRANSACTIONS,
                "Transactions, as SHOW STATS counts them."),
	COUNTER("pool_batched_reads_total", of_pool_counts, TALLY_BATCHED_READS,
                "Queries that were answered in a batch."),
	COUNTER("pool_waits_total", of_pool_counts, TALLY_WAITS,
                "Waits for a server that have ended, in any way."),
	COUNTER("pool_wait_seconds_total", of_pool_counts, TALLY_WAIT_TIME,
                "The time that those waits took."),
	COUNTER("pool_timeouts_total", of_pool_counts, TALLY_WAIT_TIMEOUTS,
                "Time-outs, by the setting that ran out.",
                BY("cause", "query_wait_timeout", "query_timeout", "transaction_timeout",
                   "idle_transaction_timeout", "client_idle_timeout")),
	COUNTER("pool_refusals_total", of_pool_counts, TALLY_OVERLOAD_REFUSALS,
                "Requests and logins that the pool refused.",
                BY("cause", "overload", "max_waiting_clients", "server_login", "pinning")),
	COUNTER("pool_connect_failures_total", of_pool_counts, TALLY_CONNECTS_UNREACHABLE,
                "Server connections that could not be opened.",
                BY("cause", "unreachable", "server_connect_timeout", "refused", "no_room")),
	HISTOGRAM("pool_acquire_seconds", TALLY_ACQUIRE,
                  "The time to get a server; 0 if one was free."),
	HISTOGRAM("pool_hold_seconds", TALLY_HOLD,
                  "The time for which a client or a batch had a server."),
	HISTOGRAM("pool_query_seconds", TALLY_QUERY,
                  "The time that a query spent with a server, without the wait for it."),
	HISTOGRAM("pool_connect_seconds", TALLY_CONNECT,
                  "The time to connect and log in to a server."),

	GAUGE("budget_limit_servers", of_budgets, offsetof(struct budget_row, limit),
              "The most servers of a host, database or user; 0 is no limit."),
	GAUGE("budget_used_servers", of_budgets, offsetof(struct budget_row, used),
              "Servers that count against that limit."),
	GAUGE("budget_waiting_clients", of_budgets, offsetof(struct budget_row, waiting),
              "Clients that wait in the pools under that limit."),
};

/* Each is one of histogram_bounds, so the counts are exact. */
static const int64_t bucket_bounds[] = {
	100,        250,         500,         1000,        2500,         5000,   10000,
	25000,      50000,       100000,      250000,      500000,       SECOND, 2500000,
	5 * SECOND, 10 * SECOND, 30 * SECOND, 60 * SECOND, 300 * SECOND,
};

static bool looks_encoded(const char *text)
{
	return text[0] == '%' && isxdigit((unsigned char)text[1]) &&
	       isxdigit((unsigned char)text[2]);
}

/* A byte that is not UTF-8 becomes %XX, in such a way that different names stay different. */
static void add_label(struct buffer *labels, const char *name, const char *value)
{
	struct buffer valid = {0};

	utf8_append(&valid, value);
	labels->failed |= valid.failed;
	buffer_printf(labels, "%s%s=\"", buffer_length(labels) > 0 ? "," : "", name);
	for (size_t i = 0; i < buffer_length(&valid); i++) {
		if (buffer_bytes(&valid)[i] != (uint8_t)value[i] || looks_encoded(&value[i]))
			buffer_printf(labels, "%%%02X", (uint8_t)value[i]);
		else if (value[i] == '\n' || value[i] == '"' || value[i] == '\\')
			buffer_printf(labels, "\\%c", value[i] == '\n' ? 'n' : value[i]);
		else
			buffer_append(labels, &value[i], 1);
	}
	buffer_append_text(labels, "\"");
	buffer_free(&valid);
}

static void name_pool(struct buffer *labels, unsigned number)
{
	buffer_consume(labels, buffer_length(labels));
	add_label(labels, "database", series_name(number)->database);
	add_label(labels, "user", series_name(number)->user);
}

/* Up to the end of `labels`, so that one more may follow. */
static void begin_sample(const struct metric *metric, const char *suffix,
                         const struct buffer *labels, struct buffer *out)
{
	buffer_printf(out, PREFIX "%s%s", metric->name, suffix);
	if (buffer_length(labels) > 0) {
		buffer_append_text(out, "{");
		buffer_append(out, buffer_bytes(labels), buffer_length(labels));
	}
	out->failed |= labels->failed;
}

static void end_sample(bool has_labels, uint64_t value, bool is_time, struct buffer *out)
{
	const uint64_t second = SECOND;

	buffer_append_text(out, has_labels ? "} " : " ");
	if (is_time)
		buffer_printf(out, "%" PRIu64 ".%06" PRIu64 "\n", value / second, value % second);
	else
		buffer_printf(out, "%" PRIu64 "\n", value);
}

static void write_samples(const struct metric *metric, const uint64_t *figures,
                          const struct buffer *labels, struct buffer *out)
{
	bool is_time = strstr(metric->name, "_seconds") != NULL;
	bool has_labels = buffer_length(labels) > 0;

	if (!metric->label) {
		begin_sample(metric, "", labels, out);
		end_sample(has_labels, figures[0], is_time, out);
		return;
	}
	for (size_t i = 0; metric->values[i]; i++) {
		begin_sample(metric, "", labels, out);
		buffer_printf(out, "%c%s=\"%s\"", has_labels ? ',' : '{', metric->label,
		              metric->values[i]);
		end_sample(true, figures[i], is_time, out);
	}
}

static void of_process(const struct metric *metric, const struct scrape *scrape,
                       struct buffer *labels, struct buffer *out)
{
	write_samples(metric, &scrape->process[metric->source], labels, out);
}

static void of_pool_gauges(const struct metric *metric, const struct scrape *scrape,
                           struct buffer *labels, struct buffer *out)
{
	for (unsigned i = 0; i < scrape->pool_count; i++) {
		name_pool(labels, i);
		write_samples(metric, &scrape->pools[i].gauges[metric->source], labels, out);
	}
}

static void of_pool_counts(const struct metric *metric, const struct scrape *scrape,
                           struct buffer *labels, struct buffer *out)
{
	for (unsigned i = 0; i < scrape->pool_count; i++) {
		name_pool(labels, i);
		write_samples(metric, &scrape->pools[i].totals.counts[metric->source], labels, out);
	}
}

static void write_histogram(const struct metric *metric, const struct histogram_values *values,
                            const struct buffer *labels, struct buffer *out)
{
	for (size_t i = 0; i < ARRAY_LENGTH(bucket_bounds); i++) {
		begin_sample(metric, "_bucket", labels, out);
		buffer_printf(out, ",le=\"%g\"", (double)bucket_bounds[i] / (double)SECOND);
		end_sample(true, histogram_count_within(values, bucket_bounds[i]), false, out);
	}
	begin_sample(metric, "_bucket", labels, out);
	buffer_append_text(out, ",le=\"+Inf\"");
	end_sample(true, histogram_count(values), false, out);
	begin_sample(metric, "_sum", labels, out);
	end_sample(true, values->sum, true, out);
	begin_sample(metric, "_count", labels, out);
	end_sample(true, histogram_count(values), false, out);
}

static void of_pool_times(const struct metric *metric, const struct scrape *scrape,
                          struct buffer *labels, struct buffer *out)
{
	for (unsigned i = 0; i < scrape->pool_count; i++) {
		name_pool(labels, i);
		write_histogram(metric, &scrape->pools[i].totals.times[metric->source], labels,
		                out);
	}
}

static void of_budgets(const struct metric *metric, const struct scrape *scrape,
                       struct buffer *labels, struct buffer *out)
{
	for (size_t i = 0; i < scrape->budgets.count; i++) {
		const struct budget_row *row = &scrape->budgets.rows[i];
		unsigned figure;

		memcpy(&figure, (const char *)row + metric->source, sizeof(figure));
		buffer_consume(labels, buffer_length(labels));
		add_label(labels, "level", budget_level_name(row->level));
		add_label(labels, "name", scrape_budget_name(row));
		write_samples(metric, &(uint64_t){figure}, labels, out);
	}
}

void metrics_write(const struct scrape *scrape, struct buffer *out)
{
	for (const struct metric *metric = metrics; metric < metrics + ARRAY_LENGTH(metrics);
	     metric++) {
		struct buffer labels = {0};

		buffer_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", metric->name,
		              metric->help, metric->name, metric->type);
		metric->write(metric, scrape, &labels, out);
		buffer_free(&labels);
	}
}
