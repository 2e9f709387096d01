/*
 * referral.c - has PAM, LDAP or the system vouch for a client, off the loop.
 *
 * A job owns all that it uses, since its client may leave meanwhile. While a
 * directory hangs, the jobs that wait hold a bounded amount together.
 * Threads: a worker and a side one.
 */
#include "pgsluice/proxy/referral.h"

#include "pgsluice/auth/crypto.h"
#include "pgsluice/auth/outside.h"
#include "pgsluice/net/side.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login_state.h"

#define MOST_BYTES_WAITING ((size_t)16 * 1024 * 1024)

struct referral {
	struct side_job side;
	struct client *client;
	referral_done *done;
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

static bool ask_system(struct referral *referral)
{
	char name[OUTSIDE_NAME_SIZE];

	return outside_name_account(referral->uid, name, &referral->cause) &&
	       credentials_match_name(referral->config, referral->method, name, referral->user,
	                              &referral->cause);
}

static void work(struct side_job *side)
{
	struct referral *referral = CONTAINER_OF(side, struct referral, side);
	const struct login_method *method = referral->method;
	const struct outside_question question = {referral->user, referral->password,
	                                          *referral->host ? referral->host : NULL};

	if (referral->is_cancelled)
		return;
	if (method->type == AUTH_TYPE_PEER)
		referral->is_vouched_for = ask_system(referral);
	else if (method->type == AUTH_TYPE_LDAP)
		referral->is_vouched_for =
			outside_ask_ldap(&method->ldap, &question, &referral->cause);
	else
		referral->is_vouched_for =
			outside_ask_pam(method->pam_service ? method->pam_service
		                                            : referral->config->auth_pam_service,
		                        &question, &referral->cause);
}

static void free_referral(struct referral *referral)
{
	bytes_waiting -= referral->size;
	config_unref(referral->config);
	crypto_free(referral, referral->size);
}

static void finish(struct side_job *side)
{
	struct referral *referral = CONTAINER_OF(side, struct referral, side);

	if (!referral->is_cancelled)
		referral->done(referral->client,
		               referral->is_vouched_for ? NULL : referral->cause.text);
	free_referral(referral);
}

/* Peer logins take another lane and no limit, so that they work while a directory does not. */
static bool submit(struct referral *referral, struct error *err)
{
	size_t waiting = atomic_fetch_add(&bytes_waiting, referral->size) + referral->size;
	pid_t pid;

	if (referral->method->type == AUTH_TYPE_PEER)
		return (socket_peer_identity(client_own_socket(referral->client), &referral->uid,
		                             &pid) ||
		        fail(err, "could not tell who is at the other end of the socket")) &&
		       side_submit(SIDE_RESOLVE, &referral->side, err);
	if (waiting > MOST_BYTES_WAITING)
		return fail(err, "too many logins are waiting for PAM or LDAP");
	return side_submit(SIDE_DIRECTORY, &referral->side, err);
}

struct referral *referral_start(struct client *client, const char *password, referral_done *done,
                                struct error *err)
{
	const struct client_login *login = client->login;
	size_t size = sizeof(struct referral) + strlen(password) + 1;
	struct referral *referral = malloc(size);
	struct address peer = client_address(client);

	if (!referral) {
		fail_out_of_memory(err);
		return NULL;
	}
	*referral = (struct referral){
		.side = {.work = work, .done = finish},
		.client = client,
		.done = done,
		.size = size,
		.config = config_ref(login->config),
		.method = login->method,
		.cause.text = "shutting down",
	};
	memcpy(referral->user, login->startup.user, sizeof(referral->user));
	memcpy(referral->password, password, strlen(password) + 1);
	if (peer.any.sa_family != AF_UNIX)
		address_format_host(&peer, referral->host);
	if (submit(referral, err))
		return referral;
	free_referral(referral);
	return NULL;
}

void referral_cancel(struct referral *referral)
{
	if (referral)
		referral->is_cancelled = true;
}
