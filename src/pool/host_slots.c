/*
 * host_slots.c - the slots of hosts: which server is where, and which hosts a pool queues for.
 *
 * A server counts at the host where it is, whatever has become of its entry.
 * A free slot is granted at once, so one who comes to a door passes nobody.
 *
 * Threads: any, under the budget's lock.
 */
#include "pgsluice/pool/budget_parts.h"

/* Each look walks the queue several times, so if all of a long one looked it would never move. */
#define MOST_LOOKING 64

/* Choices */

static const struct choice *end_of_choices(const struct account *account)
{
	return account->choices + MOST_CHOICES;
}

static struct choice *choice_of(struct account *account, const struct quota *host)
{
	for (struct choice *each = account->choices; each < end_of_choices(account); each++)
		if (each->quota == host)
			return each;
	return NULL;
}

static void unbook(struct choice *choice, unsigned count)
{
	choice->booked -= count;
	choice->quota->used -= count;
	pressure_watch(choice->quota);
}

static void drop_choice(struct choice *choice)
{
	if (!choice->quota)
		return;
	if (choice->account->kept_host == choice->quota)
		hosts_keep(choice->account, false);
	unbook(choice, choice->booked);
	LIST_REMOVE(choice, link);
	*choice = (struct choice){0};
}

static void unbind(struct account *account)
{
	for (struct choice *each = account->choices; each < end_of_choices(account); each++)
		drop_choice(each);
	account->is_bound = false;
}

/* A vacant one is the oldest of all. */
static struct choice *add_choice(struct account *account, struct quota *host)
{
	struct choice *oldest = account->choices;

	for (struct choice *each = account->choices; each < end_of_choices(account); each++)
		if (each->refusal < oldest->refusal)
			oldest = each;
	drop_choice(oldest);
	*oldest = (struct choice){.account = account, .quota = host};
	LIST_INSERT_HEAD(&host->choices, oldest, link);
	return oldest;
}

/* The first of a bound account's hosts that has room for it, or -1. */
static int choose(const struct account *account)
{
	for (int i = 0; i < MOST_CHOICES && account->is_bound; i++) {
		const struct quota *host = account->choices[i].quota;

		if (host && !quota_is_full(host, host->used - (host == account->kept_host), 0))
			return i;
	}
	return -1;
}

bool hosts_are_full(const struct account *account)
{
	return account->is_bound && choose(account) < 0;
}

void hosts_keep(struct account *account, bool keeps)
{
	int chosen = keeps ? choose(account) : -1;

	if (account->kept_host) {
		account->kept_host->used--;
		pressure_watch(account->kept_host);
	}
	account->kept_host = chosen < 0 ? NULL : account->choices[chosen].quota;
	if (account->kept_host) {
		account->kept_host->used++;
		pressure_watch(account->kept_host);
	}
}

void hosts_book(struct account *account)
{
	int chosen = choose(account);

	if (chosen < 0)
		return;
	account->choices[chosen].booked++;
	account->choices[chosen].quota->used++;
	pressure_watch(account->choices[chosen].quota);
}

void budget_unbind(struct account *account)
{
	budget_lock();
	unbind(account);
	budget_settle_and_unlock();
}

void budget_look_again(struct account *account)
{
	budget_lock();
	if (account->looks_skipped++ < budget_queue_length() / MOST_LOOKING) {
		budget_unlock();
		return;
	}
	account->looks_skipped = 0;
	if (account->queued && account_full_levels(account) == LEVEL_BIT(QUOTA_HOST))
		unbind(account);
	budget_settle_and_unlock();
}

/* Ceilings */

void hosts_lift_ceiling(struct account *account)
{
	struct quota *host = account->capped_host;

	if (!host)
		return;
	host->ceiling = 0;
	host->capped_by = NULL;
	account->capped_host = NULL;
}

void hosts_own_ceiling(struct account *account, struct quota *host)
{
	if (host->capped_by)
		return;
	hosts_lift_ceiling(account);
	host->capped_by = account;
	account->capped_host = host;
}

/* Berths */

void berth_init(struct berth *berth, struct account *account)
{
	*berth = (struct berth){.account = account, .demand = DEMAND_NONE, .may_be_booked = true};
}

