/*
 * A URI, or an ini file and the files that it names, with 0x1e between them.
 * A configuration is only parsed: nothing is bound, and nothing is connected to.
 */
#include <stdlib.h>

#include "files.h"
#include "pgsluice/config/credentials.h"
#include "pgsluice/config/describe.h"

static void check_databases(const struct config *config)
{
	for (const struct database_config *entry = config_next_database(config, NULL); entry;
	     entry = config_next_database(config, entry)) {
		struct pool_settings pool = config_pool_settings(config, entry, "alice");
		char host[CONFIG_HOST_SIZE];

		CHECK(config_find_database(config, entry->name) == entry);
		CHECK(*entry->name && strlen(entry->name) <= CONFIG_DATABASE_NAME_LIMIT);
		CHECK(!config_is_console_name(entry->name));
		CHECK(hosts_count(entry->host) <= CONFIG_MOST_HOSTS);
		for (unsigned i = 0; i < hosts_count(entry->host); i++) {
			int port = database_config_port(entry, i);

			hosts_get(entry->host, i, host);
			CHECK(*host && hosts_have(entry->host, host) && port > 0 &&
			      port <= UINT16_MAX);
		}
		CHECK((entry->tls != NULL) == (entry->sslmode != SSLMODE_DISABLE));
		CHECK(pool.pool_size >= 0 && pool.min_pool_size >= 0 &&
		      pool.reserve_pool_size >= 0);
		CHECK(pool.query_wait_timeout >= 0 && pool.query_timeout >= 0);
		CHECK(database_config_same_server(entry, entry, "shop"));
	}
}

static void check_snapshot(const struct config *config)
{
	struct setting_description setting = {0};

	while (config_describe_next(config, &setting))
		CHECK(setting.value && setting.default_value);
	CHECK(config->workers >= 1 && config->workers <= CONFIG_MOST_WORKERS);
	CHECK(config->max_client_conn >= 1 && config->max_packet_size > 0);
	check_databases(config);
	config_log_warnings(config);
}

/* Frees `other`. */
static void check_same(const struct config *config, const struct config *other)
{
	struct setting_description a = {0};
	struct setting_description b = {0};

	CHECK(other);
	while (config_describe_next(config, &a) && config_describe_next(other, &b))
		CHECK(strcmp(a.value, b.value) == 0);
	for (const struct database_config *entry = config_next_database(config, NULL); entry;
	     entry = config_next_database(config, entry))
		CHECK(database_config_same_server(entry, config_find_database(other, entry->name),
		                                  "shop"));
	config_unref(other);
}

/* A reload changes nothing, nor does a SET that changes something else. */
static void check_repeats(const struct config *config)
{
	struct error err;

	check_same(config, config_reload(config, &err));
	check_same(config, config_set(config, "log_stats", config->log_stats ? "1" : "0", &err));
}

static void fuzz_uri(struct span rest)
{
	struct buffer uri = {0};
	struct error err;
	bool repeats_password = holds_bytes(rest, LITERAL(PASSWORD));

	buffer_append_text(&uri, "postgresql://alice:" PASSWORD "@");
	write_bytes(&uri, rest);

	const struct config *config = config_from_uri(buffer_text(&uri), unexplained(&err));

	if (config) {
		check_snapshot(config);
		check_repeats(config);
	} else {
		check_explained(&err);
		CHECK(repeats_password || !strstr(err.text, PASSWORD));
	}
	config_unref(config);
	buffer_free(&uri);
}

void fuzz(struct reader *input)
{
	struct span files[FILE_COUNT] = {0};

	for (size_t i = 0; i < FILE_COUNT && input->left > 0; i++)
		files[i] = take_until(input, '\x1e');

	bool is_uri = span_equals(span_first(files[FILE_INI], 1), span_of_text("@"));
	const struct config *config = is_uri ? NULL : files_load(files);

	files_begin(files);
	if (is_uri)
		fuzz_uri(span_after(files[FILE_INI], 1));
	if (config) {
		check_snapshot(config);
		check_repeats(config);
	}
	files_end();
	config_unref(config);
}
