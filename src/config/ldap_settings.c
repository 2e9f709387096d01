/* ldap_settings.c - checks the LDAP options, which are PostgreSQL's. Threads: the draft's. */
#include <stdlib.h>
#include <string.h>

#include "pgsluice/base/buffer.h"
#include "pgsluice/config/lines.h"
#include "pgsluice/config/method.h"
#include "pgsluice/config/setting.h"

#if WITH_LDAP

#include <ldap.h>

/* Takes a part of the URL, unless that is empty. */
static bool take_part(char **field, const char *part, const char *option, struct error *err)
{
	if (!part || !*part)
		return true;
	if (*field)
		return fail(err, "ldapurl already gives %s", option);
	*field = strdup(part);
	return *field || fail_out_of_memory(err);
}

static bool apply_url(struct ldap_settings *ldap, struct error *err)
{
	LDAPURLDesc *url;
	char port[16];

	if (ldap_url_parse(ldap->url, &url) != LDAP_SUCCESS)
		return fail(
			err,
			"ldapurl must be ldap[s]://HOST[:PORT]/BASE[?ATTRIBUTE[?SCOPE[?FILTER]]]");
	snprintf(port, sizeof(port), "%d", url->lud_port);
	ldap->scope = url->lud_scope;

	bool ok = take_part(&ldap->scheme, url->lud_scheme, "ldapscheme", err) &&
	          take_part(&ldap->servers, url->lud_host, "ldapserver", err) &&
	          (ldap->port || take_part(&ldap->port, port, "ldapport", err)) &&
	          take_part(&ldap->base_dn, url->lud_dn, "ldapbasedn", err) &&
	          take_part(&ldap->attribute, url->lud_attrs ? url->lud_attrs[0] : NULL,
	                    "ldapsearchattribute", err) &&
	          take_part(&ldap->filter, url->lud_filter, "ldapsearchfilter", err);

	ldap_free_urldesc(url);
	return ok;
}

static bool check_server(struct ldap_settings *ldap, struct error *err)
{
	const char *scheme = ldap->scheme ? ldap->scheme : "ldap";
	bool has_tls = strcmp(scheme, "ldaps") == 0;
	bool asks_for_tls = ldap->tls && *ldap->tls == '1';
	char *end = NULL;
	long port = ldap->port ? strtol(ldap->port, &end, 10) : 1;

	if (!ldap->servers || !*config_skip_blanks(ldap->servers))
		return fail(err, "LDAP needs ldapserver, or an ldapurl with a host");
	if (!has_tls && strcmp(scheme, "ldap") != 0)
		return fail(err, "ldapurl must begin with ldap:// or ldaps://");
	if (has_tls && asks_for_tls)
		return fail(err, "ldaps has TLS already; remove ldaptls=1");
	if ((end && *end) || port < 1 || port > UINT16_MAX)
		return fail(err, "ldapport must be from 1 to %d", UINT16_MAX);
	if (has_tls || asks_for_tls)
		ldap->encryption = has_tls ? LDAP_TLS_AT_ONCE : LDAP_TLS_BY_REQUEST;
	return true;
}

static bool check_binding(const struct ldap_settings *ldap, struct error *err)
{
	bool searches = ldap->base_dn || ldap->bind_dn || ldap->bind_password || ldap->attribute ||
	                ldap->filter;

	if (ldap->prefix || ldap->suffix)
		return !searches ||
		       fail(err, "ldapprefix and ldapsuffix bind without a search; remove them, or "
		                 "ldapbasedn and the other options of a search");
	if (!ldap->base_dn)
		return fail(err, "LDAP needs ldapbasedn, or ldapprefix and ldapsuffix");
	if (ldap->attribute && ldap->filter)
		return fail(err, "give ldapsearchattribute or ldapsearchfilter, not both");
	if (ldap->filter && !strstr(ldap->filter, "$username"))
		return fail(err, "ldapsearchfilter must contain $username");
	return true;
}

static void append_uri(struct buffer *uris, const struct ldap_settings *ldap, const char *host)
{
	const char *colon = strrchr(host, ':');
	bool is_bare_ipv6 = *host != '[' && colon != strchr(host, ':');
	bool has_port = colon && !is_bare_ipv6 && !strchr(colon, ']');

	buffer_printf(uris, is_bare_ipv6 ? "ldap://[%s]" : "ldap://%s", host);
	if (!has_port && ldap->port)
		buffer_printf(uris, ":%s", ldap->port);
	else if (!has_port && ldap->encryption == LDAP_TLS_AT_ONCE)
		buffer_printf(uris, ":%d", LDAPS_PORT);
	buffer_append_text(uris, " ");
}

static bool make_uris(struct ldap_settings *ldap, struct error *err)
{
	struct name_list hosts = {0};
	struct buffer uris = {0};

	if (name_list_set(&hosts, ldap->servers)) {
		for (size_t i = 0; i < hosts.count; i++)
			append_uri(&uris, ldap, hosts.names[i]);
		if (buffer_text(&uris))
			ldap->uris = strdup(buffer_text(&uris));
	}
	name_list_free(&hosts);
	buffer_free(&uris);
	return ldap->uris || fail_out_of_memory(err);
}

bool ldap_settings_complete(struct ldap_settings *ldap, struct error *err)
{
	ldap->scope = LDAP_SCOPE_SUBTREE;
	return (!ldap->url || apply_url(ldap, err)) && check_server(ldap, err) &&
	       check_binding(ldap, err) && make_uris(ldap, err);
}

#else

bool ldap_settings_complete(struct ldap_settings *ldap, struct error *err)
{
	(void)ldap;
	return fail(err, "this build has no LDAP; build it with LDAP=yes");
}

#endif

static bool parse_options(const struct setting *setting, const char *text, void *field,
                          struct error *err)
{
	return setting_type_text.parse(setting, text, field, err);
}

static const char *format_options(const struct setting *setting, const void *field,
                                  char scratch[SETTING_TEXT_SIZE])
{
	const char *text = setting_type_text.format(setting, field, scratch);

	return strcasestr(text, "ldapbindpasswd") ? "********" : text;
}

static void release_options(void *field)
{
	setting_type_text.release(field);
}

const struct setting_type setting_type_ldap_options = {
	.name = "text",
	.verbatim = true,
	.parse = parse_options,
	.format = format_options,
	.release = release_options,
};
