/*
 * The short texts that come by HTTP, or from other instances, servers and certificates. The first
 * byte picks the parser. Nothing is bound, and nothing is connected to.
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <jansson.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <strings.h>

#include "../../src/net/tls_internal.h"
#include "catalog.h"
#include "pgsluice/admin/basic_auth.h"
#include "pgsluice/admin/console.h"
#include "pgsluice/admin/http_host.h"
#include "pgsluice/admin/routes.h"
#include "pgsluice/admin/utf8.h"
#include "pgsluice/auth/outside.h"
#include "pgsluice/catalog/verdict.h"
#include "pgsluice/monitor/poller.h"
#include "pgsluice/net/worker.h"
#include "pgsluice/proxy/role.h"
#include "pgsluice/sql/tags.h"
#include "rig.h"

static const char ini[] = "[databases]\n"
			  "* = host=127.0.0.1 sslmode=disable password=" PASSWORD " user=owner\n"
			  "[pgsluice]\n"
			  "workers = 1\n"
			  "pool_mode = transaction\n"
			  "auth_type = trust\n"
			  "auth_file = users\n"
			  "stats_users = reader, blank\n"
			  "http_hosts = pooler.example.org\n";

static const char users[] = "\"reader\" \"pen:cil\"\n\"blank\" \"\"\n\"other\" \"pen:cil\"\n";

static struct span files[FILE_COUNT];
static const struct config *config;

static struct address loopback(void)
{
	return (struct address){
		.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}},
		.length = sizeof(struct sockaddr_in),
	};
}

static bool is_utf8(struct span text)
{
	json_t *string = json_stringn(text.length ? (const char *)text.bytes : "", text.length);
	bool is_valid = string != NULL;

	json_decref(string);
	return is_valid;
}

/* HTTP */

/* Case does not matter, and nothing that comes before a stranger's domain makes it ours. */
static void fuzz_host(struct reader *input)
{
	char *host = copy_as_text(read_rest(input));
	bool is_ours = http_host_is_ours(config, host);
	struct buffer longer = {0};

	buffer_printf(&longer, "%s.example.com", host);
	CHECK(*host == '[' || !http_host_is_ours(config, buffer_text(&longer)));
	for (char *byte = host; *byte; byte++)
		*byte = (char)toupper((uint8_t)*byte);
	CHECK(http_host_is_ours(config, host) == is_ours);
	buffer_free(&longer);
	free(host);
}

struct attempt {
	struct basic_auth check;
	char *header;
	unsigned grants, refusals;
};

static void on_checked(struct basic_auth *check, bool is_granted)
{
	struct attempt *attempt = CONTAINER_OF(check, struct attempt, check);

	attempt->grants += is_granted;
	attempt->refusals += !is_granted;
}

static void begin_attempt(void *argument)
{
	struct attempt *attempt = argument;
	struct address peer = loopback();

	basic_auth_begin(&attempt->check, config, attempt->header, &peer);
}

static void do_nothing(void *unused)
{
	(void)unused;
}

static bool is_admitted(struct span header)
{
	struct attempt attempt = {.check.done = on_checked, .header = copy_as_text(header)};
	struct error err;
	struct worker *loop = worker_create(0, &err);

	worker_call(loop, begin_attempt, &attempt);
	worker_call(loop, do_nothing, NULL);
	CHECK(attempt.grants + attempt.refusals == 1);
	free(attempt.header);
	return attempt.grants;
}

/* The right credentials have one spelling, but for the scheme's case and the blanks after it. */
static void fuzz_authorization(struct reader *input)
{
	struct span bytes = read_rest(input);
	char *header = copy_as_text(bytes);
	bool is_right = strncasecmp(header, "basic ", 6) == 0 &&
	                strcmp(header + 6 + strspn(header + 6, " "), "cmVhZGVyOnBlbjpjaWw=") == 0;

	CHECK(is_admitted(bytes) == is_right);
	free(header);
}

static void fuzz_credentials(struct reader *input)
{
	struct span credentials = read_rest(input);
	struct buffer header = {0};

	buffer_append_text(&header, "Basic ");

	uint8_t *space = buffer_reserve(&header, 2 * credentials.length + 4);

	buffer_commit(&header, EVP_EncodeBlock(space, credentials.bytes, (int)credentials.length));
	CHECK(is_admitted(buffer_span(&header)) ==
	      span_equals(credentials, LITERAL("reader:pen:cil")));
	buffer_free(&header);
}

