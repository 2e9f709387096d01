/*
 * ldap.c - checks a password by binding to an LDAP server as its user.
 *
 * A user's name never changes the shape of a filter or a DN. Referrals are not
 * followed. Threads: any that may block; each check has its own connection.
 */
#include "pgsluice/auth/outside.h"

#if WITH_LDAP

#include <ldap.h>
#include <openldap.h>
#include <pthread.h>
#include <sys/time.h>

#include "pgsluice/base/buffer.h"

#define PATIENCE_SECONDS 5
#define NAME_MARK "$username"

static bool succeeded(int status, const char *step, struct error *err)
{
	return status == LDAP_SUCCESS || fail(err, "LDAP %s: %s", step, ldap_err2string(status));
}

/*
 * libldap spins for ever on a handshake that stalls, unless the connection is marked
 * asynchronous; but then it would try only the first server. So the mark comes in between.
 */
static bool encrypt_link(LDAP *connection, const struct ldap_settings *settings, struct error *err)
{
	Sockbuf *link;

	if (ldap_get_option(connection, LDAP_OPT_SOCKBUF, (void *)&link) ||
	    ldap_set_option(connection, LDAP_OPT_CONNECT_ASYNC, LDAP_OPT_ON) ||
	    ber_sockbuf_ctrl(link, LBER_SB_OPT_SET_NONBLOCK, link) != 1)
		return fail(err, "could not set the options of an LDAP connection");

	int status = settings->encryption == LDAP_TLS_AT_ONCE
	                     ? ldap_install_tls(connection)
	                     : ldap_start_tls_s(connection, NULL, NULL);

	return succeeded(status, "over TLS", err);
}

static bool prepare(LDAP *connection, const struct ldap_settings *settings, struct error *err)
{
	static const int version = LDAP_VERSION3;
	static const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};

	if (ldap_set_option(connection, LDAP_OPT_PROTOCOL_VERSION, &version) ||
	    ldap_set_option(connection, LDAP_OPT_REFERRALS, LDAP_OPT_OFF) ||
	    ldap_set_option(connection, LDAP_OPT_NETWORK_TIMEOUT, &patience) ||
	    ldap_set_option(connection, LDAP_OPT_TIMEOUT, &patience))
		return fail(err, "could not set the options of an LDAP connection");
	return succeeded(ldap_connect(connection), "connection", err) &&
	       (settings->encryption == LDAP_UNENCRYPTED ||
	        encrypt_link(connection, settings, err));
}

static bool bind_as(LDAP *connection, const char *dn, const char *password, const char *step,
                    struct error *err)
{
	struct berval credentials = {strlen(password), (char *)password};

	return succeeded(
		ldap_sasl_bind_s(connection, dn, LDAP_SASL_SIMPLE, &credentials, NULL, NULL, NULL),
		step, err);
}

/* The result need not be a DN, as DOMAIN\name is not, so there is no escaping that would do. */
static bool compose_name(const struct ldap_settings *settings, const char *user, struct buffer *dn,
                         struct error *err)
{
	if (strpbrk(user, ",+\"\\<>;=") || strchr("# ", user[0]) || user[strlen(user) - 1] == ' ')
		return fail(err, "the user name has a character that is special in LDAP");
	buffer_printf(dn, "%s%s%s", settings->prefix ? settings->prefix : "", user,
	              settings->suffix ? settings->suffix : "");
	return true;
}

static const char *compose_filter(const struct ldap_settings *settings, const char *user,
                                  struct buffer *filter)
{
	struct berval name = {strlen(user), (char *)user};
	struct berval escaped;
	const char *rest = settings->filter;

	if (ldap_bv2escaped_filter_value(&name, &escaped) != 0)
		return NULL;
	if (!rest) {
		buffer_printf(filter, "(%s=", settings->attribute ? settings->attribute : "uid");
		rest = NAME_MARK ")";
	}
	for (const char *mark; (mark = strstr(rest, NAME_MARK)); rest = mark + strlen(NAME_MARK)) {
		buffer_append(filter, rest, (size_t)(mark - rest));
		buffer_append(filter, escaped.bv_val, escaped.bv_len);
	}
	buffer_append_text(filter, rest);
	ber_memfree(escaped.bv_val);
	return buffer_text(filter);
}

static bool take_sole_name(LDAP *connection, LDAPMessage *result, struct buffer *dn,
                           struct error *err)
{
	int count = ldap_count_entries(connection, result);

	if (count != 1)
		return fail(err, "LDAP search: %s entry matches the user",
		            count > 1 ? "more than one" : "no");

	char *name = ldap_get_dn(connection, ldap_first_entry(connection, result));

	buffer_append_text(dn, name ? name : "");
	ldap_memfree(name);

	/* An empty one would bind anonymously. */
	return buffer_length(dn) > 0 || fail(err, "LDAP search: the user's entry has no name");
}

static bool search_name(LDAP *connection, const struct ldap_settings *settings, const char *user,
                        struct buffer *dn, struct error *err)
{
	char none[] = LDAP_NO_ATTRS;
	char *attributes[] = {none, NULL};
	struct buffer space = {0};
	const char *filter = compose_filter(settings, user, &space);
	LDAPMessage *result = NULL;
	bool ok = (filter || fail_out_of_memory(err)) &&
	          bind_as(connection, settings->bind_dn,
	                  settings->bind_password ? settings->bind_password : "",
	                  "bind for the search", err) &&
	          succeeded(ldap_search_ext_s(connection, settings->base_dn, settings->scope,
	                                      filter, attributes, 0, NULL, NULL, NULL, 2, &result),
	                    "search", err) &&
	          take_sole_name(connection, result, dn, err);

	ldap_msgfree(result);
	buffer_free(&space);
	return ok;
}

/* The first call reads ldap.conf into libldap's globals, and must not meet another. */
static void start_library(void)
{
	int version;

	ldap_get_option(NULL, LDAP_OPT_PROTOCOL_VERSION, &version);
}

bool outside_ask_ldap(const struct ldap_settings *settings, const struct outside_question *question,
                      struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	LDAP *connection;
	struct buffer dn = {0};

	/* A server takes a bind with no password as an anonymous one. */
	INVARIANT(*question->password);
	pthread_once(&once, start_library);
	if (!succeeded(ldap_initialize(&connection, settings->uris), "set-up", err))
		return false;

	bool ok =
		prepare(connection, settings, err) &&
		(settings->base_dn ? search_name(connection, settings, question->user, &dn, err)
	                           : compose_name(settings, question->user, &dn, err)) &&
		(buffer_text(&dn) || fail_out_of_memory(err)) &&
		bind_as(connection, buffer_text(&dn), question->password, "bind as the user", err);

	ldap_unbind_ext_s(connection, NULL, NULL);
	buffer_free(&dn);
	return ok;
}

#else

bool outside_ask_ldap(const struct ldap_settings *settings, const struct outside_question *question,
                      struct error *err)
{
	(void)settings;
	(void)question;
	return fail(err, "this build has no LDAP");
}

#endif
