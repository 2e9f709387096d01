/* The log's lines and its file. */
#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

/* cmocka's macro would hide the function of base/error.h. */
#undef fail

#include "pgsluice/base/log.h"

static int file;
static bool as_json;

static bool open_file(const char *path, struct error *err)
{
	return log_open(&(struct log_targets){.file = path, .json = as_json}, err);
}

static void capture(bool verbose)
{
	char path[64];
	struct error err;

	file = memfd_create("log", 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	assert_true(open_file(path, &err));
	log_configure(verbose, true);
}

/* Ends the capture. Returns what follows the first line's time and process id. */
static const char *captured(void)
{
	static char text[16 * 1024];
	char process[32];
	struct error err;

	memset(text, 0, sizeof(text));
	assert_true(open_file("", &err));
	log_line(LEVEL_LOG, "after the file was closed");
	assert_true(read(file, text, sizeof(text) - 1) > 0);
	close(file);
	snprintf(process, sizeof(process), " [%d] ", (int)getpid());

	const char *found = strstr(text, process);

	assert_non_null(found);
	return found ? found + strlen(process) : "";
}

static void a_users_text_cannot_start_a_line_or_drive_a_terminal(void **state)
{
	(void)state;
	capture(false);
	log_line(LEVEL_WARNING, "user %s", "a\r\nLOG b\t\x1b[2J\x7f");
	assert_string_equal(captured(), "WARNING user a\\x0d\\x0aLOG b\\x09\\x1b[2J\\x7f\n");
	capture(false);
	log_line(LEVEL_WARNING, "user %s", "\xc2\x9bJ \xc2\xa3 \xc3\x9b");
	assert_string_equal(captured(), "WARNING user \\xc2\\x9bJ £ Û\n");
}

static void printable_text_is_left_alone(void **state)
{
	(void)state;
	capture(false);
	log_line(LEVEL_LOG, "%s", "Zoë 100%s");
	assert_string_equal(captured(), "LOG Zoë 100%s\n");
}

static void a_long_message_of_control_characters_is_cut_to_one_line(void **state)
{
	(void)state;
	char newlines[5000] = {0};

	memset(newlines, '\n', sizeof(newlines) - 1);
	capture(false);
	log_line(LEVEL_LOG, "%s", newlines);

	const char *line = captured();

	assert_int_equal(strcspn(line, "\n"), strlen("LOG ") + 2047 * strlen("\\x0a"));
	assert_int_equal(strcspn(line, "\n"), strlen(line) - 1);
}

static void debug_lines_appear_only_when_verbose(void **state)
{
	(void)state;
	capture(false);
	log_line(LEVEL_DEBUG, "hidden");
	log_configure(true, true);
	log_line(LEVEL_DEBUG, "shown");
	assert_string_equal(captured(), "DEBUG shown\n");
}

static void a_file_that_cannot_be_opened_leaves_the_old_one_in_use(void **state)
{
	(void)state;
	struct error err;

	capture(false);
	assert_false(open_file("/dev/null/log", &err));
	assert_non_null(strstr(err.text, "could not open logfile \"/dev/null/log\""));
	log_line(LEVEL_ERROR, "still here");
	assert_string_equal(captured(), "ERROR still here\n");
}

static void the_longest_message_still_makes_one_json_object(void **state)
{
	(void)state;
	char newlines[5000] = {0};
	json_error_t error;

	memset(newlines, '\n', sizeof(newlines) - 1);
	as_json = true;
	capture(false);
	log_line(LEVEL_WARNING, "%s", newlines);
	as_json = false;

	json_t *entry = json_loadfd(file, 0, &error);

	assert_int_equal(json_string_length(json_object_get(entry, "message")),
	                 2047 * strlen("\\x0a"));
	json_decref(entry);
	close(file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_users_text_cannot_start_a_line_or_drive_a_terminal),
		cmocka_unit_test(printable_text_is_left_alone),
		cmocka_unit_test(a_long_message_of_control_characters_is_cut_to_one_line),
		cmocka_unit_test(debug_lines_appear_only_when_verbose),
		cmocka_unit_test(a_file_that_cannot_be_opened_leaves_the_old_one_in_use),
		cmocka_unit_test(the_longest_message_still_makes_one_json_object),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