/* Whatever a label holds, it ends on its own line, and a number follows. */
static void check_sample(struct span line)
{
	struct reader reader = reader_of(line);
	struct buffer bare = {0};

	for (bool is_quoted = false; reader.left > 0;) {
		uint8_t byte = read_u8(&reader);

		if (byte == '"')
			is_quoted = !is_quoted;
		else if (!is_quoted)
			write_u8(&bare, byte);
		else if (byte == '\\')
			CHECK(memchr("n\"\\", read_u8(&reader), 3));
	}

	const char *blank = strchr(buffer_text(&bare), ' ');
	char *end;

	CHECK(blank && is_printable(span_of_text(buffer_text(&bare))));
	CHECK(strtod(blank, &end) >= 0 && end > blank && !*end);
	buffer_free(&bare);
}

static void check_page(const struct page *page)
{
	struct span body = buffer_span(&page->body);

	CHECK(page->content_type && is_utf8(body));
	if (strstr(page->content_type, "json")) {
		json_t *tree = json_loadb((const char *)body.bytes, body.length, 0, NULL);

		CHECK(tree);
		json_decref(tree);
	} else if (strstr(page->content_type, "version=")) {
		for (struct reader lines = reader_of(body); lines.left > 0;) {
			struct span line = take_until(&lines, '\n');

			if (line.length > 0 && line.bytes[0] != '#')
				check_sample(line);
		}
	}
}

static char *wanted_path;
static bool has_said_password;

static void fetch_page(void *unused)
{
	const struct route *route = route_find(wanted_path);
	struct page page = {.console = console_state(),
	                    .rest = wanted_path + strlen(route->path),
	                    .now = clock_now(),
	                    .content_type = route->content_type};
	enum page_status status = route->serve(&page);

	(void)unused;
	CHECK(!route->is_public || !*page.rest);
	CHECK(status == PAGE_OK || (status == PAGE_NOT_FOUND && *page.error.text));
	CHECK(has_said_password || !holds_bytes(buffer_span(&page.body), LITERAL(PASSWORD)));
	if (status == PAGE_OK)
		check_page(&page);
	buffer_free(&page.body);
}

/* A path; then a client's database, application and query, which the page may show. */
static void fuzz_page(struct reader *input)
{
	char *texts[4];

	has_said_password = holds_bytes((struct span){input->next, input->left}, LITERAL(PASSWORD));
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		texts[i] = copy_as_text(take_until(input, '\0'));
	wanted_path = texts[0];
	if (route_find(wanted_path)) {
		rig_start(config, files);
		rig_log_in(&rig.clients[0], texts[1], "reader", texts[2]);
		write_query(&rig.clients[0].unsent, texts[3]);
		rig_settle();
		rig_pass_time(SECOND);
		rig_call(fetch_page);
		rig_stop();
	}
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		free(texts[i]);
}

/* What clients write */

static void fuzz_utf8(struct reader *input)
{
	char *text = copy_as_text(read_rest(input));
	struct buffer valid = {0};

	utf8_append(&valid, text);
	CHECK(buffer_length(&valid) == strlen(text) && is_utf8(buffer_span(&valid)));
	CHECK(span_equals(buffer_span(&valid), span_of_text(text)) == is_utf8(span_of_text(text)));
	buffer_free(&valid);
	free(text);
}

static void fuzz_tags(struct reader *input)
{
	struct span sql = copy_exactly(read_rest(input));
	struct buffer tags = {0};

	tags_write(&tags, sql);
	CHECK(is_printable(buffer_span(&tags)));
	CHECK((tags_hash(sql) != 0) == (buffer_length(&tags) > 0));
	buffer_free(&tags);
	free((void *)sql.bytes);
}

/* Other instances */

static void check_door(const struct instance_door *door)
{
	struct in6_addr address;

	CHECK(door->port > 0 && door->port <= UINT16_MAX);
	CHECK(inet_pton(strchr(door->host, ':') ? AF_INET6 : AF_INET, door->host, &address) == 1);
}

