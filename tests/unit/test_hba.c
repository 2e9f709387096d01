/* test_hba.c - hba and ident files. Runs in a scratch directory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#undef fail

#include "pgsluice/config/hba.h"
#include "pgsluice/config/ident.h"
#include "pgsluice/config/name_set.h"
#include "pgsluice/config/spelling.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
#define LDAP_LINE "host all all all ldap "

static struct hba_rule *rules;
static struct name_set *maps;
static struct error err;

static const char *save(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
	return path;
}

/* The error, or "". */
static const char *try_rules(const char *text)
{
	hba_free(rules);
	rules = NULL;
	return hba_read(&rules, save("hba", text), NULL, maps, &err) ? "" : err.text;
}

static const char *try_maps(const char *text)
{
	name_set_free(maps);
	maps = NULL;
	return ident_read(&maps, save("ident", text), NULL, &err) ? "" : err.text;
}

/* The line that decides, or 0. `host` is NULL for the Unix socket. */
static unsigned line_for(const char *host, bool has_tls, const char *database, const char *user)
{
	struct login_facts facts = {.address.any.sa_family = AF_UNIX,
	                            .has_tls = has_tls,
	                            .is_physical_replication = !database,
	                            .database = database ? database : "any",
	                            .user = user};

	if (host && inet_pton(AF_INET, host, &facts.address.v4.sin_addr) == 1)
		facts.address.any.sa_family = AF_INET;
	else if (host && inet_pton(AF_INET6, host, &facts.address.v6.sin6_addr) == 1)
		facts.address.any.sa_family = AF_INET6;

	const struct login_method *method = hba_find(rules, &facts);

	return method ? method->line : 0;
}

TEST(the_first_rule_for_a_transport_and_address_decides)
{
	assert_string_equal(try_rules("local all all peer\n"
	                              "hostssl all all 10.128.0.0/9 cert\n"
	                              "hostnossl all all 10.1.2.3 255.0.0.0 md5\n"
	                              "host all all 2001:db8::/32 trust\n"
	                              "host all all 0.0.0.0/0 reject\n"),
	                    "");
	assert_int_equal(line_for(NULL, false, "d", "u"), 1);
	assert_int_equal(line_for("10.128.0.1", true, "d", "u"), 2);
	assert_int_equal(line_for("10.128.0.1", false, "d", "u"), 3);
	assert_int_equal(line_for("10.127.255.255", true, "d", "u"), 5);
	assert_int_equal(line_for("2001:db8::1", true, "d", "u"), 4);
	assert_int_equal(line_for("2001:db9::1", true, "d", "u"), 0);
}

TEST(names_are_listed_quoted_or_kept_in_files)
{
	save("names", "one, two # three\n");
	assert_string_equal(try_rules("local a,b , c \"x, \"\"y\"\"#\" trust\n"
	                              "local \"all\" @names trust\n"
	                              "local sameuser all trust\n"
	                              "local all u trust\n"
	                              "local replication u trust\n"),
	                    "");
	assert_int_equal(line_for(NULL, false, "c", "x, \"y\"#"), 1);
	assert_int_equal(line_for(NULL, false, "all", "two"), 2);
	assert_int_equal(line_for(NULL, false, "all", "three"), 0);
	assert_int_equal(line_for(NULL, false, "d", "two"), 0);
	assert_int_equal(line_for(NULL, false, "d", "d"), 3);
	assert_int_equal(line_for(NULL, false, "replication", "u"), 4);
	assert_int_equal(line_for(NULL, false, NULL, "u"), 5);
}

TEST(a_rule_for_the_console_covers_both_its_names)
{
	assert_string_equal(try_rules("local pgbouncer a reject\n"
	                              "local \"pgsluice\" b reject\n"
	                              "local all pgbouncer reject\n"
	                              "local all all trust\n"),
	                    "");
	assert_int_equal(line_for(NULL, false, "pgbouncer", "a"), 1);
	assert_int_equal(line_for(NULL, false, "pgsluice", "a"), 1);
	assert_int_equal(line_for(NULL, false, "pgbouncer", "b"), 2);
	assert_int_equal(line_for(NULL, false, "d", "a"), 4);
	assert_int_equal(line_for(NULL, false, "d", "pgsluice"), 4);
}

TEST(a_file_is_read_as_people_save_it)
{
	assert_string_equal(
		try_rules("\xef\xbb\xbf# rules\r\n\r\n  HOST\tALL All \\\r\n all MD5# all of them"),
		"");
	assert_int_equal(line_for("::1", false, "d", "u"), 4);
}

TEST(a_backslash_joins_lines_as_in_postgresql)
{
	assert_string_equal(try_rules("local all \"a\\\n b\",c\\\nd reject \\\n\n"
	                              "# local all all \\\n#   reject\n"
	                              "local all all trust\n"),
	                    "");
	assert_int_equal(line_for(NULL, false, "d", "a b"), 4);
	assert_int_equal(line_for(NULL, false, "d", "cd"), 4);
	assert_int_equal(line_for(NULL, false, "d", "c"), 7);
}

