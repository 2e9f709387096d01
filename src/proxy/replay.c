/*
 * replay.c - gives a server its client's settings.
 *
 * Usually the changes go ahead of the client's request in the same write, as a
 * transaction of their own with no Sync: if they fail, the server skips the
 * request. Where failure is likely enough to plan for, the client waits instead.
 *
 * Threads: the client's worker.
 */
#include "pgsluice/proxy/replay.h"

#include "pgsluice/proxy/prepared.h"
#include "pgsluice/proxy/refusal.h"
#include "pgsluice/proxy/sequences.h"
#include "pgsluice/proxy/setter.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/session/settings.h"

#define MOST_ATTEMPTS 3

static void write_changes(struct server *server, const struct purpose *purpose, bool scrubs)
{
	struct atom *wanted = server->client->session.settings;
	struct span from = settings_span(server->settings);
	struct span to = settings_span(wanted);
	struct span nothing = settings_span(NULL);

	if (sequences_need_discarding(server))
		sequences_discard(server, purpose);

	/* Another role may not be able to undo them one by one. */
	if (scrubs ||
	    (server->settings != wanted && (server->base || settings_have_identity(from)))) {
		own_run(server, purpose, 0, "SET SESSION AUTHORIZATION DEFAULT");
		own_run(server, purpose, 0, "RESET ROLE");
		own_run(server, purpose, 0, "RESET ALL");
		setter_change(server, purpose, nothing, settings_span(server->base), FOR_SESSION);
		server->is_tainted = false;
		from = nothing;
	}
	setter_change(server, purpose, from, to, FOR_SESSION);
	atom_assign(&server->settings, wanted);
}

/* When the client waits */

static void give_up_on_settings(struct client *client, const struct error *why)
{
	struct error err = *why;

	if (client->session.settings == client->session.startup)
		greetings_remove(&pool_shared(client->pool)->greetings, client->session.startup);
	if (!client->login)
		fail_within(&err, "could not restore the session's settings");
	client_fail(client, &err);
}

static void after_waiting(struct server *server)
{
	struct client *client = server->client;

	if (!server->errand_has_failed) {
		if (client)
			client->session.settings_are_proven = true;
		return;
	}

	/* It keeps what it had, which we have forgotten. */
	server->is_tainted = true;
	server->last_client = 0;
	server->sequences = shard_serial();
	if (!client)
		return;

	/* The last client may be to blame: its time-out, temporary tables, or unseen DEALLOCATE. */
	struct span wanted = settings_span(client->session.settings);
	bool is_suspect = strcmp(server->failure.sqlstate, SQLSTATE_QUERY_CANCELED) == 0 ||
	                  strcmp(server->failure.sqlstate, SQLSTATE_UNKNOWN_STATEMENT) == 0 ||
	                  strstr(server->failure.text, "temp_buffers");
	bool has_other_order =
		settings_have_identity(wanted) && !client->session.identity_goes_first;

	if (++client->failed_replays > MOST_ATTEMPTS || !(is_suspect || has_other_order)) {
		give_up_on_settings(client, &server->failure);
		return;
	}
	if (is_suspect)
		server->is_spent = true;
	else
		client->session.identity_goes_first = true;
	link_cut(server);
}

/* When it does not */

static void refuse_skipped_requests(struct server *server)
{
	struct client *client = server->client;
	struct error err = server->failure;

	if (strcmp(err.sqlstate, SQLSTATE_QUERY_CANCELED) != 0)
		fail_within(&err, "could not restore the session's settings");
	if (!refusal_begin(client, &err))
		return;
	for (uint32_t i = 0; i < server->ledger.count; i++) {
		const struct ledger_entry *entry = ledger_at(&server->ledger, i);

		if (entry->purpose->route == ROUTE_CLIENT)
			refusal_answer(client, entry->request, NULL);
	}
	if (!client->has_request && client->request_left == 0)
		refusal_end(client);
}