/* A badge that is accepted can be written again, and a door is only ever a number. */
static void fuzz_badges(struct reader *input)
{
	static const struct badge self = {.name = 1, .door.peer_id = 1};
	static struct census census;
	char *lines = copy_as_text((struct span){input->next, input->left});
	unsigned badges = 0;

	while (input->left > 0) {
		char *line = copy_as_text(take_until(input, '\n'));
		char text[BADGE_SIZE];
		struct badge badge;
		struct badge again;

		if (badge_read(line, &badge)) {
			badge_write(&badge, text);
			CHECK(badge_read(text, &again) && again.name == badge.name);
			CHECK(again.door.port == badge.door.port &&
			      strcmp(again.door.host, badge.door.host) == 0);
			badges++;
		}
		free(line);
	}
	census_take(&census, &self, lines);
	CHECK(census.count >= 1 && census.count <= badges + 1);
	for (unsigned i = 0; i < census.door_count; i++)
		check_door(&census.doors[i]);
	free(lines);
}

static unsigned effects_by(const struct hazards *list)
{
	struct verdict verdict;

	judge(list, LITERAL("SELECT leak(), now(), f() FROM leaky_view, t; DELETE FROM child"),
	      (struct sql_dialect){SQL_ENCODING_UTF8, true}, &verdict);

	unsigned effects = verdict.effects;

	verdict_free(&verdict);
	return effects;
}

/* Changes to a hazard list that is handed over. One that is accepted can be handed on. */
static void fuzz_hazard_list(struct reader *input)
{
	static struct hazards *usual;
	struct buffer bytes = {0};

	if (!usual)
		usual = catalog_build(span_of_text(usual_catalog));
	hazards_write(usual, &bytes);
	while (input->left > sizeof(uint16_t)) {
		size_t at = read_u16(input) % buffer_length(&bytes);
		struct span change = span_first(take_some(input), buffer_length(&bytes) - at);

		for (size_t i = 0; i < change.length; i++)
			buffer_bytes(&bytes)[at + i] = change.bytes[i];
	}

	struct hazards *list = hazards_read(buffer_span(&bytes));

	buffer_free(&bytes);
	if (!list)
		return;
	hazards_write(list, &bytes);

	struct hazards *copy = hazards_read(buffer_span(&bytes));

	CHECK(copy && effects_by(copy) == effects_by(list));
	hazards_unref(copy);
	hazards_unref(list);
	buffer_free(&bytes);
}

/* Servers */

/* Rows have "," between them and columns "|". An empty column is NULL. */
static PGresult *make_result(struct span text)
{
	PGresult *result = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
	PGresAttDesc columns[ACTIVITY_COLUMNS] = {0};
	struct reader rows = reader_of(text);
	int width = 1;

	for (size_t i = 0; i < text.length && text.bytes[i] != ','; i++)
		width += text.bytes[i] == '|' && width < ACTIVITY_COLUMNS;
	CHECK(PQsetResultAttrs(result, width, columns));
	for (int row = 0; rows.left > 0; row++) {
		struct reader cells = reader_of(take_until(&rows, ','));

		for (int column = 0; column < width; column++) {
			struct span cell = take_until(&cells, '|');

			CHECK(PQsetvalue(result, row, column, (char *)cell.bytes,
			                 cell.length ? (int)cell.length : -1));
		}
	}
	return result;
}

static void check_findings(const struct poller *poller)
{
	const struct findings *findings = &poller->findings;
	struct instance_door door;
	int64_t lag;

	CHECK(findings->status.lag >= LAG_UNKNOWN);
	CHECK(!role_find_lag(poller->address, worker_now(), SECOND, &lag) || lag >= 0);
	CHECK(findings->report.max_connections >= 0 && findings->report.reserved >= 0);
	CHECK(poller->state != POLLER_TWIN || poller_is_connected(poller->leader));
	if (monitor_find_instance(2, &door))
		check_door(&door);
	for (int row = 0; row < PQntuples(findings->backends); row++) {
		const struct activity *head =
			activity_head_of_chain(poller->address, &findings->activities[row]);

		CHECK(!head || head->blocker_count == 0);
	}
}

