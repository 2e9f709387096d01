/*
 * startup.c - reads a client's first packets.
 *
 * The settings that come out are those that PostgreSQL would apply for the same
 * packet, in the same order; their values are for a server to judge. Nothing
 * that was asked for is dropped silently.
 *
 * Threads: one at a time for each client.
 */
#include "pgsluice/wire/startup.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "pgsluice/wire/reader.h"
#include "pgsluice/wire/writer.h"

#define VERSION_WORD(major, minor) ((uint32_t)(major) << 16 | (minor))
#define CANCEL_CODE VERSION_WORD(1234, 5678)
#define SSL_CODE VERSION_WORD(1234, 5679)
#define GSS_CODE VERSION_WORD(1234, 5680)
#define OUR_MAJOR 3
#define OUR_MINOR 2

#define TLS_HANDSHAKE_BYTE 0x16
#define SHORTEST_PACKET 8
#define EXTENSION_PREFIX "_pq_."
#define WHITE_SPACE " \t\n\v\f\r"

#define SQLSTATE_INVALID_VALUE "22023"
#define SQLSTATE_SYNTAX_ERROR "42601"
#define SQLSTATE_UNDEFINED_OBJECT "42704"

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void add_setting(struct buffer *settings, const char *name, const char *value)
{
	for (; *name; name++)
		write_u8(settings, *name >= 'A' && *name <= 'Z' ? *name - 'A' + 'a' : *name);
	write_u8(settings, '\0');
	write_string(settings, value);
}

/* The switches of `postgres` that mean a setting which a session may have. */
static const struct letter_switch {
	char letter;
	const char *argument; /* what it must start with; NULL if the switch takes none */
	const char *name;     /* NULL for -d, which means several */
	const char *value;    /* NULL for the argument */
} letter_switches[] = {
	{'d', "", NULL, NULL},
	{'e', NULL, "datestyle", "euro"},
	{'f', "b", "enable_bitmapscan", "false"},
	{'f', "h", "enable_hashjoin", "false"},
	{'f', "i", "enable_indexscan", "false"},
	{'f', "m", "enable_mergejoin", "false"},
	{'f', "n", "enable_nestloop", "false"},
	{'f', "o", "enable_indexonlyscan", "false"},
	{'f', "s", "enable_seqscan", "false"},
	{'f', "t", "enable_tidscan", "false"},
	{'O', NULL, "allow_system_table_mods", "true"},
	{'P', NULL, "ignore_system_indexes", "true"},
	{'S', "", "work_mem", NULL},
	{'s', NULL, "log_statement_stats", "true"},
	{'t', "e", "log_executor_stats", "true"},
	{'t', "pa", "log_parser_stats", "true"},
	{'t', "pl", "log_planner_stats", "true"},
	{'W', "", "post_auth_delay", NULL},
};

/* With a NULL argument, the first row for the letter. */
static const struct letter_switch *find_switch(char letter, const char *argument)
{
	for (size_t i = 0; i < ARRAY_LENGTH(letter_switches); i++) {
		const struct letter_switch *row = &letter_switches[i];

		if (row->letter == letter && (!argument || starts_with(argument, row->argument)))
			return row;
	}
	return NULL;
}

static void add_debug_settings(struct buffer *settings, long level)
{
	static const struct {
		long from_level;
		const char *name;
		const char *value;
	} extras[] = {
		{2, "log_statement", "all"},
		{3, "debug_print_parse", "true"},
		{4, "debug_print_plan", "true"},
		{5, "debug_print_rewritten", "true"},
	};
	char severity[32] = "notice";

	if (level > 0)
		snprintf(severity, sizeof(severity), "debug%ld", level);
	add_setting(settings, "log_min_messages", severity);
	for (size_t i = 0; i < ARRAY_LENGTH(extras) && level >= extras[i].from_level; i++)
		add_setting(settings, extras[i].name, extras[i].value);
}

