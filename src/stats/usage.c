/* usage.c - sums of usage, and the names that go with it. Threads: any. */
#include "pgsluice/stats/usage.h"

void usage_merge(struct usage *usage, const struct usage *more)
{
	for (int i = 0; i < USAGE_COUNTERS; i++)
		usage->of[i] += more->of[i];
	histogram_merge(&usage->durations, &more->durations);
}

struct usage_names usage_names_copy(const struct usage_names *names)
{
	return (struct usage_names){
		.database = atom_ref(names->database),
		.role = atom_ref(names->role),
		.user = atom_ref(names->user),
		.application = atom_ref(names->application),
		.shape = atom_ref(names->shape),
		.tags = atom_ref(names->tags),
	};
}

void usage_names_free(struct usage_names *names)
{
	atom_unref(names->database);
	atom_unref(names->role);
	atom_unref(names->user);
	atom_unref(names->application);
	atom_unref(names->shape);
	atom_unref(names->tags);
	*names = (struct usage_names){0};
}
