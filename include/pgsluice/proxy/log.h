/* log.h - log lines about one connection, with PgBouncer's prefix. Threads: its worker. */
#pragma once

#include "pgsluice/base/log.h"
#include "pgsluice/net/address.h"

struct client;
struct server;

/* "(nouser)" and "(nodb)" while they are not known. */
const char *client_user_name(const struct client *client);
const char *client_database_name(const struct client *client);

/* "none", "physical" or "logical". */
const char *client_replication_name(const struct client *client);

struct address client_address(const struct client *client);

PRINTF_LIKE(3)
void client_log(const struct client *client, enum log_level level, const char *format, ...);

PRINTF_LIKE(3)
void server_log(const struct server *server, enum log_level level, const char *format, ...);
