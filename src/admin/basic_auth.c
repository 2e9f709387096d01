/*
 * basic_auth.c - checks the password of an HTTP request (RFC 7617).
 *
 * It goes through the verifier of a plain login, which remembers the keys of a
 * right password. Whoever may not enter takes the steps of an unknown user, and
 * the cause goes to the log alone.
 *
 * Threads: the control thread. Keys are derived on a side thread.
 */
#include "pgsluice/admin/basic_auth.h"

#include <stdio.h>
#include <strings.h>

#include "pgsluice/admin/dialogue.h"
#include "pgsluice/auth/decoy.h"
#include "pgsluice/auth/secret.h"
#include "pgsluice/auth/verifier.h"
#include "pgsluice/base/log.h"
#include "pgsluice/config/credentials.h"
#include "pgsluice/config/logins.h"
#include "pgsluice/proxy/derivation.h"

#define SCHEME "Basic "

/* More than the headers of a request can hold. */
#define CREDENTIALS_SIZE 8192

void basic_auth_cancel(struct basic_auth *check)
{
	derivation_cancel(check->derivation);
	verifier_free(check->verifier);
	check->derivation = NULL;
	check->verifier = NULL;
}

static void log_refusal(const struct basic_auth *check, const char *cause)
{
	char peer[ADDRESS_TEXT_SIZE];

	address_format(&check->peer, peer);
	log_line(LEVEL_LOG, "HTTP login failed: user=%s from %s: %s", check->user, peer, cause);
}

static void conclude(struct basic_auth *check, enum auth_verdict verdict, const struct error *err)
{
	if (verdict != AUTH_SUCCEEDED && !(check->verifier && verifier_is_doomed(check->verifier)))
		log_refusal(check, err->text);
	basic_auth_cancel(check);
	check->done(check, verdict == AUTH_SUCCEEDED);
}

static void on_derived(void *owner, struct auth_job *job)
{
	struct basic_auth *check = owner;
	struct buffer unsent = {0};
	struct error err;
	enum auth_verdict verdict = verifier_resume(check->verifier, job, &unsent, &err);

	buffer_free(&unsent);
	check->derivation = NULL;
	conclude(check, verdict, &err);
}

/* Why no password can admit the user, or NULL. HTTP must not get round the console's rules. */
static const char *objection(const struct basic_auth *check, const struct config *config)
{
	const struct login_facts facts = {
		.address = check->peer, .database = CONSOLE_NAME, .user = check->user};
	const struct login_method *method = config_login_method(config, &facts);

	if (!name_list_has(&config->admin_users, check->user) &&
	    !name_list_has(&config->stats_users, check->user))
		return "not in admin_users or stats_users";
	if (!method || method->type == AUTH_TYPE_REJECT)
		return "auth_hba_file does not let it reach the console from there without TLS";
	if (method_needs_certificate(method) || method->type == AUTH_TYPE_PAM ||
	    method->type == AUTH_TYPE_LDAP || method->type == AUTH_TYPE_PEER)
		return "the console does not check it against auth_file";

	const char *secret = config_find_secret(config, check->user);

	if (secret_iterations_of(secret) > AUTH_MOST_ITERATIONS)
		return "its SCRAM secret has too many iterations";
	return secret && *secret ? NULL : "no password in auth_file";
}

static bool make_verifier(struct basic_auth *check, const struct config *config, struct error *err)
{
	const char *cause = objection(check, config);
	const char *secret = cause ? NULL : config_find_secret(config, check->user);
	int look = secret_iterations_of(config_sample_secret(config, decoy_draw(check->user)));

	check->verifier = verifier_new(VERIFY_PLAIN, check->user, secret, config->scram_iterations);
	if (!check->verifier)
		return fail_out_of_memory(err);
	if (cause)
		log_refusal(check, cause);
	return verifier_imitate(check->verifier, look, err);
}

static void verify(struct basic_auth *check, const struct config *config, const char *password)
{
	const struct span body = {(const uint8_t *)password, strlen(password) + 1};
	enum auth_verdict verdict = AUTH_FAILED;
	struct buffer unsent = {0};
	struct error err;

	if (make_verifier(check, config, &err) &&
	    verifier_start(check->verifier, &unsent, &err) == AUTH_CONTINUE)
		verdict = verifier_receive(check->verifier, 'p', body, &unsent, &err);
	buffer_free(&unsent);
	if (verdict == AUTH_DERIVE)
		check->derivation = derivation_start(verifier_take_job(check->verifier), on_derived,
		                                     check, &err);
	if (!check->derivation)
		conclude(check, verdict, &err);
}

/* Leaves the user's name in `text` and returns the password, or NULL if it is malformed. */
static const char *decode(const char *header, char text[CREDENTIALS_SIZE])
{
	if (!header || strncasecmp(header, SCHEME, strlen(SCHEME)) != 0)
		return NULL;
	header += strlen(SCHEME);
	header += strspn(header, " ");

	size_t length = base64_decode(span_of_text(header), (uint8_t *)text, CREDENTIALS_SIZE - 1);

	text[length] = '\0';

	char *colon = strchr(text, ':');

	if (!colon || colon - text > CONFIG_USER_NAME_LIMIT || strlen(text) != length)
		return NULL;
	*colon = '\0';
	return colon + 1;
}

void basic_auth_begin(struct basic_auth *check, const struct config *config, const char *header,
                      const struct address *peer)
{
	char text[CREDENTIALS_SIZE];
	const char *password = decode(header, text);

	if (password) {
		check->peer = *peer;
		snprintf(check->user, sizeof(check->user), "%.*s", CONFIG_USER_NAME_LIMIT, text);
		verify(check, config, password);
	} else {
		check->done(check, false);
	}
	explicit_bzero(text, sizeof(text));
}
