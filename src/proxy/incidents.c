/* incidents.c - keeps the last few incidents, and words them. Threads: any. */
#include "pgsluice/proxy/incidents.h"

#include <pthread.h>
#include <stdlib.h>

#include "pgsluice/base/clock.h"

/* Of each kind, so that a run of long holds does not displace the exhaustion that they caused. */
#define KEPT 32

#define LONGEST_LOGGED_SHAPE 160
#define LONGEST_LOGGED_TAGS 120

struct kept {
	uint64_t number; /* 0 if the place is free */
	struct incident incident;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kept kept[INCIDENT_KINDS * KEPT];
static uint64_t last_number;

static void free_incident(struct incident *incident)
{
	usage_names_free(&incident->pool);
	for (unsigned i = 0; i < incident->culprit_count; i++)
		usage_names_free(&incident->culprits[i].longest.names);
}

/* A free place, else the one that ended first. If none has, the oldest is likeliest the cause. */
static struct kept *place_for_locked(enum incident_kind kind)
{
	struct kept *first = &kept[(size_t)kind * KEPT];
	struct kept *best = first;

	for (struct kept *place = first; place < first + KEPT; place++) {
		if (place->incident.ended < best->incident.ended ||
		    (place->incident.ended == best->incident.ended && place->number > best->number))
			best = place;
	}
	return best;
}

uint64_t incident_open(const struct incident *incident)
{
	pthread_mutex_lock(&lock);

	struct kept *place = place_for_locked(incident->kind);
	struct incident displaced = place->incident;
	uint64_t number = ++last_number;

	*place = (struct kept){number, *incident};
	place->incident.ended = NEVER;
	pthread_mutex_unlock(&lock);
	free_incident(&displaced);
	return number;
}

static struct incident *find_locked(uint64_t number)
{
	for (size_t i = 0; i < ARRAY_LENGTH(kept); i++) {
		if (kept[i].number == number)
			return &kept[i].incident;
	}
	return NULL;
}

void incident_update(uint64_t number, const struct incident *figures)
{
	pthread_mutex_lock(&lock);

	struct incident *incident = find_locked(number);

	if (incident) {
		incident->most_waiting = figures->most_waiting;
		incident->longest_wait = figures->longest_wait;
		incident->unserved = figures->unserved;
	}
	pthread_mutex_unlock(&lock);
}

void incident_close(uint64_t number, int64_t ended)
{
	pthread_mutex_lock(&lock);

	struct incident *incident = find_locked(number);

	if (incident)
		incident->ended = ended;
	pthread_mutex_unlock(&lock);
}

void incidents_clear(void)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < ARRAY_LENGTH(kept); i++)
		free_incident(&kept[i].incident);
	memset(kept, 0, sizeof(kept));
	pthread_mutex_unlock(&lock);
}

/* Reading */

static void copy_incident(struct incident *copy, const struct incident *incident)
{
	*copy = *incident;
	copy->pool = usage_names_copy(&incident->pool);
	for (unsigned i = 0; i < incident->culprit_count; i++)
		copy->culprits[i].longest.names =
			usage_names_copy(&incident->culprits[i].longest.names);
}

static int newest_first(const void *one, const void *other)
{
	const struct incident *a = one, *b = other;

	return (a->began < b->began) - (a->began > b->began);
}

bool incidents_read(struct incidents *incidents, struct error *err)
{
	*incidents = (struct incidents){calloc(ARRAY_LENGTH(kept), sizeof(struct incident)), 0};
	if (!incidents->rows)
		return fail_out_of_memory(err);
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < ARRAY_LENGTH(kept); i++) {
		if (kept[i].number)
			copy_incident(&incidents->rows[incidents->count++], &kept[i].incident);
	}
	pthread_mutex_unlock(&lock);
	qsort(incidents->rows, incidents->count, sizeof(struct incident), newest_first);
	return true;
}

void incidents_free(struct incidents *incidents)
{
	for (size_t i = 0; i < incidents->count; i++)
		free_incident(&incidents->rows[i]);
	free(incidents->rows);
	*incidents = (struct incidents){0};
}

/* Wording */

const char *hold_state_name(enum hold_state state)
{
	static const char *const names[] = {
		[HOLD_RUNNING] = "running",
		[HOLD_IDLE_IN_TRANSACTION] = "idle in transaction",
		[HOLD_PINNED] = "pinned",
		[HOLD_IDLE] = "idle",
	};

	return names[state];
}

static void write_name(struct buffer *out, const char *label, const struct atom *name, int longest)
{
	if (name)
		buffer_printf(out, ", %s \"%.*s%s\"", label, longest, atom_text(name),
		              atom_span(name).length > (size_t)longest ? "..." : "");
}

void holder_write_client(struct buffer *out, const struct holder *holder)
{
	char address[ADDRESS_TEXT_SIZE] = "unix";

	if (holder->peer.any.sa_family != AF_UNIX)
		address_format(&holder->peer, address);
	buffer_printf(out, "client %s (id %d)", address, holder_id(holder));
}

void holder_write(struct buffer *out, const struct holder *holder, int64_t now)
{
	buffer_printf(out, "%s for %.1f s", hold_state_name(holder->state),
	              in_seconds(now > holder->state_since ? now - holder->state_since : 0));
	write_name(out, "application", holder->names.application, LONGEST_LOGGED_TAGS);
	write_name(out, "user", holder->names.user, LONGEST_LOGGED_TAGS);
	buffer_append_text(out, ", ");
	holder_write_client(out, holder);
	buffer_printf(out, ", backend pid %d, statements %llu", holder->backend_pid,
	              (unsigned long long)holder->statements);
	write_name(out, "shape", holder->names.shape, LONGEST_LOGGED_SHAPE);
	write_name(out, "tags", holder->names.tags, LONGEST_LOGGED_TAGS);
}

void incident_write_culprits(struct buffer *out, const struct incident *incident)
{
	for (unsigned i = 0; i < incident->culprit_count; i++) {
		buffer_printf(out, "%s%u x [", i > 0 ? "; " : "", incident->culprits[i].servers);
		holder_write(out, &incident->culprits[i].longest, incident->noticed);
		buffer_append_text(out, "]");
	}
}
