/*
 * ctl.c - runs a console command through libpq.
 *
 * An option comes before the configuration file, that before libpq's
 * environment, and that before the pooler's own defaults. Threads: the first.
 */
#include "pgsluice/cli/ctl.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "pgsluice/auth/secret.h"
#include "pgsluice/cli/print.h"
#include "pgsluice/daemon/process.h"
#include "pgsluice/daemon/settings.h"

#define CONSOLE "pgbouncer"
#define PORT_SIZE sizeof("65535")

static const struct {
	const char *variable;
	const char *value;
} defaults[] = {
	{"PGHOST", "/tmp"},
	{"PGPORT", "6432"},
	{"PGUSER", CONSOLE},
	{"PGCONNECT_TIMEOUT", "10"},
};

/* NULL leaves it to libpq. */
struct door {
	const char *host;
	const char *port;
	const char *user;
	const char *password;
	char port_text[PORT_SIZE];
};

static const char *host_in(const struct config *config)
{
	if (*config->unix_socket_dir || config->listen_addr.count == 0)
		return config->unix_socket_dir;

	const char *host = config->listen_addr.names[0];

	return strcmp(host, "*") == 0 ? "localhost" : host;
}

static void consult(struct door *door, const struct config *config)
{
	snprintf(door->port_text, sizeof(door->port_text), "%d", config->listen_port);
	door->host = door->host ? door->host : host_in(config);
	door->port = door->port ? door->port : door->port_text;
	door->user = door->user ? door->user : CONSOLE;

	const char *secret = config_find_secret(config, door->user);

	if (secret_kind_of(secret) == SECRET_PLAIN)
		door->password = secret;
}

static PGconn *open_console(const struct door *door)
{
	const char *keys[] = {
		"host", "port", "user", "password", "dbname", "fallback_application_name", NULL};
	const char *values[] = {door->host, door->port,     door->user, door->password,
	                        CONSOLE,    "pgsluice ctl", NULL};

	for (size_t i = 0; i < ARRAY_LENGTH(defaults); i++) {
		if (setenv(defaults[i].variable, defaults[i].value, false) < 0)
			return NULL;
	}
	return PQconnectdbParams(keys, values, false);
}

/* Its only answer is that the pooler goes away. */
static bool is_plain_shutdown(const char *command)
{
	size_t length = strlen("SHUTDOWN");

	command += strspn(command, " ");
	return strncasecmp(command, "SHUTDOWN", length) == 0 &&
	       command[length + strspn(command + length, " ;")] == '\0';
}

/* The cause of "SET failed" is in the detail. */
static enum status print_refusal(const char *message, const char *detail)
{
	char *both;

	if (!detail || asprintf(&both, "%s: %s", message, detail) < 0)
		return print_failure(STATUS_REFUSED, message);
	print_failure(STATUS_REFUSED, both);
	free(both);
	return STATUS_REFUSED;
}

static enum status report_failed_login(const PGconn *console)
{
	enum status status = ctl_report_error(console, NULL);

	if (PQconnectionNeedsPassword(console))
		print_failure(status,
		              "set PGPASSWORD for a console user (-U), or use the Unix socket as "
		              "the pooler's system user, which root becomes with -u NAME");
	return status;
}

enum status ctl_report_error(const PGconn *console, const PGresult *result)
{
	const char *refusal = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

	if (refusal)
		return print_refusal(refusal, PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL));
	return print_failure(STATUS_NO_CONNECTION,
	                     console ? PQerrorMessage(console) : "out of memory");
}

static enum status report(PGconn *console, PGresult *result, const struct options *options)
{
	if (PQresultStatus(result) != PGRES_FATAL_ERROR)
		return (options->json ? print_as_json : print_as_text)(result)
		               ? STATUS_OK
		               : print_failure(STATUS_INVALID, "out of memory");
	if (!PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) &&
	    is_plain_shutdown(options->command))
		return STATUS_OK;
	return ctl_report_error(console, result);
}

static enum status run_command(PGconn *console, const struct options *options)
{
	enum status status = STATUS_OK;
	PGresult *result;

	if (!PQsendQuery(console, options->command))
		return ctl_report_error(console, NULL);
	while (status == STATUS_OK && (result = PQgetResult(console))) {
		status = report(console, result, options);
		PQclear(result);
	}
	return status;
}

/* On the Unix socket, the pooler's own system user needs no password. */
static enum status run(const struct options *options, const struct config *config,
                       conversation *converse)
{
	struct door door = {
		.host = options->host, .port = options->port, .user = options->username};
	const char *owner = config && geteuid() == 0 ? config->user : "";
	struct error err;

	if (config)
		consult(&door, config);
	if (!process_become(options->user ? options->user : owner, &err))
		return print_failure(STATUS_INVALID, err.text);

	PGconn *console = open_console(&door);
	enum status status = PQstatus(console) == CONNECTION_OK ? converse(console, options)
	                                                        : report_failed_login(console);

	PQfinish(console);
	return status;
}

enum status ctl_visit_console(const struct options *options, conversation *converse)
{
	const struct config *config = NULL;
	struct error err;

	if (options->source && !(config = settings_read(options->source, &err)))
		return print_failure(STATUS_INVALID, err.text);

	enum status status = run(options, config, converse);

	config_unref(config);
	return status;
}

enum status cli_ctl(const struct options *options)
{
	return ctl_visit_console(options, run_command);
}
