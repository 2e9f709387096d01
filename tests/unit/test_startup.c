/* test_startup.c - a client's first packets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

/* cmocka's macro would hide the function of base/error.h. */
#undef fail

#include "pgsluice/wire/startup.h"
#include "pgsluice/wire/writer.h"

#define V3(minor) (3U << 16 | (minor))
#define CANCEL (1234U << 16 | 5678)
#define SSL (1234U << 16 | 5679)
#define GSS (1234U << 16 | 5680)

/* A literal with the NULs inside it, without the last. */
#define BYTES(text) ((struct span){(const uint8_t *)(text), sizeof(text) - 1})

static struct {
	struct startup_history history;
	struct buffer input;
	struct buffer out;
	struct startup startup;
	struct error err;
} client;

static int reconnect(void **state)
{
	(void)state;
	buffer_free(&client.input);
	buffer_free(&client.out);
	buffer_free(&client.startup.settings);
	memset(&client, 0, sizeof(client));
	return 0;
}

static enum startup_kind feed(struct span input)
{
	buffer_free(&client.startup.settings);
	buffer_free(&client.out);
	return startup_read(&client.history, input, &client.startup, &client.out, &client.err);
}

static enum startup_kind send_packet(uint32_t code, struct span body)
{
	buffer_free(&client.input);
	write_u32(&client.input, (uint32_t)(8 + body.length));
	write_u32(&client.input, code);
	write_bytes(&client.input, body);
	return feed(buffer_span(&client.input));
}

static enum startup_kind send_parameter(const char *name, const char *value)
{
	struct buffer body = {0};

	write_bytes(&body, BYTES("user\0u\0"));
	write_string(&body, name);
	write_string(&body, value);
	write_u8(&body, 0);

	enum startup_kind kind = send_packet(V3(0), buffer_span(&body));

	buffer_free(&body);
	return kind;
}

/* Written as name|value|name|value|. */
static void assert_settings(const char *expected)
{
	struct buffer *settings = &client.startup.settings;

	for (size_t i = 0; i < buffer_length(settings); i++) {
		if (!buffer_bytes(settings)[i])
			buffer_bytes(settings)[i] = '|';
	}
	assert_string_equal(buffer_text(settings), expected);
}

static void assert_refused(enum startup_kind kind, const char *words)
{
	assert_int_equal(kind, STARTUP_REFUSED);
	if (!strstr(client.err.text, words))
		assert_string_equal(client.err.text, words);
	assert_null(client.startup.settings.memory);
	assert_int_equal(buffer_length(&client.out), 0);
}

static void a_packet_is_incomplete_until_its_last_byte(void **state)
{
	(void)state;
	assert_int_equal(send_packet(V3(0), BYTES("user\0u\0database\0d\0\0")), STARTUP_SESSION);
	assert_string_equal(client.startup.user, "u");
	assert_string_equal(client.startup.database, "d");

	size_t length = buffer_length(&client.input);

	for (size_t cut = 0; cut < length; cut++) {
		assert_int_equal(feed((struct span){buffer_bytes(&client.input), cut}),
		                 STARTUP_INCOMPLETE);
		assert_int_equal(client.startup.length, cut < 4 ? 4 : length);
	}
	write_u8(&client.input, 'p');
	assert_int_equal(feed(buffer_span(&client.input)), STARTUP_SESSION);
	assert_int_equal(client.startup.length, length);
}

static void a_bad_length_is_refused_from_four_bytes(void **state)
{
	(void)state;
	assert_refused(feed(BYTES("\0\0\0\7")), "invalid length");
	assert_refused(feed(BYTES("GET ")), "invalid length");
	assert_refused(feed(BYTES("\0\0\x27\x15")), "invalid length");
	assert_int_equal(feed(BYTES("\0\0\x27\x14")), STARTUP_INCOMPLETE);
}

static void each_encryption_request_may_come_once(void **state)
{
	(void)state;
	assert_int_equal(feed(BYTES("\x16")), STARTUP_DIRECT_TLS);
	assert_int_equal(send_packet(GSS, BYTES("")), STARTUP_GSS_REQUEST);
	assert_int_equal(send_packet(SSL, BYTES("")), STARTUP_SSL_REQUEST);
	assert_int_equal(client.startup.length, 8);
	assert_refused(send_packet(GSS, BYTES("")), "already settled");
	assert_refused(send_packet(SSL, BYTES("")), "already settled");
	assert_refused(feed(BYTES("\x16\3\1\2")), "invalid length");
}

