/* log.c - log lines about one connection. Threads: its worker. */
#include "pgsluice/proxy/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "pgsluice/proxy/login.h"
#include "pgsluice/wire/startup.h"

struct subject {
	char kind;
	const void *self;
	const char *database;
	const char *user;
	struct address address;
};

const char *client_user_name(const struct client *client)
{
	const char *name =
		client->user ? atom_text(client->user) : client_login_user(client->login);

	return name ? name : "(nouser)";
}

const char *client_database_name(const struct client *client)
{
	const char *name = client->pool ? database_name(pool_database(client->pool))
	                                : client_login_database(client->login);

	return name ? name : "(nodb)";
}

const char *client_replication_name(const struct client *client)
{
	static const char *const names[] = {[REPLICATION_NONE] = "none",
	                                    [REPLICATION_PHYSICAL] = "physical",
	                                    [REPLICATION_LOGICAL] = "logical"};

	return names[client->replication];
}

struct address client_address(const struct client *client)
{
	return (struct address){.v6 = client->peer.network, .length = sizeof(client->peer.network)};
}

__attribute__((format(printf, 3, 0))) static void
log_about(const struct subject *subject, enum log_level level, const char *format, va_list args)
{
	char address[ADDRESS_TEXT_SIZE] = "unix";
	char message[1024];

	if (subject->address.any.sa_family == AF_INET || subject->address.any.sa_family == AF_INET6)
		address_format(&subject->address, address);
	(void)vsnprintf(message, sizeof(message), format, args);
	log_line(level, "%c-%p: %s/%s@%s %s", subject->kind, subject->self, subject->database,
	         subject->user, address, message);
}

void client_log(const struct client *client, enum log_level level, const char *format, ...)
{
	struct subject subject = {'C', client, client_database_name(client),
	                          client_user_name(client), client_address(client)};
	va_list args;

	va_start(args, format);
	log_about(&subject, level, format, args);
	va_end(args);
}

void server_log(const struct server *server, enum log_level level, const char *format, ...)
{
	const struct pool *pool = server->member.pool;
	struct subject subject = {'S', server, database_name(pool_database(pool)), pool_user(pool),
	                          server->address};
	va_list args;

	va_start(args, format);
	log_about(&subject, level, format, args);
	va_end(args);
}
