/*
 * sequences.c - keeps currval() and lastval() from giving another client's value.
 * Threads: the client's worker.
 */
#include "pgsluice/proxy/sequences.h"

#include "pgsluice/catalog/effect.h"
#include "pgsluice/proxy/shared.h"

/* How long a server waits for a currval(): while others want it, and at most. */
#define SHORT_RESERVATION (100 * MILLISECOND)
#define LONG_RESERVATION (5 * SECOND)

/* A pool that has not met a read for this long goes back to its cheaper ways. */
#define PATTERN_LASTS (3600 * SECOND)

#define MAY_READ (EFFECT_SEQUENCE_READ | EFFECT_UNKNOWN)
#define MAY_WRITE (EFFECT_SEQUENCE_WRITE | EFFECT_UNKNOWN)

/* nextval() holds this lock until its transaction ends. */
static const char has_called_nextval[] =
	"SELECT FROM pg_catalog.pg_locks l, pg_catalog.pg_sequence s"
	" WHERE l.pid OPERATOR(pg_catalog.=) pg_catalog.pg_backend_pid()"
	" AND l.relation OPERATOR(pg_catalog.=) s.seqrelid"
	" AND l.mode OPERATOR(pg_catalog.=) 'RowExclusiveLock' LIMIT 1";

static bool pool_reads_sequences(const struct server *server)
{
	return worker_now() < pool_shared(server->member.pool)->reads_sequences_until;
}

/* The low bits of an entry of write_shapes, whose others are those of a shape. */
enum sequel {
	SEQUEL_UNKNOWN,
	SEQUEL_NO_READ, /* a server was kept from others for it, in vain */
	SEQUEL_READ,
	SEQUEL_MASK,
};

/* Only a pool that reads sequences has these. */
struct write_shapes {
	_Atomic uint64_t entries[64];
};

/* NULL if the pool has none. */
static _Atomic uint64_t *entry_for_last_write(const struct server *server)
{
	struct write_shapes *shapes = pool_shared(server->member.pool)->write_shapes;
	uint64_t shape = server->client->session.write_shape;

	return shapes ? &shapes->entries[(shape >> 32) % ARRAY_LENGTH(shapes->entries)] : NULL;
}

static void make_write_shapes(struct pool_shared *shared)
{
	struct write_shapes *none = NULL;
	struct write_shapes *made = calloc(1, sizeof(*made));

	if (!atomic_compare_exchange_strong(&shared->write_shapes, &none, made))
		free(made);
}

static enum sequel sequel_of_last_write(const struct server *server)
{
	_Atomic uint64_t *entry = entry_for_last_write(server);
	uint64_t difference = (entry ? *entry : 0) ^
	                      (server->client->session.write_shape & ~(uint64_t)SEQUEL_MASK);

	return difference < SEQUEL_MASK ? (enum sequel)difference : SEQUEL_UNKNOWN;
}

static void note_sequel(const struct server *server, enum sequel sequel)
{
	struct pool_shared *shared = pool_shared(server->member.pool);

	if (!shared->write_shapes)
		make_write_shapes(shared);
	if (shared->write_shapes && sequel_of_last_write(server) < sequel)
		*entry_for_last_write(server) =
			(server->client->session.write_shape & ~(uint64_t)SEQUEL_MASK) | sequel;
}

static bool has_foreign_values(const struct server *server)
{
	return server->sequences != 0 && (server->sequences_are_mixed ||
	                                  server->sequences != server->client->session.sequences);
}

bool sequences_need_discarding(const struct server *server)
{
	return has_foreign_values(server) &&
	       (pool_reads_sequences(server) || server->client->mode == POOL_MODE_SESSION);
}

void sequences_discard(struct server *server, const struct purpose *purpose)
{
	own_run(server, purpose, 0, "DISCARD SEQUENCES");
	server->sequences = 0;
}

static bool on_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                     struct span body)
{
	(void)entry;
	(void)body;
	if (type == 'D')
		server->link.sequence_check = SEQUENCES_ARE_OWN;
	if (type == 'E') {
		server->link.sequence_check = SEQUENCES_UNCHECKED;
		server->sequences = shard_serial();
	}
	return true;
}

