/* examination.h - collects the evidence that advice is drawn from. Threads: the control thread. */
#pragma once

#include "pgsluice/advice/evidence.h"
#include "pgsluice/pool/balance.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/proxy/diagnostics.h"

/* The evidence borrows from the rest, and from the monitor until this thread's next callback. */
struct examination {
	struct evidence evidence;

	struct pool_table pools;
	struct budget_table budgets;
	struct top top;
	struct holders holders;
	struct waiters *waiters;
	struct incidents incidents;

	/* One for each row of the tables above. */
	struct budget_facts *budget_facts;
	struct shape_facts *shape_facts;
	struct hold_facts *hold_facts;

	struct subject *subjects; /* room for every application and shape */
	size_t subject_count;
	struct subject *index;
};

/* Whatever the outcome, follow it with examination_free(). */
bool examine(struct examination *examination, const struct config *config, struct error *err);
void examination_free(struct examination *examination);

/* A step of examine(), once the pools and their holds are in the evidence. */
void examine_budgets(struct examination *examination, const struct config *config);
