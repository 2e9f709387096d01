/*
 * counters.c - the table of counters, and their sums.
 *
 * The names are PgBouncer's, irregular as they are, since monitoring reads them.
 * A sum is not one instant, but no value in it ever goes down. Threads: any.
 */
#include "pgsluice/stats/counters.h"

#define A_SECOND COUNTER_KINDS

const struct counter_description counter_descriptions[COUNTER_KINDS] = {
	[COUNTER_SERVER_ASSIGNMENTS] = {{"total_server_assignment_count",
                                         "avg_server_assignment_count", "server_assignment_count",
                                         "server_assignment_count", "server_assignment_count"},
                                        A_SECOND},
	[COUNTER_TRANSACTIONS] = {{"total_xact_count", "avg_xact_count", "xact_count", "xact_count",
                                   "xact_count"},
                                  A_SECOND},
	[COUNTER_QUERIES] = {{"total_query_count", "avg_query_count", "query_count", "query_count",
                              "query_count"},
                             A_SECOND},
	[COUNTER_BYTES_RECEIVED] = {{"total_received", "avg_recv", "bytes_received",
                                     "bytes_received", "client_bytes"},
                                    A_SECOND},
	[COUNTER_BYTES_SENT] = {{"total_sent", "avg_sent", "bytes_sent", "bytes_sent",
                                 "server_bytes"},
                                A_SECOND},
	[COUNTER_TRANSACTION_TIME] = {{"total_xact_time", "avg_xact_time", "xact_time", "xact_time",
                                       "xact_time"},
                                      COUNTER_TRANSACTIONS},
	[COUNTER_QUERY_TIME] = {{"total_query_time", "avg_query_time", "query_time", "query_time",
                                 "query_time"},
                                COUNTER_QUERIES},
	[COUNTER_WAIT_TIME] = {{"total_wait_time", "avg_wait_time", "wait_time", "wait_time",
                                "wait_time"},
                               COUNTER_SERVER_ASSIGNMENTS},
	[COUNTER_CLIENT_PARSES] = {{"total_client_parse_count", "avg_client_parse_count",
                                    "client_parse_count", "avg_client_parse_count",
                                    "ps_client_parse_count"},
                                   A_SECOND},
	[COUNTER_SERVER_PARSES] = {{"total_server_parse_count", "avg_server_parse_count",
                                    "server_parse_count", "avg_server_parse_count",
                                    "ps_server_parse_count"},
                                   A_SECOND},
	[COUNTER_BINDS] = {{"total_bind_count", "avg_bind_count", "bind_count", "avg_bind_count",
                            "ps_bind_count"},
                           A_SECOND},
};

struct counter_values counters_sum(const struct counters *counters, unsigned count)
{
	struct counter_values sum = {0};

	for (unsigned set = 0; set < count; set++) {
		for (int i = 0; i < COUNTER_KINDS; i++)
			sum.of[i] += atomic_load_explicit(&counters[set].values[i],
			                                  memory_order_relaxed);
	}
	return sum;
}