/* Discarding would take the client's own new values too, so we ask whether it has any. */
static enum step clear_for_reading(struct server *server, uint32_t effects)
{
	static const struct purpose purpose = {ROUTE_ERRORS, on_reply, NULL};
	struct link *link = &server->link;

	if (link->sequence_check == SEQUENCES_ARE_OWN)
		return STEP_GO;
	if (!ledger_is_empty(&server->ledger))
		return STEP_WAIT;

	/*
	 * Nothing runs in a failed transaction but its end. That may have come earlier in the
	 * pipeline. If it comes in the same text as a read, our request fails for the whole.
	 */
	bool may_follow_end = link->group_has_result || link->awaited == 'Q';

	if (server->status == 'E' && !(may_follow_end && (effects & EFFECT_SEQUENCE_READ)))
		return STEP_GO;
	if (errand_may_come_first(server)) {
		sequences_discard(server, &for_nobody);
		errand_before_request(server);
	} else if (server->status == 'I' && !link->group_has_run &&
	           !(effects & EFFECT_SEQUENCE_READ)) {
		/* It may be VACUUM or the like, which must be the first to run in its group. */
		return STEP_GO;
	} else if (link->sequence_check == SEQUENCES_UNCHECKED && (link->effects & MAY_WRITE)) {
		link->sequence_check = SEQUENCES_ARE_FOREIGN;
		own_run(server, &purpose, 0, has_called_nextval);
	} else {
		sequences_discard(server, &purpose);
	}
	return STEP_WAIT;
}

static void note_write(struct server *server)
{
	struct session *session = &server->client->session;

	if (server->sequences != 0 && server->sequences == session->sequences)
		return;
	server->sequences_are_mixed = server->sequences != 0;
	server->sequences = session->sequences = shard_serial();
}

/* Whether a server that is only reserved must return to the pool first. */
static bool must_yield(struct server *server, uint32_t effects)
{
	if (server->link.reserved_at == 0 || (effects & MAY_READ) ||
	    !link_is_between_transactions(server) || !pool_has_waiters(server->member.pool))
		return false;
	server->link.reserved_at = 0;
	note_sequel(server, SEQUEL_NO_READ);
	return true;
}

enum step sequences_prepare(struct server *server, uint32_t effects)
{
	if (must_yield(server, effects))
		return STEP_WAIT;
	if (effects & EFFECT_SEQUENCE_READ) {
		pool_shared(server->member.pool)->reads_sequences_until =
			worker_now() + PATTERN_LASTS;
		if (!(server->link.effects & MAY_WRITE))
			note_sequel(server, SEQUEL_READ);
	}
	if ((effects & MAY_READ) && has_foreign_values(server))
		return clear_for_reading(server, effects);
	return STEP_GO;
}

void sequences_note(struct server *server, uint32_t effects, uint64_t shape)
{
	if (!(effects & MAY_WRITE))
		return;
	note_write(server);
	if (!(effects & EFFECT_SEQUENCE_READ))
		server->client->session.write_shape = shape;
}

void sequences_on_idle(struct server *server)
{
	struct link *link = &server->link;

	link->sequence_check = SEQUENCES_UNCHECKED;
	if (link->effects & EFFECT_UNKNOWN)
		note_write(server);

	/* One that reads as well extends nothing, or its client would never give way. */
	if ((link->effects & MAY_WRITE) && pool_reads_sequences(server) &&
	    (link->reserved_at == 0 || !(link->effects & MAY_READ)))
		link->reserved_at =
			sequel_of_last_write(server) == SEQUEL_NO_READ ? 0 : worker_now();
}

bool sequences_keep_server(struct server *server)
{
	int64_t age = worker_now() - server->link.reserved_at;

	if (server->link.reserved_at == 0 || age >= LONG_RESERVATION)
		return false;
	if (age >= SHORT_RESERVATION && pool_has_waiters(server->member.pool)) {
		note_sequel(server, SEQUEL_NO_READ);
		return false;
	}
	alarm_by(&server->alarm, worker_now() + SHORT_RESERVATION - age % SHORT_RESERVATION);
	return true;
}
