/* An auth file, an hba file, an ident file and a file of names, with 0x1e between them. */
#include "files.h"
#include "pgsluice/config/ident.h"
#include "pgsluice/config/logins.h"

static const char ini[] = "[pgsluice]\n"
			  "auth_type = hba\n"
			  "auth_file = users\n"
			  "auth_hba_file = hba\n"
			  "auth_ident_file = ident\n";

static const char refuse_the_rest[] = "\n\n"
				      "local all,replication all reject\n"
				      "host all,replication all all reject\n";

#define CALLERS 96

static struct login_facts caller(unsigned number)
{
	static const sa_family_t families[] = {AF_UNIX, AF_INET, AF_INET6};
	struct login_facts facts = {
		.has_tls = number & 1,
		.is_physical_replication = number & 2,
		.database = number & 4 ? "shop" : "alice",
		.user = number & 8 ? "bob" : "alice",
		.address.any.sa_family = families[number / 32],
	};

	if (facts.address.any.sa_family == AF_INET)
		facts.address.v4.sin_addr.s_addr =
			htonl(number & 16 ? 0x0a000001 : INADDR_LOOPBACK);
	else if (facts.address.any.sa_family == AF_INET6)
		facts.address.v6.sin6_addr.s6_addr[number & 16 ? 0 : 15] = 1;
	return facts;
}

static void check_method(const struct config *config, const struct login_method *method)
{
	CHECK(method->line > 0 && method->type != AUTH_TYPE_HBA && method->type != AUTH_TYPE_ANY);
	CHECK(method->type != AUTH_TYPE_LDAP || method->ldap.uris);
	if (method->map) {
		CHECK(ident_has_map(config->ident_maps, method->map));
		CHECK(!ident_allows(config->ident_maps, "no\nsuch map", "alice", "alice"));
		ident_allows(config->ident_maps, method->map, "root", "alice");
	}
}

/* The first rule that matches decides, so rules at the end change only what none matched. */
static void check_rules(const struct config *config, const struct config *longer)
{
	for (unsigned i = 0; i < CALLERS; i++) {
		struct login_facts facts = caller(i);
		const struct login_method *method = config_login_method(config, &facts);
		const struct login_method *other = config_login_method(longer, &facts);

		CHECK(other && other->type == (method ? method->type : AUTH_TYPE_REJECT));
		if (method) {
			CHECK(other->line == method->line);
			check_method(config, method);
		}
	}
}

static void check_user(const char *user, void *config)
{
	const char *secret = config_find_secret(config, user);

	CHECK(secret && strlen(user) <= CONFIG_USER_NAME_LIMIT);
	CHECK(!strpbrk(user, "\r\n") && !strpbrk(secret, "\r\n"));
}

void fuzz(struct reader *input)
{
	struct span files[FILE_COUNT] = {span_of_text(ini)};
	struct buffer more_rules = {0};

	for (size_t i = FILE_USERS; i < FILE_COUNT; i++)
		files[i] = take_until(input, '\x1e');

	const struct config *config = files_load(files);

	if (!config)
		return;
	config_visit_users(config, check_user, (void *)config);
	write_bytes(&more_rules, files[FILE_HBA]);
	buffer_append_text(&more_rules, refuse_the_rest);
	files[FILE_HBA] = buffer_span(&more_rules);

	const struct config *longer = files_load(files);

	CHECK(longer);
	check_rules(config, longer);
	config_unref(longer);
	config_unref(config);
	buffer_free(&more_rules);
}
