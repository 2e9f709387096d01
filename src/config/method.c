/*
 * method.c - the NAME=VALUE options of a way of logging in.
 *
 * An error repeats no value, nor a word that may be the tail of a password.
 * Threads: the one that owns the draft.
 */
#include "pgsluice/config/method.h"

#include <string.h>
#include <strings.h>

#include "pgsluice/config/setting.h"
#include "pgsluice/config/words.h"

#define OF(type) (1U << AUTH_TYPE_##type)
#define OPTION(key, member, ...)                                                                   \
	{                                                                                          \
#key, offsetof(struct login_method, member), __VA_ARGS__                           \
	}
#define LDAP_OPTION(key, member) OPTION(key, ldap.member, OF(LDAP), {0})

static const struct option {
	const char *name;
	size_t offset;
	unsigned types;
	const char *choices[2]; /* or any text */
} options[] = {
	OPTION(map, map, OF(CERT) | OF(PEER), {0}),
	OPTION(clientcert, client_cert, ~OF(PEER), {"verify-ca", "verify-full"}),
	OPTION(clientname, client_name, ~OF(PEER), {"CN", "DN"}),
	OPTION(pamservice, pam_service, OF(PAM), {0}),
	OPTION(ldapscheme, ldap.scheme, OF(LDAP), {"ldap", "ldaps"}),
	OPTION(ldaptls, ldap.tls, OF(LDAP), {"0", "1"}),
	LDAP_OPTION(ldapurl, url),
	LDAP_OPTION(ldapserver, servers),
	LDAP_OPTION(ldapport, port),
	LDAP_OPTION(ldapprefix, prefix),
	LDAP_OPTION(ldapsuffix, suffix),
	LDAP_OPTION(ldapbasedn, base_dn),
	LDAP_OPTION(ldapbinddn, bind_dn),
	LDAP_OPTION(ldapbindpasswd, bind_password),
	LDAP_OPTION(ldapsearchattribute, attribute),
	LDAP_OPTION(ldapsearchfilter, filter),
};

static char **field_of(struct login_method *method, const struct option *option)
{
	return (char **)(void *)((char *)method + option->offset);
}

static const struct option *find_option(const char *name, size_t length)
{
	for (size_t i = 0; i < ARRAY_LENGTH(options); i++) {
		if (strncasecmp(options[i].name, name, length) == 0 && !options[i].name[length])
			return &options[i];
	}
	return NULL;
}

/* The value in its proper letter case, or NULL if it is not one of the choices. */
static const char *choose(const struct option *option, const char *value)
{
	if (!option->choices[0])
		return value;
	for (size_t i = 0; i < ARRAY_LENGTH(option->choices); i++) {
		if (strcasecmp(option->choices[i], value) == 0)
			return option->choices[i];
	}
	return NULL;
}

static bool apply(struct login_method *method, const char *text, struct error *err)
{
	size_t length = strcspn(text, "=");
	const struct option *option = find_option(text, length);

	if (!text[length] || (!option && method->ldap.bind_password))
		return fail(err, "expected known options as NAME=VALUE; a value with blanks or "
		                 "commas needs double quotes");
	if (!option)
		return fail(err, "unknown option \"%.*s\"; a value with commas needs double quotes",
		            (int)length, text);

	const char *value = choose(option, text + length + 1);
	char **field = field_of(method, option);

	if (!(option->types & 1U << method->type))
		return fail(err, "%s is not an option of this method", option->name);
	if (!value)
		return fail(err, "%s must be %s or %s", option->name, option->choices[0],
		            option->choices[1]);
	if (*field)
		return fail(err, "%s is given twice", option->name);
	*field = strdup(value);
	return *field || fail_out_of_memory(err);
}

bool method_complete(struct login_method *method, struct words *words, struct error *err)
{
	for (const struct word *word; (word = words_take(words));) {
		if (!apply(method, word->text, err))
			return false;
	}
	if (method->client_name && !method_checks_certificate_name(method))
		return fail(err, "clientname needs the method cert, or clientcert=verify-full");
	if (method->type == AUTH_TYPE_PAM && !WITH_PAM)
		return fail(err, "this build has no PAM; build it with PAM=yes");
	return method->type != AUTH_TYPE_LDAP || ldap_settings_complete(&method->ldap, err);
}

void method_clear(struct login_method *method)
{
	for (size_t i = 0; i < ARRAY_LENGTH(options); i++)
		config_free_text(*field_of(method, &options[i]));
	config_free_text(method->ldap.uris);
}

bool method_needs_certificate(const struct login_method *method)
{
	return method->type == AUTH_TYPE_CERT || method->client_cert;
}

bool method_checks_certificate_name(const struct login_method *method)
{
	return method->type == AUTH_TYPE_CERT ||
	       (method->client_cert && strcmp(method->client_cert, "verify-full") == 0);
}
