/* report_top.c - adds up the workers' accounts. Threads: the control thread calls. */
#include "pgsluice/proxy/accounts.h"
#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/inspection.h"

#define RECORDS_A_TURN 128

/* Texts that read alike make one row, unless they may differ in the part that was cut off. */
struct identity {
	struct usage_names names;
	uint64_t key_if_cut;
};

struct entry {
	struct identity identity;
	struct usage_row row; /* owns the names */
	UT_hash_handle hh;
};

struct sum {
	struct entry *entries;
	bool failed;
};

static void add_row(struct sum *sum, const struct identity *identity, const struct usage_row *row)
{
	struct entry *entry;

	HASH_FIND(hh, sum->entries, identity, sizeof(*identity), entry);
	if (entry) {
		ranking_reading_merge(&entry->row.reading, &row->reading);
		return;
	}
	entry = malloc(sizeof(*entry));
	if (entry) {
		*entry = (struct entry){*identity, *row, {0}};
		HASH_ADD(hh, sum->entries, identity, sizeof(*identity), entry);
	}
	if (entry && HASH_WAS_ADDED(entry)) {
		entry->row.names = usage_names_copy(&identity->names);
	} else {
		free(entry);
		sum->failed = true;
	}
}

/* Collecting */

struct helping {
	size_t ranking; /* its offset in the accounts */
	unsigned place; /* the next; RANKING_PLACES stands for the rest */
	struct period period;
	unsigned count;
	struct usage_row rows[RECORDS_A_TURN];
	uint64_t keys_if_cut[RECORDS_A_TURN];
};

static void take_helping(void *argument)
{
	struct helping *helping = argument;
	struct ranking *ranking = (void *)((char *)shard->accounts + helping->ranking);

	accounts_now();
	helping->period = shard->accounts->period;
	for (helping->count = 0;
	     helping->place <= RANKING_PLACES && helping->count < RECORDS_A_TURN;
	     helping->place++) {
		const struct ranking_record *record = helping->place < RANKING_PLACES
		                                              ? ranking_at(ranking, helping->place)
		                                              : &ranking->rest;
		struct usage_row *row = &helping->rows[helping->count];

		if (!record || record->used_at == 0)
			continue;
		row->names = usage_names_copy(&record->names);
		row->is_control = record->is_control;
		ranking_read(record, &helping->period, &row->reading);
		helping->keys_if_cut[helping->count++] = record->is_cut ? record->key : 0;
	}
}

static void add_ranking(struct sum *sum, struct helping *helping, size_t ranking)
{
	helping->ranking = ranking;
	for (unsigned i = 0; shard_at(i); i++) {
		for (helping->place = 0; helping->place <= RANKING_PLACES;) {
			worker_call(shard_at(i)->worker, take_helping, helping);
			for (unsigned n = 0; n < helping->count; n++) {
				struct usage_row *row = &helping->rows[n];

				add_row(sum,
				        &(struct identity){row->names, helping->keys_if_cut[n]},
				        row);
				usage_names_free(&row->names);
			}
		}
	}
}

static void add_pools(struct sum *pools, const struct sum *applications)
{
	for (const struct entry *entry = applications->entries; entry; entry = entry->hh.next) {
		struct identity pool = {.names.database = entry->row.names.database,
		                        .names.role = entry->row.names.role};

		add_row(pools, &pool, &entry->row);
	}
}

/* Ranking */

static int heaviest_first(const struct entry *one, const struct entry *other)
{
	uint64_t a = usage_held(&one->row.reading.recent);
	uint64_t b = usage_held(&other->row.reading.recent);

	if (a == b) {
		a = usage_held(&one->row.reading.total);
		b = usage_held(&other->row.reading.total);
	}
	return (a < b) - (a > b);
}

/* Frees the sum. */
static bool rank(struct sum *sum, struct usage_rows *rows)
{
	if (!sum->failed)
		rows->rows = calloc(HASH_COUNT(sum->entries) + 1, sizeof(struct usage_row));
	HASH_SORT(sum->entries, heaviest_first);

	struct entry *entry = sum->entries;

	HASH_CLEAR(hh, sum->entries);
	while (entry) {
		struct entry *next = entry->hh.next;

		if (rows->rows)
			rows->rows[rows->count++] = entry->row;
		else
			usage_names_free(&entry->row.names);
		free(entry);
		entry = next;
	}
	return rows->rows != NULL;
}

static void catch_up(const struct server *server, void *unused)
{
	(void)unused;
	holding_catch_up((struct server *)server);
}

bool top_read(struct top *top, struct error *err)
{
	struct helping *helping = calloc(1, sizeof(*helping));
	struct sum pools = {0}, applications = {0}, shapes = {0};

	*top = (struct top){0};
	if (!helping)
		return fail_out_of_memory(err);
	inspect_servers(catch_up, NULL);
	add_ranking(&applications, helping, offsetof(struct accounts, applications));
	add_ranking(&applications, helping, offsetof(struct accounts, leftovers));
	add_ranking(&shapes, helping, offsetof(struct accounts, shapes));
	add_pools(&pools, &applications);
	top->read_at = clock_now();
	free(helping);

	bool ok = rank(&pools, &top->pools);

	ok &= rank(&applications, &top->applications);
	ok &= rank(&shapes, &top->shapes);
	if (!ok)
		top_free(top);
	return ok || fail_out_of_memory(err);
}

static void free_rows(struct usage_rows *rows)
{
	for (size_t i = 0; i < rows->count; i++)
		usage_names_free(&rows->rows[i].names);
	free(rows->rows);
}

void top_free(struct top *top)
{
	free_rows(&top->pools);
	free_rows(&top->applications);
	free_rows(&top->shapes);
	*top = (struct top){0};
}
