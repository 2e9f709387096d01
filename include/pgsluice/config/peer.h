/* peer.h - the [peers] entries of a snapshot: the processes that share this one's clients. */
#pragma once

#include "pgsluice/config/config.h"

#define CONFIG_LARGEST_PEER_ID 16383

struct peer_config {
	int id;
	char *host; /* a name, an address or a socket directory; never NULL */
	int port;
	int pool_size; /* use config_peer_pool_size() */
};

const struct peer_config *config_find_peer(const struct config *config, int id);

/* In the order of the file. Pass NULL for the first; NULL follows the last. */
const struct peer_config *config_next_peer(const struct config *config,
                                           const struct peer_config *previous);

/* How many cancel requests may be on their way to it at once. 0 is no limit. */
int config_peer_pool_size(const struct config *config, const struct peer_config *peer);
