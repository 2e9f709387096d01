/* pinning.c - holds pins to their limits. Threads: the client's worker. */
#include "pgsluice/proxy/pinning.h"

#include "pgsluice/proxy/shared.h"
#include "pgsluice/proxy/tally.h"
#include "pgsluice/session/pins.h"

/* Takes one of the pool's places for a pin, unless this link has one. */
static bool count_in(struct server *server, struct error *err)
{
	const struct client *client = server->client;
	atomic_uint *pinned = &pool_shared(client->pool)->pinned;

	if (server->link.counts_as_pinned)
		return true;
	if (!client->may_pin)
		return fail_as(err, SQLSTATE_NOT_SUPPORTED,
		               "this database refuses state that would pin a server connection"
		               " (pinning = refuse)");
	for (unsigned count = *pinned; client->most_pins == 0 || count < client->most_pins;) {
		if (atomic_compare_exchange_weak(pinned, &count, count + 1)) {
			server->link.counts_as_pinned = true;
			return true;
		}
	}
	return fail_as(err, SQLSTATE_CONFIGURED_LIMIT,
	               "no more server connections may be pinned (max_pinned_connections = %u)",
	               client->most_pins);
}

enum step pinning_admit(struct server *server)
{
	struct error err;

	if (count_in(server, &err))
		return STEP_GO;

	struct report report = {
		.severity = "ERROR",
		.sqlstate = err.sqlstate,
		.message = err.text,
		.hint = "Use ON COMMIT DROP, pg_advisory_xact_lock() or a cursor without HOLD.",
	};

	if (ledger_is_empty(&server->ledger)) {
		tally_count(server->member.pool, TALLY_PIN_REFUSALS, 1);
		ask_to_fail(server, &report);
	}
	return STEP_WAIT;
}

bool pinning_has_large_statement(const struct server *server)
{
	return server->client->session.statements.oversized > 0 || server->keeps_unnamed;
}

bool pinning_settle(struct server *server)
{
	struct link *link = &server->link;
	char reasons[PINS_TEXT_SIZE];
	struct error err;

	link->pins &= ~(unsigned)PIN_LARGE_STATEMENT;
	if (pinning_has_large_statement(server))
		link->pins |= PIN_LARGE_STATEMENT;
	if (!link->pins) {
		pinning_end(server);
		return true;
	}
	if (link->pinned_at == 0)
		link->pinned_at = worker_now();
	if (count_in(server, &err))
		return true;
	pins_describe(link->pins, reasons);
	fail_within(&err, "the session has %s", reasons);
	tally_count(server->member.pool, TALLY_PIN_REFUSALS, 1);
	client_fail(server->client, &err);
	return false;
}

void pinning_adopt(struct server *server)
{
	server->link.counts_as_pinned = server->link.pins != 0;
	if (server->link.counts_as_pinned)
		pool_shared(server->member.pool)->pinned++;
}

void pinning_end(struct server *server)
{
	if (server->link.counts_as_pinned)
		pool_shared(server->member.pool)->pinned--;
	server->link.counts_as_pinned = false;
	server->link.pinned_at = 0;
}
