/* report.c - describes the proxy's connections for the console. Threads: each worker in turn. */
#include "pgsluice/proxy/report.h"

#include "pgsluice/pool/control.h"
#include "pgsluice/proxy/inspection.h"
#include "pgsluice/proxy/link.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/session/pins.h"
#include "pgsluice/session/settings.h"

struct visit {
	connection_visitor *visit;
	void *argument;
};

static const char *application_name_in(const struct atom *reported)
{
	const char *name = settings_get(settings_span(reported), "application_name");

	return name ? name : "";
}

static void describe_stream(struct connection_row *row, const struct stream *stream)
{
	row->fd = stream->fd;
	row->unread = stream_unused_input(stream).length;
	row->unwritten = stream_unwritten(stream);
	address_of_self(stream->fd, &row->local);
}

static void visit_client(const struct client *client, void *argument)
{
	const struct visit *visit = argument;
	static const char *const states[] = {[CLIENT_IDLE] = "idle",
	                                     [CLIENT_WAITING] = "waiting",
	                                     [CLIENT_LINKED] = "active",
	                                     [CLIENT_RIDING] = "active"};
	const struct server *server = client->server;
	int64_t began = client->request_began ? client->request_began : client->connected_at;
	char pins[PINS_TEXT_SIZE];
	char tls[TLS_DESCRIPTION_SIZE];
	uid_t uid;
	pid_t pid = 0;
	struct connection_row row = {
		.user = client_user_name(client),
		.database = client_database_name(client),
		.state = states[client->state],
		.application_name = application_name_in(client->session.heard),
		.tls = tls_describe(client_tls(client), tls),
		.peer = client_address(client),
		.connected_at = client->connected_at,
		.requested_at = began,
		.wait = client->is_requesting || client->login ? worker_now() - began : 0,
		.self = client,
		.link = server,
		.prepared_statements = bindings_count(&client->session.statements),
		.id = client->id,
		.replication = client_replication_name(client),
		.link_fd = server ? server->stream.fd : 0,
		.is_logging_in = !client->is_admitted,
		.reported = client->session.heard,
		.size = sizeof(*client),
		.message_left = client->request_left,
		.backend_pid = server ? (int)server->backend_pid : 0,
	};

	describe_stream(&row, &client->stream);
	if (client->peer.family == AF_UNIX &&
	    socket_peer_identity(client_own_socket(client), &uid, &pid))
		row.remote_pid = pid;
	if (server && server->link.pins) {
		pins_describe(server->link.pins, pins);
		row.pin_reasons = pins;
		row.pinned_at = server->link.pinned_at;
	}
	visit->visit(&row, visit->argument);
}

static void visit_server(const struct server *server, void *argument)
{
	const struct visit *visit = argument;
	const struct client *client = server->client;
	const struct pool *pool = server->member.pool;
	char tls[TLS_DESCRIPTION_SIZE];
	struct connection_row row = {
		.user = pool_user(pool),
		.database = database_name(pool_database(pool)),
		.state = pool_member_state_name(&server->member, worker_now()),
		.application_name = application_name_in(server->reported),
		.tls = tls_describe(stream_tls(&server->stream), tls),
		.peer = server->address,
		.connected_at = server->connected_at,
		.requested_at = server->requested_at ? server->requested_at : server->connected_at,
		.wait = client && client->is_requesting ? worker_now() - client->request_began : 0,
		.close_needed = pool_member_is_stale(&server->member),
		.self = server,
		.link = client,
		.remote_pid = (int)server->backend_pid,
		.prepared_statements = copies_count(&server->copies),
		.id = server->id,
		.replication = client ? client_replication_name(client) : "none",
		.link_fd = client ? client->stream.fd : 0,
		.reported = server->reported,
		.size = sizeof(*server),
		.message_left = server->reply_left,
	};

	describe_stream(&row, &server->stream);
	visit->visit(&row, visit->argument);
}

void report_clients(connection_visitor *visit, void *argument)
{
	inspect_clients(visit_client, &(struct visit){visit, argument});
}

void report_servers(connection_visitor *visit, void *argument)
{
	inspect_servers(visit_server, &(struct visit){visit, argument});
}
