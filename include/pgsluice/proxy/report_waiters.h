/* report_waiters.h - who waits for a server, by application. Threads: the control thread. */
#pragma once

#include "pgsluice/base/error.h"
#include "pgsluice/base/hash.h"
#include "pgsluice/stats/lately.h"

struct waiters {
	struct usage_names names;
	unsigned count;
	int64_t since;        /* of the longest wait */
	double waited[BEATS]; /* in the beat of `now`, the one before, and so on */
	UT_hash_handle hh;
};

/* Gives the first, or NULL; hh.next leads on. Free them whatever the outcome. */
bool waiters_read(struct waiters **all, int64_t now, struct error *err);
void waiters_free(struct waiters *all);