static bool on_unawaited_reply(struct server *server, const struct ledger_entry *entry,
                               uint8_t type, struct span body)
{
	(void)entry;
	if (type != 'E')
		return false;
	fail_as_reported(&server->failure, body);
	if (server->client && server->link.is_used)
		refuse_skipped_requests(server);
	if (server->client) {
		server->client->failed_replays++;
		link_cut(server);
	}
	server_close(server, "could not apply a client's settings");
	return false;
}

static bool must_wait(const struct server *server)
{
	const struct client *client = server->client;
	struct span to = settings_span(client->session.settings);

	return client->login || client->failed_replays > 0 ||
	       settings_are_impatient(settings_span(server->settings)) ||
	       settings_are_impatient(to) || settings_get(to, "temp_buffers") ||
	       (!client->session.settings_are_proven && settings_have_identity(to));
}

void replay_settings(struct server *server)
{
	static const struct purpose unawaited = {ROUTE_NOBODY, on_unawaited_reply, NULL};
	const struct client *client = server->client;
	bool differs = server->settings != client->session.settings;
	bool scrubs = server->is_tainted && (differs || server->last_client != client->session.id);

	/* Session mode passes a Bind on unseen, so it must find no statement of somebody else's. */
	if (client->mode == POOL_MODE_SESSION && server->unnamed != UNNAMED_NONE) {
		write_target(ask_for(server, REQUEST_CLOSE, &for_nobody), 'C', 'S', "");
		server->unnamed = UNNAMED_NONE;
	}
	if (!differs && !scrubs && !sequences_need_discarding(server))
		return;
	if (must_wait(server)) {
		write_changes(server, &for_nobody, scrubs);
		errand_sync(server, after_waiting);
		return;
	}
	own_run(server, &unawaited, 0, "BEGIN ISOLATION LEVEL READ COMMITTED");
	write_changes(server, &unawaited, scrubs);
	own_run(server, &unawaited, 0, "COMMIT");
	own_close_portal(server, &unawaited);

	/* A failure skips only as far as the client's first Sync. */
	link_raise_barrier(server, BARRIER_AFTER_SYNC);
}

/* After RESET */

static void foresee_reset_of_all(struct span startup, struct buffer *restore)
{
	struct setting_pair pair;

	for (struct reader reader = reader_of(startup); settings_next(&reader, &pair);) {
		if (!setting_is_identity(pair.name))
			settings_put(restore, pair.name, pair.value);
	}
}

static unsigned count_resets_of_all(struct reader changes)
{
	struct setting_change change;
	unsigned count = 0;

	while (verdict_next_setting_change(&changes, &change))
		count += change.kind == SETTING_RESET_ALL;
	return count;
}

/* Values in restore->masked. */
#define MASKED_BY_TEXT "t"
#define MASKED_BY_CODE "c"

/* Without a hazard list any call is unknown, even that in the reset queries of drivers. */
static bool may_set_unseen(const struct verdict *verdict)
{
	bool only_unpins = (verdict->effects & EFFECT_UNPINS) && !verdict->has_other_call;

	return verdict->statements > 1 && ((verdict->effects & EFFECT_EXECUTE) ||
	                                   ((verdict->effects & EFFECT_UNKNOWN) && !only_unpins));
}

static void foresee_change(struct restore *restore, struct setting_change change, const char *value)
{
	const char *mask = settings_get(buffer_span(&restore->masked), change.name);

	if (change.kind >= SETTING_RESET_LOCAL)
		settings_put(&restore->masked, change.name, MASKED_BY_TEXT);
	else if (change.kind == SETTING_SET && mask && strcmp(mask, MASKED_BY_CODE) == 0)
		settings_put(&restore->masked, change.name, NULL);

	if (change.kind == SETTING_RESET || change.kind == SETTING_RESET_LOCAL) {
		settings_put(change.kind == SETTING_RESET ? &restore->session : &restore->local,
		             change.name, value);
		return;
	}

	/* The server cannot tell these from reset ones if they are given their default. */
	if (setting_is_custom(change.name) || setting_is_identity(change.name)) {
		if (change.kind == SETTING_SET)
			settings_put(&restore->session, change.name, NULL);
		settings_put(&restore->local, change.name, NULL);
	}
	if (settings_get(buffer_span(&restore->session), change.name) ||
	    settings_get(buffer_span(&restore->local), change.name))
		restore->is_doubtful = true;
}