/* The last number is that of a server's own answer about its role. */
static void answer(struct poller *poller, unsigned question, struct span text)
{
	PGresult *result = make_result(text);
	struct buffer row = {0};
	struct role_facts facts;
	struct error err;

	write_columns(&row, text);
	if (question == QUESTIONS)
		role_read_answer(buffer_span(&row), poller->address, worker_now(), &facts);
	else if (!question_answered(poller, question, result, unexplained(&err)))
		check_explained(&err);
	buffer_free(&row);
	PQclear(result);
}

static struct reader *answers;

/* All within one turn, so that no poller's alarm rings to make it log in. */
static void hear_answers(void *unused)
{
	struct poller *hosts[2];

	(void)unused;
	for (size_t i = 0; i < ARRAY_LENGTH(hosts); i++) {
		struct address address = loopback();

		address.v4.sin_port = htons(1 + i);
		poller_want(&address, config, config_find_database(config, "shop"), 0);
		hosts[i] = i == 0 ? pollers : pollers->hh.next;
	}
	while (answers->left > 0) {
		uint8_t choice = read_u8(answers);
		struct poller *poller = hosts[choice >> 3 & 1];

		if (!poller_is_connected(poller)) {
			poller->leader = NULL;
			poller->state = POLLER_IDLE;
			poller->findings.status.lag = LAG_UNKNOWN;
		}
		worker_turn_time = worker_now() + SECOND * (choice >> 6);
		poller->findings.asked_at = worker_now();
		answer(poller, choice % (QUESTIONS + 1), take_until(answers, ';'));
		check_findings(poller);
	}
	while (pollers)
		poller_free(pollers);
}

/* The monitor's answers from two hosts, each after a byte that says which, and when. */
static void fuzz_answers(struct reader *input)
{
	answers = input;
	rig_start(config, files);
	rig_call(hear_answers);
	rig_stop();
}

/* Certificates */

static X509 *certificate;

REPLACE(X509 *, SSL_get0_peer_certificate, const SSL *ssl)
{
	(void)ssl;
	return certificate;
}

/* Another process is told the same names, or the same refusal. */
static void check_handed_over(const struct tls_session *session, const struct tls_names *names)
{
	struct buffer facts = {0};
	struct tls_names told;
	struct error err;

	tls_write_facts(session, &facts);

	struct tls_session *heir = tls_of_facts(buffer_span(&facts));

	CHECK(tls_peer_names(heir, &told, &err) == (names != NULL));
	CHECK(!names || (strcmp(told.common_name, names->common_name) == 0 &&
	                 strcmp(told.subject, names->subject) == 0));
	tls_session_free(heir);
	buffer_free(&facts);
}

/* A common name in any of the types of string. It is never cut short, by a NUL or its length. */
static void fuzz_certificate(struct reader *input)
{
	static const int types[] = {V_ASN1_UTF8STRING, V_ASN1_BMPSTRING, V_ASN1_T61STRING,
	                            V_ASN1_UNIVERSALSTRING};
	static SSL_CTX *context;
	int type = types[read_u8(input) % ARRAY_LENGTH(types)];
	struct span name = copy_exactly(read_rest(input));
	struct tls_names names;
	struct error err;

	if (!context)
		context = SSL_CTX_new(TLS_client_method());

	struct tls_session session = {.ssl = SSL_new(context)};
	SSL_SESSION *agreed = SSL_SESSION_new();

	CHECK(SSL_SESSION_set_cipher(agreed, sk_SSL_CIPHER_value(SSL_CTX_get_ciphers(context), 0)));
	CHECK(SSL_set_session(session.ssl, agreed));
	certificate = X509_new();

	/* OpenSSL takes no string that is malformed for its type. */
	bool is_named =
		X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName, type,
	                                   name.bytes, (int)name.length, -1, 0);
	bool has_names = tls_peer_names(&session, &names, unexplained(&err));

	if (has_names && is_named) {
		struct span common_name = span_of_text(names.common_name);

		CHECK(type != V_ASN1_UTF8STRING || span_equals(common_name, name));
		CHECK(common_name.length >= name.length / 4);
		CHECK(is_printable(span_of_text(names.subject)));
	} else if (!has_names) {
		check_explained(&err);
	}
	check_handed_over(&session, has_names ? &names : NULL);
	X509_free(certificate);
	SSL_SESSION_free(agreed);
	SSL_free(session.ssl);
	free((void *)name.bytes);
}

