/* orders.h - carries out what the pools decide. Threads: any worker. */
#pragma once

#include "pgsluice/proxy/server.h"

void orders_init(struct shard *owner);

/* Makes that shard ask the pools for orders. Any thread. */
void orders_wake(unsigned index);

void orders_obey(const struct pool_order *order);
