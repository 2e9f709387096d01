/* handover.c - passes a client's stream on. Threads: its worker, then the one that gets it. */
#include "pgsluice/proxy/handover.h"

#include <stdio.h>

#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/peers.h"
#include "pgsluice/session/settings.h"

struct handover {
	struct parcel parcel;
	struct console_login login;
	char user[STARTUP_NAME_SIZE];
	char application_name[STARTUP_NAME_SIZE];
};

/* Only now does the stream hold all the input that has not been used. */
static void depart(struct task *task)
{
	struct parcel *parcel = CONTAINER_OF(task, struct parcel, task);

	parcel->stream = parcel->client->stream;
	task->run = parcel->arrive;
	worker_post(parcel->destination, task);
}

void handover_send(struct client *client, struct parcel *parcel, struct worker *destination,
                   void (*arrive)(struct task *task))
{
	*parcel = (struct parcel){
		.task.run = depart, .client = client, .destination = destination, .arrive = arrive};
	worker_after_turn(&parcel->task);

	stream_pause(&client->stream);
	stream_detach(&client->stream);
	client->is_handed_over = true;
	client_close(client, NULL);
}

static void arrive_at_console(struct task *task)
{
	struct handover *handover = CONTAINER_OF(task, struct handover, parcel.task);

	proxy_hooks()->open_console(&handover->parcel.stream, &handover->login);
	free(handover);
}

static bool may_use_console(const char *user)
{
	const struct config *config = shard->config;

	return config->auth_type == AUTH_TYPE_ANY || name_list_has(&config->admin_users, user) ||
	       name_list_has(&config->stats_users, user);
}

void handover_to_console(struct client *client, const struct startup *startup,
                         bool is_process_owner)
{
	if (!is_process_owner && !may_use_console(startup->user)) {
		client_reject(client, "not allowed");
		return;
	}

	const char *name = settings_get(buffer_span(&startup->settings), "application_name");
	struct handover *handover = calloc(1, sizeof(*handover));

	if (!handover) {
		client_out_of_memory(client);
		return;
	}
	memcpy(handover->user, startup->user, sizeof(handover->user));
	(void)snprintf(handover->application_name, sizeof(handover->application_name), "%s",
	               name ? name : "");
	handover->login = (struct console_login){
		.user = handover->user,
		.application_name = handover->application_name,
		.is_process_owner = is_process_owner,
		.id = client->id,
		.key.pid = peers_shown_pid(client),
	};
	memcpy(handover->login.key.secret, client->cancel_key, sizeof(handover->login.key.secret));
	address_of_peer(client->stream.fd, &handover->login.peer);
	if (client->peer.family != AF_UNIX)
		handover->login.peer = client_address(client);
	handover_send(client, &handover->parcel, proxy_hooks()->control, arrive_at_console);
}
