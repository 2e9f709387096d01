/*
 * script.h - the assignments that made a snapshot, in order. For config/ alone.
 *
 * The console's SET runs them again with one changed. So it meets every check
 * that a load does, and does not pick up edits to the ini file.
 */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

struct assignment {
	STAILQ_ENTRY(assignment) link;
	const char *section;
	const char *name;
	const char *value;
	const char *path;
	unsigned line; /* 0 if it came from the console */
};

STAILQ_HEAD(script, assignment);

/* Appends a copy, making *script if it is NULL. False for lack of memory. */
bool script_append(struct script **script, const struct assignment *assignment);

/* Wipes the values. Accepts NULL. */
void script_free(struct script *script);