TEST(spellings_that_a_directory_confuses_fold_to_one)
{
	static const char *const examples[][2] = {
		{"  Mary \t ANN ", "mary ann"},
		{"\u00c9\u00adE\u0301", "\u00e9\u00e9"},
		{"\uff21\u00a0\u00df\001", "a ss"},
		{"\xff"
	         "A",
	         "\xff"
	         "a"},
		{"", ""},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(examples); i++) {
		char *folded = spelling_fold(examples[i][0]);

		assert_string_equal(folded, examples[i][1]);
		free(folded);
	}
}

TEST(a_line_that_is_not_understood_is_an_error)
{
	static const char *const examples[][2] = {
		{"# none", "has no rules"},
		{"local all all trust\nhots all all all md5",
		 "hba:2: the connection type \"hots\""},
		{"host all all all scram", "did you mean \"scram-sha-256\""},
		{"host all all all", "lacks its method"},
		{"# note \\\nlocal all all trust", "hba:2: the comment before"},
		{"local all a trust # \\\nlocal all all reject", "hba:2: the comment before"},
		{"host all all,", "lacks its user"},
		{"host all all db.example md5", "host names are not supported"},
		{"host all all 10.0.0.1 md5", "expected a mask"},
		{"host all all 10.0.0.0/33 md5", "0 to 32 bits"},
		{"host all all 10.0.0.0/ md5", "0 to 32 bits"},
		{"host all +staff all reject", "role membership"},
		{"host all /^a all reject", "regular expressions"},
		{"host all \"open all md5", "not closed"},
		{"host all @absent all md5", "could not open"},
		{"host all @loop all md5", "nested"},
		{"host all all all peer", "only on local"},
		{"local all all cert", "needs TLS"},
		{"hostssl all all all cert map=absent", "no map \"absent\""},
		{"hostssl all all all md5 clientcert=1", "verify-ca or verify-full"},
		{"host all all all md5 map=m", "not an option of this method"},
		{"host all all all md5 trust", "NAME=VALUE"},
#if WITH_LDAP
		{LDAP_LINE "ldapbasedn=o=x", "needs ldapserver"},
		{LDAP_LINE "ldapserver=h ldapbasedn=dc=a,dc=b", "commas needs double quotes"},
		{LDAP_LINE "ldapserver=h ldapbasedn=o=x ldapprefix=cn=", "without a search"},
		{LDAP_LINE "ldapserver=h ldapbasedn=o=x ldapsearchfilter=a=b", "$username"},
		{LDAP_LINE "ldapurl=ldaps://h/o=x ldaptls=1", "has TLS already"},
		{LDAP_LINE "ldapbindpasswd=a hunter2=b", "NAME=VALUE"},
#endif
	};

	save("loop", "@loop");
	for (size_t i = 0; i < ARRAY_LENGTH(examples); i++) {
		const char *text = try_rules(examples[i][0]);

		assert_string_equal(strstr(text, examples[i][1]) ? examples[i][1] : text,
		                    examples[i][1]);
		assert_null(strstr(text, "hunter2"));
	}
}

TEST(a_map_allows_only_its_own_pairs)
{
	assert_string_equal(try_maps("m alice app\nm root all\nm bob \"all\"\nother eve app\n"),
	                    "");
	assert_true(ident_allows(maps, "m", "alice", "app"));
	assert_true(ident_allows(maps, "m", "root", "anyone"));
	assert_true(ident_allows(maps, NULL, "alice", "alice"));
	assert_false(ident_allows(maps, "m", "alice", "alice"));
	assert_false(ident_allows(maps, "m", "bob", "app"));
	assert_false(ident_allows(maps, "m", "eve", "app"));
	assert_false(ident_allows(maps, "m", "", "app"));
	assert_non_null(strstr(try_maps("m a b\nm alice"), "ident:2: the line lacks its database"));
	assert_non_null(strstr(try_maps("m /^(.*)$ \\1"), "regular expressions"));
}

int main(void)
{
	static const char *const files[] = {"hba", "ident", "names", "loop"};
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_rule_for_a_transport_and_address_decides),
		cmocka_unit_test(names_are_listed_quoted_or_kept_in_files),
		cmocka_unit_test(a_rule_for_the_console_covers_both_its_names),
		cmocka_unit_test(a_file_is_read_as_people_save_it),
		cmocka_unit_test(a_backslash_joins_lines_as_in_postgresql),
		cmocka_unit_test(spellings_that_a_directory_confuses_fold_to_one),
		cmocka_unit_test(a_line_that_is_not_understood_is_an_error),
		cmocka_unit_test(a_map_allows_only_its_own_pairs),
	};
	char directory[] = "/tmp/pgsluice-hba-XXXXXX";

	if (!mkdtemp(directory) || chdir(directory) < 0)
		return 1;

	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
		unlink(files[i]);
	return failures + (rmdir(directory) < 0);
}