static void bytes_in_or_behind_an_ssl_request_are_refused(void **state)
{
	(void)state;
	assert_refused(send_packet(SSL, BYTES("x")), "invalid length of SSL request");
	assert_refused(feed(BYTES("\0\0\0\x08\x04\xd2\x16\x2fQ")), "unencrypted data");
}

static void a_cancel_key_has_1_to_256_bytes(void **state)
{
	static const uint8_t body[4 + 257] = {0, 0, 1, 2, 'k'};

	(void)state;
	for (size_t length = 1; length <= 256; length++) {
		assert_int_equal(send_packet(CANCEL, (struct span){body, 4 + length}),
		                 STARTUP_CANCEL);
		assert_int_equal(client.startup.cancel_pid, 258);
		assert_true(
			span_equals(client.startup.cancel_key, (struct span){body + 4, length}));
	}
	assert_refused(send_packet(CANCEL, (struct span){body, sizeof(body)}), "cancel");
	assert_refused(send_packet(CANCEL, (struct span){body, 4}), "cancel");
	assert_refused(send_packet(CANCEL, BYTES("")), "cancel");
}

static void only_a_newer_version_or_an_extension_is_negotiated(void **state)
{
	const struct {
		uint32_t asked;
		unsigned minor;
		struct span body;
		struct span reply;
	} cases[] = {
		{V3(0), 0, BYTES("user\0u\0\0"), BYTES("")},
		{V3(1), 0, BYTES("user\0u\0\0"), BYTES("")},
		{V3(2), 2, BYTES("user\0u\0\0"), BYTES("")},
		{V3(9999), 2, BYTES("user\0u\0\0"), BYTES("v\0\0\0\14\0\3\0\2\0\0\0\0")},
		{V3(0), 0, BYTES("_pq_.a\0x\0user\0u\0_pq_.B\0\0\0"),
	         BYTES("v\0\0\0\32\0\3\0\0\0\0\0\2_pq_.a\0_pq_.B\0")},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		assert_int_equal(send_packet(cases[i].asked, cases[i].body), STARTUP_SESSION);
		assert_int_equal(client.startup.minor_version, cases[i].minor);
		assert_int_equal(buffer_length(&client.out), cases[i].reply.length);
		assert_memory_equal(buffer_bytes(&client.out), cases[i].reply.bytes,
		                    cases[i].reply.length);
		assert_settings("");
	}
	assert_refused(send_packet(2U << 16, BYTES("")), "old V2 protocol not supported");
	assert_refused(send_packet(4U << 16, BYTES("")), "unsupported frontend protocol 4.0");
}

static void names_are_defaulted_and_cut(void **state)
{
	char name[100] = {0};

	(void)state;
	memset(name, 'n', sizeof(name) - 1);
	assert_int_equal(send_parameter("database", ""), STARTUP_SESSION);
	assert_string_equal(client.startup.database, "u");
	assert_int_equal(send_parameter("user", name), STARTUP_SESSION);
	name[63] = '\0';
	assert_string_equal(client.startup.user, name);
	assert_string_equal(client.startup.database, name);
	assert_refused(send_parameter("user", ""), "no username supplied");
}

static void a_packet_must_end_with_its_terminator(void **state)
{
	const struct span bodies[] = {BYTES(""), BYTES("user\0u\0"), BYTES("user\0u\0\0x"),
	                              BYTES("user\0u\0a\0\0"), BYTES("user\0u\0replication\0")};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(bodies); i++)
		assert_refused(send_packet(V3(0), bodies[i]), "invalid startup packet layout");
}

static void replication_is_a_boolean_or_database(void **state)
{
	static const char *const spellings[][6] = {
		[REPLICATION_NONE] = {"false", "F", "of", "no", "0"},
		[REPLICATION_PHYSICAL] = {"TRUE", "tr", "on", "y", "1"},
		[REPLICATION_LOGICAL] = {"database"},
	};

	(void)state;
	for (size_t kind = 0; kind < ARRAY_LENGTH(spellings); kind++) {
		for (const char *const *value = spellings[kind]; *value; value++) {
			assert_int_equal(send_parameter("replication", *value), STARTUP_SESSION);
			assert_int_equal(client.startup.replication, kind);
			assert_settings("");
		}
	}
	assert_refused(send_parameter("replication", "o"), "\"replication\"");
	assert_refused(send_parameter("replication", ""), "\"replication\"");
	assert_refused(send_parameter("replication", "truer"), "\"replication\"");
}

