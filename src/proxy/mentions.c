/* mentions.c - follows a loan's statements in flight, and charges their shapes. */
#include "pgsluice/proxy/mentions.h"

#include "pgsluice/proxy/accounts.h"

/* Room for more is given back when the loan ends. */
#define FEW_MENTIONS 8

/* Beyond this a pipeline that never pauses has its oldest statements counted as answered. */
#define MOST_MENTIONS 8192

/* Records */

static struct ranking_record *place_shape(struct server *server, struct mention *mention,
                                          int64_t time)
{
	struct ranking *shapes = &shard->accounts->shapes;

	mention->record = ranking_find(shapes, mention->key);
	if (!mention->record && mention->excerpt)
		mention->record =
			accounts_admit_shape(server->client, mention->key,
		                             atom_span(mention->excerpt), mention->dialect, time);
	if (!mention->record)
		return &shapes->rest;
	mention->record->users++;
	atom_move(&mention->excerpt, NULL);
	return mention->record;
}

static inline struct ranking_record *shape_of_mention(struct server *server,
                                                      struct mention *mention, int64_t time)
{
	return mention->record ? mention->record : place_shape(server, mention, time);
}

static inline void drop_mention(struct mention *mention)
{
	if (mention->record)
		mention->record->users--;
	else if (mention->excerpt)
		atom_unref(mention->excerpt);
}

/* Time */

/* The mentions of the oldest request, which share its time. */
struct sharing {
	uint32_t end;
	uint64_t shares;
	bool is_control; /* BEGIN and COMMIT get a share only when they come alone */
};

static uint64_t shares_of(const struct sharing *sharing, const struct mention *mention)
{
	if (mention_is_control(mention) != sharing->is_control)
		return 0;
	return mention->calls > 0 ? mention->calls : 1;
}

static struct sharing sharing_of(const struct holding *hold, uint32_t last_request)
{
	struct sharing sharing = {.end = hold->first, .is_control = true};

	for (; sharing.end < hold->end && hold->mentions[sharing.end].request <= last_request;
	     sharing.end++)
		sharing.is_control &= mention_is_control(&hold->mentions[sharing.end]);
	for (uint32_t i = hold->first; i < sharing.end; i++)
		sharing.shares += shares_of(&sharing, &hold->mentions[i]);
	return sharing;
}

static void charge_shape(struct server *server, struct mention *mention, int64_t time, int64_t now)
{
	accounts_add_time(shape_of_mention(server, mention, time), server->hold.state, time, now);
}

static void charge_shapes(struct server *server, int64_t time, int64_t now)
{
	struct holding *hold = &server->hold;
	struct sharing sharing = sharing_of(hold, hold->requests_answered);
	uint64_t given = 0;
	uint64_t shares = 0;

	if (sharing.shares == 0) {
		if (hold->last.key)
			charge_shape(server, &hold->last, time, now);
		return;
	}
	hold->request_time += time;
	for (uint32_t i = hold->first; i < sharing.end; i++) {
		shares += shares_of(&sharing, &hold->mentions[i]);

		uint64_t due = (uint64_t)time * shares / sharing.shares - given;

		charge_shape(server, &hold->mentions[i], (int64_t)due, now);
		given += due;
	}
}

/* Nearly every request is of this kind. */
static inline bool runs_one(const struct holding *hold)
{
	return hold->end - hold->first == 1 && hold->state == HOLD_RUNNING &&
	       hold->mentions[hold->first].request <= hold->requests_answered;
}

void mentions_charge(struct server *server, int64_t time, int64_t now)
{
	struct holding *hold = &server->hold;

	if (runs_one(hold)) {
		hold->request_time += time;
		charge_shape(server, &hold->mentions[hold->first], time, now);
	} else if (hold->state == HOLD_RUNNING) {
		charge_shapes(server, time, now);
	} else if (hold->state == HOLD_IDLE_IN_TRANSACTION && hold->last.key) {
		charge_shape(server, &hold->last, time, now);
	}
}

/* Answers */

/* A new shape takes the place of the one that has run least. */
static inline struct repeat *repeat_of(struct holding *hold, uint32_t key)
{
	struct repeat *least = hold->repeats;

	for (unsigned i = 0; i < hold->repeat_count; i++) {
		if (hold->repeats[i].key == key)
			return &hold->repeats[i];
		if (hold->repeats[i].count < least->count)
			least = &hold->repeats[i];
	}
	if (hold->repeat_count < FOLLOWED_SHAPES)
		least = &hold->repeats[hold->repeat_count++];
	*least = (struct repeat){key, 0};
	return least;
}

static inline void count_trip(struct holding *hold, uint64_t key, struct usage *application,
                              struct usage *shape)
{
	struct repeat *repeat = repeat_of(hold, (uint32_t)key);

	if (++repeat->count == 1)
		shape->of[USAGE_TRANSACTIONS]++;
	if (repeat->count < USAGE_REPEATS)
		return;

	bool is_new = repeat->count == USAGE_REPEATS;

	shape->of[USAGE_REPEATING_TRANSACTIONS] += is_new;
	shape->of[USAGE_REPEATED_CALLS] += is_new ? USAGE_REPEATS : 1;
	application->of[USAGE_REPEATING_TRANSACTIONS] += !hold->transaction_repeats;
	application->of[USAGE_REPEATED_CALLS] += is_new ? USAGE_REPEATS : 1;
	hold->transaction_repeats = true;
}

