/* config_files.h - loads configurations from files that a test writes in a scratch directory. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* cmocka's would hide the project's. */
#undef fail

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/base/log.h"
#include "pgsluice/config/database.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define SETTINGS "[pgsluice]\n"
#define DATABASES SETTINGS "[databases]\n"
#define USERS SETTINGS "[users]\n"
#define WITH_AUTH_FILE SETTINGS "auth_file = users.txt\n"
#define PASSWORD "hunter2"

/* An input, and what must come of it. */
struct example {
	const char *given;
	const char *expected;
};

static const struct config *config; /* the one loaded last; NULL if that failed */
static struct error err;

static inline void write_bytes(const char *path, const char *bytes, size_t length)
{
	FILE *file = fopen(path, "w");

	assert_non_null(file);
	assert_int_equal(fwrite(bytes, 1, length, file), length);
	assert_int_equal(fclose(file), 0);
}

static inline void write_file(const char *path, const char *text)
{
	write_bytes(path, text, strlen(text));
}

static inline bool adopt(const struct config *loaded)
{
	config_unref(config);
	config = loaded;
	return loaded != NULL;
}

static inline void expect_loaded(const struct config *loaded)
{
	assert_string_equal(adopt(loaded) ? "" : err.text, "");
}

static inline void expect_within(const char *text, const char *part)
{
	assert_string_equal(strstr(text, part) ? part : text, part);
}

static inline void expect_refused(const struct config *loaded, const char *reason)
{
	expect_within(adopt(loaded) ? "(accepted)" : err.text, reason);
	assert_null(strstr(err.text, PASSWORD));
}

static inline const struct config *try_ini(const char *text)
{
	write_file("a.ini", text);
	return config_load("a.ini", &err);
}

static inline void load(const char *text)
{
	expect_loaded(try_ini(text));
}

static inline void reload(const char *text)
{
	write_file("a.ini", text);
	expect_loaded(config_reload(config, &err));
}

static inline void expect_all_refused(const struct example *examples, size_t count)
{
	for (size_t i = 0; i < count; i++)
		expect_refused(try_ini(examples[i].given), examples[i].expected);
}

#define REFUSES(...)                                                                               \
	do {                                                                                       \
		static const struct example examples[] = {__VA_ARGS__};                            \
		expect_all_refused(examples, ARRAY_LENGTH(examples));                              \
	} while (0)

static inline const struct database_config *database(const char *name)
{
	const struct database_config *found = config_find_database(config, name);

	assert_non_null(found);
	return found;
}

static inline const char *warnings(void)
{
	static char text[4096];

	write_file("log", "");
	assert_true(log_open(&(struct log_targets){.file = "log"}, &err));
	config_log_warnings(config);

	FILE *file = fopen("log", "r");

	assert_non_null(file);
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	return text;
}

static char directory[] = "/tmp/pgsluice-config-XXXXXX";

static inline int enter_directory(void **state)
{
	(void)state;
	log_configure(false, true);
	return mkdtemp(directory) ? chdir(directory) : -1;
}

static inline int remove_path(const char *path, const struct stat *status, int kind,
                              struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

static inline int remove_directory(void **state)
{
	(void)state;
	adopt(NULL);
	return nftw(directory, remove_path, 4, FTW_DEPTH | FTW_PHYS);
}
