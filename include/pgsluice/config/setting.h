/*
 * setting.h - the tables of settings and keys, and the types of their values.
 * For config/ alone.
 *
 * To add a setting, give struct config a field and the table a row.
 */
#pragma once

#include "pgsluice/config/describe.h"

#define SETTING_EMPTY_QUERY "<empty>"

struct setting;

struct setting_type {
	const char *name; /* for the manual */
	bool verbatim;    /* a comment cannot follow the value */
	bool is_list;

	/* Replaces the field's value. The error never repeats the text, which may be secret. */
	bool (*parse)(const struct setting *setting, const char *text, void *field,
	              struct error *err);
	/* Gives a text that parses to the same value. */
	const char *(*format)(const struct setting *setting, const void *field,
	                      char scratch[SETTING_TEXT_SIZE]);
	void (*release)(void *field); /* NULL if the field owns nothing */

	/* Durations. */
	int64_t unit; /* of a bare number */
	bool whole_units;

	/* Choices. The list ends with NULL. */
	const char *const *choices; /* indexed by the field's enum */
};

enum setting_support {
	SETTING_WORKS,
	SETTING_READ_ONLY, /* has a field and is shown, but the file cannot set it */
	SETTING_NO_EFFECT, /* accepted with a warning */
};

struct setting {
	const char *name;
	const char *alias;
	enum setting_support support;
	bool needs_restart;
	const struct setting_type *type;
	size_t offset;
	const char *default_text; /* NULL leaves the field as it is */
	int64_t minimum;
	int64_t maximum; /* 0 is the type's own */
	const char *help;
};

struct setting_table {
	const struct setting *rows;
	const struct setting *end;
};

extern const struct setting_table global_settings; /* fields of struct config */
extern const struct setting_table database_keys;   /* of struct database_config */
extern const struct setting_table user_keys;       /* of struct user_config */
extern const struct setting_table peer_keys;       /* of struct peer_config */
extern const struct setting_table workload_keys;   /* of struct workload_config */

extern const struct setting_type setting_type_integer, setting_type_file_mode, setting_type_workers,
	setting_type_verbosity, setting_type_boolean, setting_type_duration,
	setting_type_whole_seconds, setting_type_milliseconds, setting_type_text, setting_type_host,
	setting_type_names, setting_type_names_any_case, setting_type_pool_mode,
	setting_type_pinning, setting_type_auth_type, setting_type_sslmode, setting_type_dheparams,
	setting_type_channel_binding;

extern const struct setting_type setting_type_hosts, setting_type_load_balance,
	setting_type_priority, setting_type_count_or_auto;

extern const struct setting_type setting_type_ports, setting_type_target;

bool setting_check_host(const char *text, struct error *err);
bool setting_parse_hosts(const struct setting *setting, const char *text, void *field,
                         struct error *err);

/* By name or alias, in any letter case. NULL if there is none. */
const struct setting *setting_find(const struct setting_table *table, const char *name);

/* Adds the nearest name in the table to err. Returns false. */
bool setting_suggest(const struct setting_table *table, const char *typed, struct error *err);

bool setting_has_field(const struct setting *setting);

/* `object` is the struct that the setting's table describes. */
bool setting_parse(const struct setting *setting, void *object, const char *text,
                   struct error *err);
const char *setting_format(const struct setting *setting, const void *object,
                           char scratch[SETTING_TEXT_SIZE]);
bool settings_set_defaults(const struct setting_table *table, void *object, struct error *err);
void settings_release(const struct setting_table *table, void *object);

/* Wipes and frees. Accepts NULL. */
void config_free_text(char *text);
