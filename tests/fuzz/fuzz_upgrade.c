/*
 * Conversations in which the pooler hands everything over to a fresh start of itself. No client
 * can tell. The two do not run side by side here, which the hand-over of a listener needs.
 */
#include <stdio.h>

#include "pgsluice/proxy/arrival.h"
#include "pgsluice/proxy/copying.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/departure.h"
#include "pgsluice/proxy/slots.h"
#include "script.h"

static STAILQ_HEAD(, packet) packets = STAILQ_HEAD_INITIALIZER(packets);
static char prefix[SQL_NAME_SIZE];
static bool is_complete;

static void keep(struct packet *packet)
{
	STAILQ_INSERT_TAIL(&packets, packet, link);
}

static void retire(void *config)
{
	snprintf(prefix, sizeof(prefix), "%s", copy_prefix());
	courier_route(TO_SUCCESSOR, keep);
	slots_announce(config);
	courier_tell(TO_SUCCESSOR,
	             &(struct record){.type = RECORD_COMMIT, .process = departure_numbering()});
	departure_begin();
}

static void end_if_complete(void *config)
{
	(void)config;
	is_complete = departure_is_complete();
	if (is_complete) {
		courier_route(TO_SUCCESSOR, NULL);
		departure_end();
	}
}

static void take_packet(struct packet *packet, const struct config *config)
{
	struct record record;
	struct error err;

	CHECK(courier_read(packet, &record, &err));
	if (record.type >= RECORD_LOGIN && record.type <= RECORD_LINK) {
		arrival_take(packet, &record);
		return;
	}
	if (record.type == RECORD_SLOT)
		CHECK(slots_hold(&record, config));
	else if (record.type == RECORD_GONE)
		slots_free(&record.slot);
	else if (record.type == RECORD_COMMIT)
		arrival_take_numbering(&record.process);
	packet_free(packet);
}

static void take_over(void *config)
{
	struct packet *packet;
	struct error err;

	CHECK(copying_take_prefix(prefix, &err));
	while ((packet = STAILQ_FIRST(&packets)) != NULL) {
		STAILQ_REMOVE_HEAD(&packets, link);
		take_packet(packet, config);
	}
}

static void upgrade(struct actor *actor, struct reader *input)
{
	(void)actor;
	(void)input;
	if (script_may_have_listeners())
		return;
	rig_call(retire);
	script_wind_down();
	rig_call(end_if_complete);
	for (int64_t wait = MILLISECOND; !is_complete; wait *= 2) {
		CHECK(wait < 10 * SECOND);
		rig_pass_time(wait);
		rig_call(end_if_complete);
	}
	rig_restart();
	rig_call(take_over);
	rig_settle();
}

void fuzz(struct reader *input)
{
	static const char *const settings[] = {
		"default_pool_size = 1\n",
		"default_pool_size = 2\nmax_prepared_statements = 1\n",
		"default_pool_size = 4\nserver_round_robin = 1\n",
		"default_pool_size = 2\npool_mode = session\n",
		NULL,
	};
	static script_step *const steps[] = {upgrade};

	script_play(input, settings, steps, ARRAY_LENGTH(steps));
}
