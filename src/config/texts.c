/* texts.c - the types of setting whose values are texts, names or choices. Threads: any. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "pgsluice/config/database.h"
#include "pgsluice/config/lines.h"
#include "pgsluice/config/setting.h"
#include "pgsluice/config/suggest.h"
#include "pgsluice/config/workload.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

void config_free_text(char *text)
{
	if (text)
		explicit_bzero(text, strlen(text));
	free(text);
}

static void release_text(void *field)
{
	config_free_text(*(char **)field);
}

static bool parse_text(const struct setting *setting, const char *text, void *field,
                       struct error *err)
{
	if (setting->maximum && strlen(text) > (size_t)setting->maximum)
		return fail(err, "expected at most %d bytes", (int)setting->maximum);

	char *copy = strdup(text);

	if (!copy)
		return fail_out_of_memory(err);
	release_text(field);
	*(char **)field = copy;
	return true;
}

static const char *format_text(const struct setting *setting, const void *field,
                               char scratch[SETTING_TEXT_SIZE])
{
	const char *text = *(char *const *)field;

	(void)setting;
	*scratch = '\0';
	return text ? text : scratch;
}

bool setting_check_host(const char *text, struct error *err)
{
	const char *colon = strchr(text, ':');
	bool is_socket = text[0] == '/' || text[0] == '@';

	if (strchr(text, ','))
		return fail(err, "expected one host");
	if (!is_socket && strpbrk(text, CONFIG_BLANKS "=;#@/[]\"'"))
		return fail(err, "expected a host name, an IP address or a socket's /directory");
	if (!is_socket && colon && !strchr(colon + 1, ':'))
		return fail(err, "the port goes in a key of its own, as in \"host=db port=5432\"");
	return true;
}

static bool parse_host(const struct setting *setting, const char *text, void *field,
                       struct error *err)
{
	return setting_check_host(text, err) && parse_text(setting, text, field, err);
}

static bool parse_names(const struct setting *setting, const char *text, void *field,
                        struct error *err)
{
	(void)setting;
	if (*text == '\'' || *text == '"' || strstr(text, CONFIG_NO_BREAK_SPACE))
		return fail(err, "expected names without quotes, separated by commas");
	return name_list_set(field, text) || fail_out_of_memory(err);
}

static bool parse_names_any_case(const struct setting *setting, const char *text, void *field,
                                 struct error *err)
{
	bool parsed = parse_names(setting, text, field, err);

	((struct name_list *)field)->any_case = true;
	return parsed;
}

static const char *format_names(const struct setting *setting, const void *field,
                                char scratch[SETTING_TEXT_SIZE])
{
	return format_text(setting, &((const struct name_list *)field)->text, scratch);
}

static void release_names(void *field)
{
	name_list_free(field);
}

static int index_of(const char *const *words, const char *text)
{
	for (int i = 0; words && words[i]; i++) {
		if (strcasecmp(words[i], text) == 0)
			return i;
	}
	return -1;
}

static bool parse_choice(const struct setting *setting, const char *text, void *field,
                         struct error *err)
{
	const char *const *choices = setting->type->choices;
	struct suggestion suggestion = {.typed = text};
	int index = index_of(choices, text);

	if (index >= 0) {
		*(int *)field = index;
		return true;
	}

	fail(err, "expected");
	for (size_t i = 0; choices[i]; i++) {
		const char *separator = choices[i + 1] ? ", " : " or ";

		fail(err, "%s%s%s", err->text, i == 0 ? " " : separator, choices[i]);
		suggestion_offer(&suggestion, choices[i]);
	}
	return suggestion_append(&suggestion, err);
}

static const char *format_choice(const struct setting *setting, const void *field,
                                 char scratch[SETTING_TEXT_SIZE])
{
	return format_text(setting, &setting->type->choices[*(const int *)field], scratch);
}

#define TEXT_TYPE(...)                                                                             \
	{                                                                                          \
		.verbatim = true, .format = format_text, .release = release_text, __VA_ARGS__      \
	}
#define NAMES_TYPE(...)                                                                            \
	{                                                                                          \
		.name = "list", .is_list = true, .format = format_names, .release = release_names, \
		__VA_ARGS__                                                                        \
	}
#define CHOICE_TYPE(...)                                                                           \
	{                                                                                          \
		.parse = parse_choice, .format = format_choice, __VA_ARGS__                        \
	}

const struct setting_type setting_type_text = TEXT_TYPE(.name = "text", .parse = parse_text);
const struct setting_type setting_type_host = TEXT_TYPE(.name = "host", .parse = parse_host);
const struct setting_type setting_type_hosts =
	TEXT_TYPE(.name = "hosts", .parse = setting_parse_hosts);
const struct setting_type setting_type_names = NAMES_TYPE(.parse = parse_names);
const struct setting_type setting_type_names_any_case = NAMES_TYPE(.parse = parse_names_any_case);

const struct setting_type setting_type_pool_mode =
	CHOICE_TYPE(.choices = WORDS([POOL_MODE_SESSION] = "session",
                                     [POOL_MODE_TRANSACTION] = "transaction",
                                     [POOL_MODE_STATEMENT] = "statement"));

const struct setting_type setting_type_priority =
	CHOICE_TYPE(.choices = WORDS([PRIORITY_NORMAL] = "normal", [PRIORITY_LOW] = "low",
                                     [PRIORITY_HIGH] = "high"));

const struct setting_type setting_type_pinning =
	CHOICE_TYPE(.choices = WORDS([PINNING_ALLOW] = "allow", [PINNING_REFUSE] = "refuse"));

const struct setting_type setting_type_auth_type =
	CHOICE_TYPE(.choices = WORDS([AUTH_TYPE_ANY] = "any", [AUTH_TYPE_TRUST] = "trust",
                                     [AUTH_TYPE_PLAIN] = "plain", [AUTH_TYPE_MD5] = "md5",
                                     [AUTH_TYPE_SCRAM] = "scram-sha-256", [AUTH_TYPE_CERT] = "cert",
                                     [AUTH_TYPE_HBA] = "hba", [AUTH_TYPE_PAM] = "pam",
                                     [AUTH_TYPE_LDAP] = "ldap"));

const struct setting_type setting_type_sslmode =
	CHOICE_TYPE(.choices = WORDS([SSLMODE_DISABLE] = "disable", [SSLMODE_ALLOW] = "allow",
                                     [SSLMODE_PREFER] = "prefer", [SSLMODE_REQUIRE] = "require",
                                     [SSLMODE_VERIFY_CA] = "verify-ca",
                                     [SSLMODE_VERIFY_FULL] = "verify-full"));

const struct setting_type setting_type_dheparams =
	CHOICE_TYPE(.choices = WORDS([DHEPARAMS_NONE] = "none", [DHEPARAMS_AUTO] = "auto",
                                     [DHEPARAMS_LEGACY] = "legacy"));

const struct setting_type setting_type_channel_binding =
	CHOICE_TYPE(.choices = WORDS([CHANNEL_BINDING_DISABLE] = "disable",
                                     [CHANNEL_BINDING_PREFER] = "prefer",
                                     [CHANNEL_BINDING_REQUIRE] = "require"));

const struct setting_type setting_type_load_balance =
	CHOICE_TYPE(.choices = WORDS([LOAD_BALANCE_ROUND_ROBIN] = "round-robin",
                                     [LOAD_BALANCE_DISABLE] = "disable",
                                     [LOAD_BALANCE_LEAST_BUSY] = "least-busy"));

const struct setting_type setting_type_target =
	CHOICE_TYPE(.choices = WORDS([TARGET_ANY] = "any", [TARGET_READ_WRITE] = "read-write",
                                     [TARGET_READ_ONLY] = "read-only", [TARGET_PRIMARY] = "primary",
                                     [TARGET_STANDBY] = "standby",
                                     [TARGET_PREFER_STANDBY] = "prefer-standby"));

const char *pool_mode_name(enum pool_mode mode)
{
	return setting_type_pool_mode.choices[mode];
}
