/*
 * external_auth.c - has PAM, LDAP or the system vouch for a client, off the loop.
 *
 * A job owns all that it uses, since its client may leave meanwhile. While a
 * directory hangs, the jobs that wait hold a bounded amount together.
 * Threads: a worker and a side one.
 */
#include "pgsluice/proxy/external_auth.h"

#include "pgsluice/auth/crypto.h"
#include "pgsluice/auth/outside.h"
#include "pgsluice/net/side.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login_state.h"

#define MOST_BYTES_WAITING ((size_t)16 * 1024 * 1024)

struct external_auth {
	struct side_job side;
	struct client *client;
	external_auth_done *done;
	atomic_bool is_cancelled;
	size_t size;

	const struct config *config; /* keeps the method alive */
	const struct login_method *method;
	uid_t uid;
	char user[STARTUP_NAME_SIZE];
	char host[ADDRESS_TEXT_SIZE]; /* "" on a Unix socket */

	bool is_vouched_for;
	struct error cause;
	char password[];
};

static atomic_size_t bytes_waiting;

static bool ask_system(struct external_auth *external_auth)
{
	char name[OUTSIDE_NAME_SIZE];

	return outside_name_account(external_auth->uid, name, &external_auth->cause) &&
	       credentials_match_name(external_auth->config, external_auth->method, name,
	                              external_auth->user, &external_auth->cause);
}

static void work(struct side_job *side)
{
	struct external_auth *external_auth = CONTAINER_OF(side, struct external_auth, side);
	const struct login_method *method = external_auth->method;
	const struct outside_question question = {external_auth->user, external_auth->password,
	                                          *external_auth->host ? external_auth->host
	                                                               : NULL};

	if (external_auth->is_cancelled)
		return;
	if (method->type == AUTH_TYPE_PEER)
		external_auth->is_vouched_for = ask_system(external_auth);
	else if (method->type == AUTH_TYPE_LDAP)
		external_auth->is_vouched_for =
			outside_ask_ldap(&method->ldap, &question, &external_auth->cause);
	else
		external_auth->is_vouched_for = outside_ask_pam(
			method->pam_service ? method->pam_service
					    : external_auth->config->auth_pam_service,
			&question, &external_auth->cause);
}

static void free_external_auth(struct external_auth *external_auth)
{
	bytes_waiting -= external_auth->size;
	config_unref(external_auth->config);
	crypto_free(external_auth, external_auth->size);
}

static void finish(struct side_job *side)
{
	struct external_auth *external_auth = CONTAINER_OF(side, struct external_auth, side);

	if (!external_auth->is_cancelled)
		external_auth->done(external_auth->client, external_auth->is_vouched_for
		                                                   ? NULL
		                                                   : external_auth->cause.text);
	free_external_auth(external_auth);
}

/* Peer logins take another lane and no limit, so that they work while a directory does not. */
static bool submit(struct external_auth *external_auth, struct error *err)
{
	size_t waiting =
		atomic_fetch_add(&bytes_waiting, external_auth->size) + external_auth->size;
	pid_t pid;

	if (external_auth->method->type == AUTH_TYPE_PEER)
		return (socket_peer_identity(client_own_socket(external_auth->client),
		                             &external_auth->uid, &pid) ||
		        fail(err, "could not tell who is at the other end of the socket")) &&
		       side_submit(SIDE_RESOLVE, &external_auth->side, err);
	if (waiting > MOST_BYTES_WAITING)
		return fail(err, "too many logins are waiting for PAM or LDAP");
	return side_submit(SIDE_DIRECTORY, &external_auth->side, err);
}

struct external_auth *external_auth_start(struct client *client, const char *password,
                                          external_auth_done *done, struct error *err)
{
	const struct client_login *login = client->login;
	size_t size = sizeof(struct external_auth) + strlen(password) + 1;
	struct external_auth *external_auth = malloc(size);
	struct address peer = client_address(client);

	if (!external_auth) {
		fail_out_of_memory(err);
		return NULL;
	}
	*external_auth = (struct external_auth){
		.side = {.work = work, .done = finish},
		.client = client,
		.done = done,
		.size = size,
		.config = config_ref(login->config),
		.method = login->method,
		.cause.text = "shutting down",
	};
	memcpy(external_auth->user, login->startup.user, sizeof(external_auth->user));
	memcpy(external_auth->password, password, strlen(password) + 1);
	if (peer.any.sa_family != AF_UNIX)
		address_format_host(&peer, external_auth->host);
	if (submit(external_auth, err))
		return external_auth;
	free_external_auth(external_auth);
	return NULL;
}

void external_auth_cancel(struct external_auth *external_auth)
{
	if (external_auth)
		external_auth->is_cancelled = true;
}