static bool add_assignment(struct buffer *settings, char *assignment, struct error *err)
{
	char *equals = strchr(assignment, '=');

	if (!equals || equals == assignment)
		return fail_as(err, SQLSTATE_SYNTAX_ERROR,
		               "startup options: expected name=value, not \"%s\"", assignment);
	*equals = '\0';
	for (char *dash = assignment; (dash = strchr(dash, '-'));)
		*dash = '_';
	add_setting(settings, assignment, equals + 1);
	return true;
}

static bool takes_assignment(char letter)
{
	return letter == 'c' || letter == '-';
}

static bool add_switch(struct buffer *settings, char letter, char *argument, struct error *err)
{
	if (argument && takes_assignment(letter))
		return add_assignment(settings, argument, err);

	const struct letter_switch *row = find_switch(letter, argument);

	if (!row)
		return fail_as(err, SQLSTATE_NOT_SUPPORTED,
		               "unsupported startup parameter in options: -%c%s; use -c name=value",
		               letter, argument ? argument : "");
	if (row->name)
		add_setting(settings, row->name, row->value ? row->value : argument);
	else if (argument)
		add_debug_settings(settings, strtol(argument, NULL, 10));
	return true;
}

/* Cuts the next word out of *rest, in place. A backslash escapes; quotes mean nothing. */
static char *next_word(char **rest)
{
	char *word = *rest + strspn(*rest, WHITE_SPACE);
	char *from = word;
	char *to = word;

	if (!*word)
		return NULL;
	while (*from && !strchr(WHITE_SPACE, *from)) {
		if (*from == '\\' && !*++from)
			break;
		*to++ = *from++;
	}
	*rest = *from ? from + 1 : from;
	*to = '\0';
	return word;
}

/* As for getopt(), letters may share a dash, and an argument may be the next word. */
static bool add_switches(struct buffer *settings, char *letters, char **rest, struct error *err)
{
	while (*letters) {
		char letter = *letters++;
		const struct letter_switch *row = find_switch(letter, NULL);

		if (takes_assignment(letter) || (row && row->argument)) {
			char *argument = *letters ? letters : next_word(rest);

			if (!argument)
				return fail_as(err, SQLSTATE_SYNTAX_ERROR,
				               "startup options: -%c requires a value", letter);
			return add_switch(settings, letter, argument, err);
		}
		if (!add_switch(settings, letter, NULL, err))
			return false;
	}
	return true;
}

static bool add_option_words(struct buffer *settings, char *rest, struct error *err)
{
	bool ended = false;

	for (char *word; (word = next_word(&rest));) {
		if (ended || word[0] != '-' || !word[1])
			return fail_as(err, SQLSTATE_SYNTAX_ERROR,
			               "startup options: expected a switch, not \"%s\"; "
			               "a space in a value needs a backslash before it",
			               word);
		ended = strcmp(word, "--") == 0;
		if (!ended && !add_switches(settings, word + 1, &rest, err))
			return false;
	}
	return true;
}

static bool add_options(struct buffer *settings, const char *options, struct error *err)
{
	char *copy = strdup(options);
	bool ok = copy ? add_option_words(settings, copy, err) : fail_out_of_memory(err);

	free(copy);
	return ok;
}

static bool parse_replication(const char *value, enum startup_replication *replication,
                              struct error *err)
{
	/* PostgreSQL takes any unambiguous prefix of a boolean, in any case. */
	static const struct {
		const char *word;
		size_t shortest;
		bool wanted;
	} booleans[] = {
		{"true", 1, true},   {"yes", 1, true}, {"on", 2, true},   {"1", 1, true},
		{"false", 1, false}, {"no", 1, false}, {"off", 2, false}, {"0", 1, false},
	};
	size_t length = strlen(value);

	if (strcmp(value, "database") == 0) {
		*replication = REPLICATION_LOGICAL;
		return true;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(booleans); i++) {
		if (length >= booleans[i].shortest &&
		    strncasecmp(value, booleans[i].word, length) == 0) {
			*replication = booleans[i].wanted ? REPLICATION_PHYSICAL : REPLICATION_NONE;
			return true;
		}
	}
	return fail_as(err, SQLSTATE_INVALID_VALUE,
	               "invalid value for parameter \"replication\": \"%s\"; "
	               "use true, false or database",
	               value);
}

