/*
 * login_state.h - a client's login, for the files that carry it out.
 *
 * client_login.c reads the first packets, credentials.c finds out who the client
 * is, with user_query.c, and client_login.c then puts it in its pool.
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/lobby.h"
#include "pgsluice/proxy/login.h"
#include "pgsluice/wire/startup.h"

/* The secret that has been found outside auth_file, or that the client has typed. */
struct learnt_secret {
	char *text; /* owned; NULL if there is none */
	int64_t at;
};

struct client_login {
	struct startup_history history;
	struct startup startup;
	bool awaits_proxy_header;
	bool has_startup;
	bool is_process_owner;
	bool was_looked_up;
	struct learnt_secret learnt;

	/* While it authenticates. */
	struct lobby_place place;
	const struct config *config; /* as it was at the start */
	const struct login_method *method;
	struct user_query *user_query;
	struct external_auth *external_auth;
	struct verifier *verifier;
	struct derivation *derivation;
	struct allowance *allowance;
};

/* client_login.c: it has authenticated. */
void client_login_admit(struct client *client);

/* credentials.c */

void credentials_begin(struct client *client);

/* While there is a verifier. Returns how many bytes it has used. */
size_t credentials_take(struct client *client, struct span bytes);

/* Frees what only authentication needs. Safe to repeat. */
void credentials_end(struct client_login *login);

/* Whether a system or certificate name may be that user. Any thread. */
bool credentials_match_name(const struct config *config, const struct login_method *method,
                            const char *name, const char *user, struct error *err);