/* `sign` is 1 or -1. */
static void count(const struct berth *berth, int sign)
{
	struct quota *host = berth->quota;
	unsigned factor = (unsigned)sign;

	if (!host)
		return;
	host->used += factor;
	host->aside += factor * (berth->slot == SLOT_ASIDE && !berth->is_closing);
	host->closing += factor * berth->is_closing;
	host->shedding += factor * (berth->slot == SLOT_SHED);
	for (int level = 0; level < CHAIN_LENGTH; level++)
		berth->account->chain[level]->berthed += factor;
	pressure_watch(host);
}

void berth_become(struct berth *berth, enum slot_kind slot, bool is_closing)
{
	count(berth, -1);
	berth->slot = (uint8_t)slot;
	berth->is_closing = is_closing;
	count(berth, 1);
}

void berth_leave(struct berth *berth)
{
	if (!berth->quota)
		return;
	count(berth, -1);
	LIST_REMOVE(berth, link);
	berth->quota = NULL;
	berth->demand = DEMAND_NONE;
}

static void moor(struct berth *berth, struct quota *host)
{
	berth->quota = host;
	LIST_INSERT_HEAD(&host->berths, berth, link);
	count(berth, 1);
}

/* A pool's logins are alike, so any of them may use or cancel any of its bookings. */
void berth_cancel_booking(struct berth *berth)
{
	struct account *account = berth->account;

	for (struct choice *each = account->choices; each < end_of_choices(account); each++) {
		if (berth->may_be_booked && each->booked > 0) {
			unbook(each, 1);
			break;
		}
	}
	berth->may_be_booked = false;
}

static void knock(struct berth *berth, struct quota *host)
{
	struct account *account = berth->account;
	struct choice *choice = choice_of(account, host);

	if (choice && choice->booked > 0 && berth->may_be_booked) {
		unbook(choice, 1);
		berth->may_be_booked = false;
	}
	/* Even with a booking, since the limit may have been lowered. */
	if (!quota_is_full(host, host->used, 0)) {
		account->was_turned_away = false;
		moor(berth, host);
		turnover_note_arrival(host, account);
		return;
	}
	if (!choice)
		choice = add_choice(account, host);
	choice->refusal = ++account->refusals;
	if (berth->first_refusal == 0)
		berth->first_refusal = choice->refusal;
}

bool budget_berth(struct berth *berth, struct quota *host, const void *door)
{
	budget_lock();
	berth->door = door;
	if (berth->quota != host) {
		berth_leave(berth);
		knock(berth, host);
	}

	bool has_berth = berth->quota != NULL;

	budget_settle_and_unlock();
	return has_berth;
}

void budget_moor(struct berth *berth, struct quota *host, const void *door)
{
	budget_lock();
	berth->door = door;
	berth_leave(berth);
	moor(berth, host);
	budget_settle_and_unlock();
}

void budget_logged_in(struct berth *berth)
{
	budget_lock();
	berth_cancel_booking(berth);
	if (berth->quota && !choice_of(berth->account, berth->quota))
		unbind(berth->account);
	budget_settle_and_unlock();
}

void budget_turned_away(struct berth *berth)
{
	struct account *account = berth->account;

	budget_lock();
	account->is_bound = false;
	for (struct choice *each = account->choices; each < end_of_choices(account); each++) {
		if (each->refusal < berth->first_refusal)
			drop_choice(each);
		account->is_bound |= each->quota != NULL;
	}
	account->was_turned_away = true;
	account->keeps_ticket = !account->queued;
	budget_settle_and_unlock();
}

/* Hosts */

void quota_move_berths(struct quota *from, struct quota *to, const void *door)
{
	struct berth *next;

	budget_lock();
	for (struct berth *berth = LIST_FIRST(&from->berths); berth; berth = next) {
		next = LIST_NEXT(berth, link);
		if (berth->door == door) {
			berth_leave(berth);
			moor(berth, to);
		}
	}
	budget_settle_and_unlock();
}

void quota_retire(struct quota *quota)
{
	budget_lock();
	INVARIANT(LIST_EMPTY(&quota->berths));
	while (!LIST_EMPTY(&quota->choices))
		unbind(LIST_FIRST(&quota->choices)->account);
	if (quota->capped_by)
		hosts_lift_ceiling(quota->capped_by);
	budget_settle_and_unlock();
}

void quota_visit_accounts(const struct quota *quota,
                          void (*visit)(const struct account *account, void *context),
                          void *context)
{
	const struct berth *berth;
	const struct choice *choice;

	budget_lock();
	LIST_FOREACH(berth, &quota->berths, link)
		visit(berth->account, context);
	LIST_FOREACH(choice, &quota->choices, link)
		visit(choice->account, context);
	budget_settle_and_unlock();
}
