/* advice.h - turns evidence into ranked findings. No I/O and no clock. Threads: any. */
#pragma once

#include "pgsluice/advice/evidence.h"
#include "pgsluice/base/error.h"

#define MOST_FINDINGS 50

/* The one finding when there is no other. */
#define FINDING_HEALTHY "healthy"

enum severity {
	SEVERITY_OK,
	SEVERITY_WARNING,
	SEVERITY_CRITICAL, /* clients wait or fail because of it */
};

const char *severity_name(enum severity severity);

/* Its names are borrowed from the evidence, and are NULL where they do not apply. */
struct finding {
	const char *name;
	enum severity severity;
	double weight; /* its share of the pool, times the waiting there */
	const struct pool_facts *pool;
	const char *database;
	const char *user;
	const char *application;
	struct buffer summary;
	struct buffer evidence;
	struct buffer cure;
};

struct findings {
	struct finding rows[MOST_FINDINGS]; /* the most pressing first */
	size_t count;
};

/* Gives at least one. Evidence can be judged only once. */
void advise(struct evidence *evidence, struct findings *findings);

void findings_free(struct findings *findings);