static void the_last_options_come_before_plain_parameters(void **state)
{
	(void)state;
	assert_int_equal(send_packet(V3(0), BYTES("TimeZone\0UTC\0options\0-e\0user\0u\0a-b\0\0"
	                                          "options\0-c TimeZone=CET\0\0")),
	                 STARTUP_SESSION);
	assert_settings("timezone|CET|timezone|UTC|a-b||");
}

static void options_mean_what_they_mean_to_postgresql(void **state)
{
	static const char *const cases[][2] = {
		{" \t\r\n", ""},
		{"-c a=1\t-cB=X\n--c-d=e-f=g -c h-i=", "a|1|b|X|c_d|e-f=g|h_i||"},
		{"-c a=x\\ y\\\\ -c b='q\\", "a|x y\\|b|'q|"},
		{"-esS 4MB -W0", "datestyle|euro|log_statement_stats|true|work_mem|4MB|"
	                         "post_auth_delay|0|"},
		{"-ec a=1 -e- b=2 --", "datestyle|euro|a|1|datestyle|euro|b|2|"},
		{"-fs -f mx -tpl", "enable_seqscan|false|enable_mergejoin|false|"
	                           "log_planner_stats|true|"},
		{"-d0", "log_min_messages|notice|"},
		{"-d 3", "log_min_messages|debug3|log_statement|all|debug_print_parse|true|"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		assert_int_equal(send_parameter("options", cases[i][0]), STARTUP_SESSION);
		assert_settings(cases[i][1]);
	}
}

static void bad_options_are_refused_by_name(void **state)
{
	static const char *const cases[][2] = {
		{"-c a='x y'", "not \"y'\""}, {"-c a", "name=value"},    {"--=1", "name=value"},
		{"-c", "-c requires"},        {"-e -S", "-S requires"},  {"-B 16", "options: -B"},
		{"-fz", "options: -fz"},      {"-- -e", "not \"-e\""},   {"-", "not \"-\""},
		{"-e \\", "not \"\""},        {"-f \\", "options: -f;"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_refused(send_parameter("options", cases[i][0]), cases[i][1]);
}

static void any_options_give_whole_pairs_or_an_error(void **state)
{
	static const char alphabet[] = "---  cc==\\adefSt2";
	unsigned seed = 1;

	(void)state;
	for (int round = 0; round < 20000; round++) {
		char options[12] = "-";
		size_t strings = 0;

		for (size_t i = 1; i < sizeof(options) - 1; i++)
			options[i] = alphabet[(size_t)rand_r(&seed) % sizeof(alphabet)];
		if (send_parameter("options", options) != STARTUP_SESSION)
			assert_non_null(strstr(client.err.text, "options"));
		for (size_t i = 0; i < buffer_length(&client.startup.settings); i++)
			strings += buffer_bytes(&client.startup.settings)[i] == '\0';
		assert_int_equal(strings % 2, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_packet_is_incomplete_until_its_last_byte, reconnect),
		cmocka_unit_test_teardown(a_bad_length_is_refused_from_four_bytes, reconnect),
		cmocka_unit_test_teardown(each_encryption_request_may_come_once, reconnect),
		cmocka_unit_test_teardown(bytes_in_or_behind_an_ssl_request_are_refused, reconnect),
		cmocka_unit_test_teardown(a_cancel_key_has_1_to_256_bytes, reconnect),
		cmocka_unit_test_teardown(only_a_newer_version_or_an_extension_is_negotiated,
	                                  reconnect),
		cmocka_unit_test_teardown(names_are_defaulted_and_cut, reconnect),
		cmocka_unit_test_teardown(a_packet_must_end_with_its_terminator, reconnect),
		cmocka_unit_test_teardown(replication_is_a_boolean_or_database, reconnect),
		cmocka_unit_test_teardown(the_last_options_come_before_plain_parameters, reconnect),
		cmocka_unit_test_teardown(options_mean_what_they_mean_to_postgresql, reconnect),
		cmocka_unit_test_teardown(bad_options_are_refused_by_name, reconnect),
		cmocka_unit_test_teardown(any_options_give_whole_pairs_or_an_error, reconnect),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