static void mask_all(struct restore *restore)
{
	struct setting_pair pair;

	for (struct reader reader = reader_of(buffer_span(&restore->session));
	     settings_next(&reader, &pair);)
		settings_put(&restore->masked, pair.name, MASKED_BY_CODE);
}

bool replay_foresee_resets(const struct server *server, const struct verdict *verdict,
                           struct restore *restore)
{
	struct span startup = settings_span(server->client->session.startup);
	struct span base = settings_span(server->base);
	struct reader changes = reader_of(buffer_span(&verdict->setting_changes));
	struct setting_change change;
	unsigned resets_of_all = count_resets_of_all(changes);
	bool has_code = may_set_unseen(verdict);

	restore->is_doubtful |= verdict->resets_by_call || has_code;
	restore->outlasts_undo |= verdict->resets_by_call;
	while (replay_has_resets(server) && verdict_next_setting_change(&changes, &change)) {
		const char *value = settings_get(startup, change.name);

		if (!value)
			value = settings_get(base, change.name);

		/* The last overrides those before it. It passes over what is locally reset. */
		if (change.kind == SETTING_RESET_ALL && --resets_of_all == 0) {
			foresee_reset_of_all(base, &restore->session);
			foresee_reset_of_all(startup, &restore->session);
			restore->is_doubtful |= buffer_length(&restore->local) > 0;
			if (has_code)
				mask_all(restore);
		}
		if (value && has_code && change.kind == SETTING_RESET)
			settings_put(&restore->masked, change.name, MASKED_BY_CODE);
		if (value)
			foresee_change(restore, change, value);
	}
	if (restore_is_empty(restore))
		restore_free(restore);
	return !restore_is_empty(restore);
}

void replay_restore(struct server *server, const struct purpose *purpose,
                    const struct restore *restore)
{
	struct span nothing = settings_span(NULL);
	struct span session = buffer_span(&restore->session);
	struct span local = buffer_span(&restore->local);

	if (restore->session.failed || restore->local.failed || restore->masked.failed) {
		server_out_of_memory(server);
	} else if (restore->is_doubtful) {
		/* A local reset may hide a value of the client's own. */
		setter_fill(server, purpose, local, nothing, FOR_TRANSACTION);
		setter_fill(server, purpose, session, buffer_span(&restore->masked), FOR_SESSION);
	} else if (!restore_is_empty(restore)) {
		setter_change(server, purpose, nothing, session, FOR_SESSION);
		setter_change(server, purpose, nothing, local, FOR_TRANSACTION);
	}
}

bool replay_before_ready(struct server *server)
{
	struct link *link = &server->link;
	struct restore *restore = &link->restore;

	/* All that the text did is undone. */
	if (link->has_undone && !link->has_kept && !restore->outlasts_undo) {
		restore_free(restore);
		return false;
	}
	restore->is_doubtful |= link->has_turned;
	restore->outlasts_undo = true;

	/* It stays due. After a failed COPY, the client may be in the middle of a message. */
	if (server->status == 'E' || link->fence == FENCE_DUE || link->fence == FENCE_WRITTEN)
		return false;
	if (server->status == 'I')
		buffer_free(&restore->local);
	replay_restore(server, &for_errors, restore);
	write_header(ask_for(server, REQUEST_SYNC, &for_client), 'S', 0);
	if (restore->is_doubtful && server->status == 'T')
		restore->stage = RESTORE_MADE;
	else
		restore_free(restore);
	return true;
}

bool replay_disarm(struct server *server)
{
	static const char name[] = "idle_session_timeout";

	if (!settings_get(settings_span(server->settings), name))
		return false;
	if (!settings_keep_with(&server->settings, server->settings, name, NULL))
		server_out_of_memory(server);
	errand_query(server, &for_nobody, "RESET idle_session_timeout", NULL);
	return true;
}