/* The same names as any bytes from the old process. */
static void fuzz_tls_facts(struct reader *input)
{
	struct tls_session *session = tls_of_facts(read_rest(input));
	uint8_t space[TLS_LONGEST_BINDING];
	struct tls_names names;
	struct error err;

	CHECK(tls_binding(session, space).length <= sizeof(space));
	check_handed_over(session, tls_peer_names(session, &names, &err) ? &names : NULL);
	tls_session_free(session);
}

/* LDAP */

#if WITH_LDAP

#include <ldap.h>

#define SEARCHER "cn=searcher,dc=a"

static char *ldap_user;

REPLACE(int, ldap_connect, LDAP *connection)
{
	(void)connection;
	return LDAP_SUCCESS;
}

/* A user's name adds no part to the DN. */
REPLACE(int, ldap_sasl_bind_s, LDAP *connection, const char *dn, const char *mechanism,
        struct berval *password, LDAPControl **sent, LDAPControl **kept, struct berval **reply)
{
	LDAPDN parts = NULL;

	(void)connection, (void)mechanism, (void)password, (void)sent, (void)kept, (void)reply;
	if (ldap_str2dn(dn, &parts, LDAP_DN_FORMAT_LDAPV3) == LDAP_SUCCESS)
		CHECK(parts[0] && !parts[0][1] && parts[1] && !parts[1][1] && !parts[2]);
	ldap_dnfree(parts);
	return LDAP_SUCCESS;
}

/* The filter is one comparison, with just that name (RFC 4515). */
REPLACE(int, ldap_search_ext_s, LDAP *connection, const char *base, int scope, const char *filter,
        char **attributes, int names_only, LDAPControl **sent, LDAPControl **kept,
        struct timeval *patience, int most, LDAPMessage **result)
{
	const char *at = filter + strlen("(uid=");

	(void)connection, (void)base, (void)scope, (void)attributes, (void)names_only, (void)sent;
	(void)kept, (void)patience, (void)most, (void)result;
	CHECK(strncmp(filter, "(uid=", strlen("(uid=")) == 0);
	for (const char *byte = ldap_user; *byte; byte++) {
		bool is_escaped = *at == '\\' && isxdigit(at[1]) && isxdigit(at[2]);

		if (is_escaped)
			CHECK(strtol((char[]){at[1], at[2], '\0'}, NULL, 16) == (uint8_t)*byte);
		else
			CHECK(*at == *byte && !strchr("()*\\", *at));
		at += is_escaped ? 3 : 1;
	}
	CHECK(strcmp(at, ")") == 0);
	return LDAP_NO_SUCH_OBJECT;
}

static void fuzz_ldap_user(struct reader *input)
{
	static const struct ldap_settings ways[] = {
		{.uris = "ldap://127.0.0.1:1", .prefix = "cn=", .suffix = ",dc=a"},
		{.uris = "ldap://127.0.0.1:1", .base_dn = "dc=a", .bind_dn = SEARCHER},
		{.uris = "ldap://127.0.0.1:1",
	         .base_dn = "dc=a",
	         .bind_dn = SEARCHER,
	         .filter = "(uid=$username)"},
	};
	struct error err;

	ldap_user = copy_as_text(read_rest(input));
	for (size_t i = 0; i < ARRAY_LENGTH(ways); i++) {
		struct outside_question question = {.user = ldap_user, .password = PASSWORD};

		if (!outside_ask_ldap(&ways[i], &question, unexplained(&err)))
			check_explained(&err);
	}
	free(ldap_user);
}

#endif

void fuzz(struct reader *input)
{
	/* seeds.py has the same order. */
	static void (*const parsers[])(struct reader * input) = {
		fuzz_host,
		fuzz_authorization,
		fuzz_credentials,
		fuzz_page,
		fuzz_utf8,
		fuzz_tags,
		fuzz_badges,
		fuzz_hazard_list,
		fuzz_answers,
		fuzz_certificate,
		fuzz_tls_facts,
#if WITH_LDAP
		fuzz_ldap_user,
#endif
	};

	if (!config) {
		files[FILE_INI] = span_of_text(ini);
		files[FILE_USERS] = span_of_text(users);
		config = files_load(files);
		CHECK(config);
	}
	parsers[read_u8(input) % ARRAY_LENGTH(parsers)](input);
}