/* What a StartupMessage holds besides the fields of struct startup. */
struct parameters {
	const char *options;
	struct buffer settings;
	struct buffer extensions; /* their names; we know none */
	uint32_t extension_count;
};

static void copy_name(char name[STARTUP_NAME_SIZE], const char *text)
{
	size_t length = strnlen(text, STARTUP_NAME_SIZE - 1);

	memcpy(name, text, length);
	name[length] = '\0';
}

static bool read_parameters(struct reader *body, struct startup *startup,
                            struct parameters *parameters, struct error *err)
{
	static const char bad_layout[] = "invalid startup packet layout";

	while (body->left > 1) {
		INVARIANT(body->left < STARTUP_LONGEST_PACKET);

		const char *name = read_string(body);
		const char *value = read_string(body);

		if (body->failed || !*name)
			return fail(err, "%s: expected a name and a value", bad_layout);
		if (strcmp(name, "user") == 0) {
			copy_name(startup->user, value);
		} else if (strcmp(name, "database") == 0) {
			copy_name(startup->database, value);
		} else if (strcmp(name, "options") == 0) {
			parameters->options = value;
		} else if (strcmp(name, "replication") == 0) {
			if (!parse_replication(value, &startup->replication, err))
				return false;
		} else if (starts_with(name, EXTENSION_PREFIX)) {
			write_string(&parameters->extensions, name);
			parameters->extension_count++;
		} else {
			add_setting(&parameters->settings, name, value);
		}
	}
	if (read_u8(body) != '\0' || !reader_done(body))
		return fail(err, "%s: expected terminator as last byte", bad_layout);
	if (!startup->user[0])
		return fail(err, "no username supplied");
	if (!startup->database[0])
		copy_name(startup->database, startup->user);
	return true;
}

/*
 * A replication client's settings go into its server's start-up packet. There one named like a
 * field, as from `-c user=x` or `USER`, would replace the identity that the client has proved.
 */
static bool check_names(struct span settings, struct error *err)
{
	static const char *const fields[] = {"user", "database", "options", "replication"};

	for (struct reader reader = reader_of(settings); reader.left > 0 && !reader.failed;) {
		const char *name = read_string(&reader);
		bool is_field = !reader.failed && starts_with(name, EXTENSION_PREFIX);

		read_string(&reader);
		for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
			is_field = is_field || strcmp(name, fields[i]) == 0;
		if (is_field)
			return fail_as(err, SQLSTATE_UNDEFINED_OBJECT,
			               "unrecognized configuration parameter \"%s\"", name);
	}
	return true;
}

static bool check_count(struct span settings, struct error *err)
{
	size_t strings = 0;

	for (size_t i = 0; i < settings.length; i++)
		strings += settings.bytes[i] == '\0';
	return strings / 2 <= STARTUP_MOST_SETTINGS ||
	       fail_as(err, SQLSTATE_LIMIT_EXCEEDED,
	               "a start-up packet may give at most %d settings", STARTUP_MOST_SETTINGS);
}

static void write_negotiation(struct buffer *out, unsigned minor,
                              const struct parameters *parameters)
{
	size_t mark = write_begin(out, 'v');

	write_u32(out, VERSION_WORD(OUR_MAJOR, minor));
	write_u32(out, parameters->extension_count);
	write_bytes(out, buffer_span(&parameters->extensions));
	write_end(out, mark);
}

static bool read_session(uint32_t version, struct reader *body, struct startup *startup,
                         struct buffer *out, struct error *err)
{
	unsigned major = version >> 16;
	unsigned minor = version & 0xffff;

