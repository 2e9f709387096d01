/* method.h - a way of logging in, with the options that an hba line may give it. */
#pragma once

#include "pgsluice/config/config.h"

enum ldap_encryption {
	LDAP_UNENCRYPTED,
	LDAP_TLS_AT_ONCE,
	LDAP_TLS_BY_REQUEST,
};

/* Each text is NULL unless it is given. */
struct ldap_settings {
	char *uris; /* plain ones, between blanks; these two follow from the next five */
	enum ldap_encryption encryption;
	char *url;
	char *servers;
	char *scheme;
	char *port;
	char *tls;

	char *prefix; /* for a simple bind */
	char *suffix;

	char *base_dn; /* for a search, and then a bind */
	char *bind_dn;
	char *bind_password;
	char *attribute;
	char *filter;
	int scope;
};

struct login_method {
	enum auth_type type; /* never AUTH_TYPE_HBA */
	unsigned line;       /* in the hba file, or 0 */

	/* Each is NULL unless it is given. */
	char *map;
	char *client_cert; /* "verify-ca" or "verify-full" */
	char *client_name; /* "CN" or "DN" */
	char *pam_service;
	struct ldap_settings ldap;
};

/* Whether the client must show a certificate, and whether that must name its user. */
bool method_needs_certificate(const struct login_method *method);
bool method_checks_certificate_name(const struct login_method *method);

/* The rest is for config/ alone. */

struct words;

/* Takes all the words that are left as its options, and checks that it can work. */
bool method_complete(struct login_method *method, struct words *words, struct error *err);

void method_clear(struct login_method *method);

/* ldap_settings.c: checks the options together, and fills in what follows from them. */
bool ldap_settings_complete(struct ldap_settings *ldap, struct error *err);

/* For auth_ldap_options: a text that is not shown if it has a password. */
extern const struct setting_type setting_type_ldap_options;