/* Ends the oldest mention, each of whose calls has taken `time`. */
static inline void conclude_first(struct server *server, uint64_t time, bool is_trip, int64_t now)
{
	struct holding *hold = &server->hold;
	struct mention *mention = &hold->mentions[hold->first];

	if (mention->calls > 0) {
		struct ranking_record *record = shape_of_mention(server, mention, 0);
		struct usage *shape = accounts_use(record, now);

		shape->of[USAGE_CALLS] += mention->calls;
		crowding_add(&record->crowding, hold->application->users, time);
		usage_add_durations(shape, time, mention->calls);
		if (!mention_is_control(mention)) {
			struct usage *application = accounts_use(hold->application, now);

			application->of[USAGE_CALLS] += mention->calls;
			hold->statements += mention->calls;
			if (is_trip)
				count_trip(hold, mention->key, application, shape);
		}
	}
	drop_mention(&hold->last);
	hold->last = *mention;
	if (++hold->first == hold->end)
		hold->first = hold->end = 0;
}

static void conclude_several(struct server *server, uint32_t last_request, int64_t now)
{
	struct holding *hold = &server->hold;
	struct sharing sharing = sharing_of(hold, last_request);
	uint64_t each = sharing.shares ? (uint64_t)hold->request_time / sharing.shares : 0;
	bool is_trip = true;

	/* A pipeline is not chatty: it makes one round trip, in its first statement's name. */
	for (uint32_t left = sharing.end - hold->first; left > 0; left--) {
		const struct mention *mention = &hold->mentions[hold->first];
		bool counts = mention->calls > 0 && !mention_is_control(mention);

		conclude_first(server, shares_of(&sharing, mention) ? each : 0, is_trip, now);
		is_trip &= !counts;
	}
}

void mentions_conclude(struct server *server, uint32_t last_request, int64_t now)
{
	struct holding *hold = &server->hold;

	if (runs_one(hold) && hold->mentions[hold->first].calls <= 1)
		conclude_first(server, (uint64_t)hold->request_time, true, now);
	else if (hold->first < hold->end)
		conclude_several(server, last_request, now);
	hold->request_time = 0;
}

/* New statements */

static bool make_room(struct server *server)
{
	struct holding *hold = &server->hold;

	if (hold->end - hold->first >= MOST_MENTIONS)
		conclude_first(server, 0, false, accounts_now());
	if (hold->first > 0 && hold->first >= hold->capacity / 2) {
		hold->end -= hold->first;
		memmove(hold->mentions, hold->mentions + hold->first,
		        hold->end * sizeof(struct mention));
		hold->first = 0;
		return true;
	}

	uint32_t capacity = hold->capacity ? 2 * hold->capacity : FEW_MENTIONS;
	struct mention *mentions = realloc(hold->mentions, capacity * sizeof(*mentions));

	if (mentions) {
		hold->mentions = mentions;
		hold->capacity = capacity;
	}
	return mentions != NULL;
}

struct mention *mentions_add(struct server *server, uint64_t label, bool is_call)
{
	struct holding *hold = &server->hold;
	uint64_t key = accounts_shape_key(server->client, label);

	if (hold->end > 0 && hold->mentions[hold->end - 1].key == key &&
	    hold->mentions[hold->end - 1].request == hold->requests_sent) {
		hold->mentions[hold->end - 1].calls += is_call;
		return NULL;
	}
	if ((hold->end == hold->capacity || hold->end - hold->first >= MOST_MENTIONS) &&
	    !make_room(server))
		return NULL;

	struct mention *added = &hold->mentions[hold->end++];
	struct ranking_record *record = ranking_find(&shard->accounts->shapes, key);

	*added = (struct mention){key, record, .request = hold->requests_sent, .calls = is_call};
	if (!record)
		return added;
	record->users++;
	return NULL;
}

/* Its shape is written only if it gets a record, which it may still earn by running long. */
void mentions_give_text(struct server *server, struct mention *mention, struct span sql,
                        struct sql_dialect dialect)
{
	accounts_now();
	mention->record = accounts_admit_shape(server->client, mention->key, sql, dialect, 0);
	mention->dialect = dialect;
	if (mention->record)
		mention->record->users++;
	else
		mention->excerpt = excerpt_of(sql);
}

/* Events */

static void count_for(struct server *server, struct mention *mention, enum usage_counter counter,
                      int64_t now)
{
	if (mention->key)
		accounts_use(shape_of_mention(server, mention, 0), now)->of[counter]++;
}

void mentions_count(struct server *server, enum usage_counter counter, int64_t now)
{
	count_for(server, (struct mention *)hold_statement(&server->hold), counter, now);
}

void mentions_count_pause(struct server *server, int64_t now)
{
	count_for(server, &server->hold.last, USAGE_PAUSES, now);
}

/* The end of a loan */

void mentions_free(struct holding *hold)
{
	free(hold->mentions);
	hold->mentions = NULL;
	hold->capacity = 0;
}

void mentions_forget(struct holding *hold)
{
	drop_mention(&hold->last);
	hold->last = (struct mention){0};
	if (hold->capacity > FEW_MENTIONS)
		mentions_free(hold);
}
