/*
 * peers.c - the [peers] section, and the settings about other instances.
 *
 * Threads: the one that owns the draft; any for a look-up.
 */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/config/draft.h"

#define ID_TEXT_SIZE sizeof("-2147483648")

static bool apply_peer(struct config_draft *draft, struct config_entry *entry, char *text)
{
	return settings_set_defaults(&peer_keys, &entry->peer, draft->err) &&
	       draft_apply_pairs(draft, entry, &entry->peer, text) &&
	       (entry->peer.host || fail(draft->err, "it needs a host"));
}

bool draft_parse_peer(struct config_draft *draft, const char *name, char *text)
{
	char *end;
	long id = strtol(name, &end, 10);
	char key[ID_TEXT_SIZE];

	if (*end || id < 1 || id > CONFIG_LARGEST_PEER_ID)
		return fail(draft->err, "a peer is named by its peer_id, from 1 to %d",
		            CONFIG_LARGEST_PEER_ID);
	snprintf(key, sizeof(key), "%d", (int)id);

	struct config_entry *entry =
		draft_add_named(draft, &draft->config->peers, "peer", key, sizeof(key));

	if (!entry)
		return false;
	entry->keys = &peer_keys;
	entry->peer = (struct peer_config){.id = (int)id, .pool_size = CONFIG_INHERIT};
	return apply_peer(draft, entry, text) || fail_within(draft->err, "peer %s", key);
}

static bool check_instances(struct config_draft *draft)
{
	const struct config *config = draft->config;
	const char *address = config->instance_address;
	struct in6_addr number;

	if (config->instances == CONFIG_AUTO && !*config->monitor_user)
		return fail(draft->err, "instances = auto needs monitor_user, which counts them");
	if (*config->monitor_user && !*config->monitor_dbname)
		return fail(draft->err, "monitor_user needs monitor_dbname");
	if (*address && inet_pton(AF_INET, address, &number) != 1 &&
	    inet_pton(AF_INET6, address, &number) != 1)
		return fail(draft->err, "instance_address must be an IPv4 or IPv6 address");
	return (!*address && !config->instance_port) || *config->monitor_user ||
	       draft_warn_no_effect(draft, *address ? "instance_address" : "instance_port",
	                            "monitor_user is empty");
}

bool draft_check_peers(struct config_draft *draft)
{
	return check_instances(draft) && (!draft->config->peers || draft->config->peer_id != 0 ||
	                                  draft_warn_no_effect(draft, "[peers]", "peer_id is 0"));
}

const struct peer_config *config_find_peer(const struct config *config, int id)
{
	char key[ID_TEXT_SIZE];

	snprintf(key, sizeof(key), "%d", id);

	const struct config_entry *entry = config_entry_find(config->peers, key);

	return entry ? &entry->peer : NULL;
}

const struct peer_config *config_next_peer(const struct config *config,
                                           const struct peer_config *previous)
{
	const struct config_entry *entry = config->peers;

	if (previous)
		entry = CONTAINER_OF(previous, struct config_entry, peer)->hh.next;
	return entry ? &entry->peer : NULL;
}

int config_peer_pool_size(const struct config *config, const struct peer_config *peer)
{
	return peer->pool_size == CONFIG_INHERIT ? config->default_pool_size : peer->pool_size;
}