	if (major == 2)
		return fail(err, "old V2 protocol not supported");
	if (major != OUR_MAJOR)
		return fail_as(err, SQLSTATE_NOT_SUPPORTED,
		               "unsupported frontend protocol %u.%u: server supports %d.0 to %d.%d",
		               major, minor, OUR_MAJOR, OUR_MAJOR, OUR_MINOR);

	/* 3.1 was never defined. PostgreSQL serves it as 3.0 without a word. */
	startup->minor_version = minor >= OUR_MINOR ? OUR_MINOR : 0;

	struct parameters parameters = {0};
	bool ok = read_parameters(body, startup, &parameters, err) &&
	          (!parameters.options || add_options(&startup->settings, parameters.options, err));

	if (ok) {
		write_bytes(&startup->settings, buffer_span(&parameters.settings));
		if (minor > OUR_MINOR || parameters.extension_count > 0)
			write_negotiation(out, startup->minor_version, &parameters);
		if (parameters.settings.failed || parameters.extensions.failed ||
		    startup->settings.failed || out->failed)
			ok = fail_out_of_memory(err);
		else if (startup->replication)
			ok = check_names(buffer_span(&startup->settings), err);
		ok = ok && check_count(buffer_span(&startup->settings), err);
	}
	buffer_free(&parameters.settings);
	buffer_free(&parameters.extensions);
	if (!ok)
		buffer_free(&startup->settings);
	return ok;
}

static bool read_cancel(struct reader *body, struct startup *startup, struct error *err)
{
	startup->cancel_pid = read_u32(body);
	startup->cancel_key = read_rest(body);
	if (startup->cancel_key.length == 0 ||
	    startup->cancel_key.length > STARTUP_LONGEST_CANCEL_KEY)
		return fail(err, "invalid length of cancel request: %zu", startup->length);
	return true;
}

static bool read_encryption_request(const char *name, bool *settled, const struct reader *body,
                                    const struct reader *behind, struct error *err)
{
	if (!reader_done(body))
		return fail(err, "invalid length of %s request", name);
	if (*settled)
		return fail(err, "unexpected %s request: encryption is already settled", name);

	/* They came before any handshake, so anyone on the path could have put them there. */
	if (behind->left > 0)
		return fail(err, "received unencrypted data after %s request", name);
	*settled = true;
	return true;
}

static enum startup_kind kind_if(bool ok, enum startup_kind kind)
{
	return ok ? kind : STARTUP_REFUSED;
}

enum startup_kind startup_read(struct startup_history *history, struct span input,
                               struct startup *startup, struct buffer *out, struct error *err)
{
	struct reader stream = reader_of(input);
	struct reader peek = stream;

	*startup = (struct startup){0};
	if (read_u8(&peek) == TLS_HANDSHAKE_BYTE && !history->ssl_settled && !history->gss_settled)
		return STARTUP_DIRECT_TLS;

	uint32_t length = read_u32(&stream);

	startup->length = sizeof(length);
	if (stream.failed)
		return STARTUP_INCOMPLETE;
	if (length < SHORTEST_PACKET || length > STARTUP_LONGEST_PACKET) {
		fail(err, "invalid length of startup packet: %u, not %d to %d", length,
		     SHORTEST_PACKET, STARTUP_LONGEST_PACKET);
		return STARTUP_REFUSED;
	}

	struct reader body = reader_of(read_bytes(&stream, length - sizeof(length)));
	uint32_t code = read_u32(&body);

	startup->length = length;
	if (stream.failed)
		return STARTUP_INCOMPLETE;
	switch (code) {
	case CANCEL_CODE:
		return kind_if(read_cancel(&body, startup, err), STARTUP_CANCEL);
	case SSL_CODE:
		return kind_if(
			read_encryption_request("SSL", &history->ssl_settled, &body, &stream, err),
			STARTUP_SSL_REQUEST);
	case GSS_CODE:
		return kind_if(read_encryption_request("GSSAPI encryption", &history->gss_settled,
		                                       &body, &stream, err),
		               STARTUP_GSS_REQUEST);
	default:
		return kind_if(read_session(code, &body, startup, out, err), STARTUP_SESSION);
	}
}
