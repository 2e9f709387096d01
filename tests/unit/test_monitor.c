/* test_monitor.c - the monitor's arithmetic: lag, badges and the count of instances. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#undef fail

#include "pgsluice/base/clock.h"
#include "pgsluice/monitor/census.h"
#include "pgsluice/monitor/lag.h"

#define HOUR (3600 * SECOND)
#define AT(seconds) (HOUR + (seconds)*SECOND)

static int64_t streams(struct lag *lag, int second, uint64_t replayed, uint64_t known,
                       int64_t commit_age)
{
	return lag_measure(lag, &(struct lag_sample){true, replayed, known, 0, commit_age},
	                   AT(second));
}

static int64_t is_cut_off(struct lag *lag, int second, uint64_t replayed, int64_t commit_age)
{
	return lag_measure(lag, &(struct lag_sample){false, replayed, replayed, -1, commit_age},
	                   AT(second));
}

static void a_write_after_a_quiet_hour_is_not_an_hour_late(void **state)
{
	struct lag lag = {0};

	(void)state;
	assert_int_equal(streams(&lag, 0, 100, 100, HOUR), 0);
	assert_int_equal(streams(&lag, 1, 100, 200, HOUR), 0);
	assert_int_equal(streams(&lag, 2, 100, 300, HOUR), SECOND);
	assert_int_equal(streams(&lag, 5, 200, 300, SECOND), 3 * SECOND);
	assert_int_equal(streams(&lag, 6, 300, 300, SECOND), 0);
}

static void a_backlog_from_before_the_first_look_goes_by_its_commits(void **state)
{
	struct lag lag = {0};

	(void)state;
	assert_int_equal(streams(&lag, 0, 100, 900, LAG_UNKNOWN), LAG_UNKNOWN);
	assert_int_equal(streams(&lag, 1, 200, 900, HOUR), HOUR);
	assert_int_equal(streams(&lag, 2, 900, 900, HOUR), 0);
}

static void lag_grows_from_when_the_primary_was_lost(void **state)
{
	struct lag lag = {0};

	(void)state;
	assert_int_equal(is_cut_off(&lag, 0, 100, LAG_UNKNOWN), LAG_UNKNOWN);
	assert_int_equal(is_cut_off(&lag, 1, 100, HOUR), HOUR);
	assert_int_equal(streams(&lag, 2, 100, 100, HOUR), 0);
	assert_int_equal(is_cut_off(&lag, 32, 100, HOUR), 30 * SECOND);
	assert_true(streams(&lag, 33, 100, 500, HOUR) >= 31 * SECOND);
}

static void a_long_delay_is_never_understated_and_overstated_little(void **state)
{
	const int delay = 3000;
	struct lag lag = {0};

	(void)state;
	streams(&lag, 0, 0, 0, 0);
	for (int second = 1; second < 10 * delay; second++) {
		int replayed = second > delay ? second - delay : 0;
		int64_t truth = (second - replayed - 1) * SECOND;

		assert_in_range(streams(&lag, second, (uint64_t)replayed, (uint64_t)second, 0),
		                truth, truth + delay * SECOND / 10);
	}
}

static void a_badge_fits_a_name_and_reads_back(void **state)
{
	static const char *const hosts[] = {"192.0.2.255",
	                                    "2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff"};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(hosts); i++) {
		struct badge badge = {.name = 0xffff0000abcd, .door.port = 65535};
		char text[BADGE_SIZE];

		memcpy(badge.door.host, hosts[i], strlen(hosts[i]) + 1);
		badge_write(&badge, text);
		assert_true(badge_read(text, &badge));
		assert_int_equal(badge.door.peer_id, 0xabcd);
		assert_int_equal(badge.door.port, 65535);
		assert_string_equal(badge.door.host, hosts[i]);
	}
}

static void only_distinct_well_formed_badges_count(void **state)
{
	static struct census census;
	char lines[] = "pgsluice 000000000001\npgsluice 000000010002 192.0.2.1:1\n"
		       "pgsluice 000000010002\npgsluice check\npgsluice 0000000000031\n\n"
		       "pgsluice 000000000004 /tmp:5432\npgsluice 000000000005 192.0.2.1:65536\n"
		       "pgsluice 000000000006 192.0.2.1:1x\npgsluice 000000000007 db:1";

	(void)state;
	census_take(&census, &(struct badge){.name = 1, .door.peer_id = 1}, lines);
	assert_int_equal(census.count, 2);
	assert_int_equal(census.door_count, 1);
	assert_true(census.is_heir);
	assert_false(census.has_rival);
}

static unsigned sees(struct headcount *headcount, int second, unsigned count, bool is_heir)
{
	static struct census census;

	census.count = count;
	census.is_heir = is_heir;
	headcount_note(headcount, &census, SECOND, 3 * SECOND, AT(second));
	return headcount->count;
}

static void a_share_shrinks_at_once_and_grows_late(void **state)
{
	struct headcount headcount = {0};

	(void)state;
	assert_int_equal(sees(&headcount, 0, 3, false), 0);
	assert_int_equal(sees(&headcount, 1, 3, false), 3);
	assert_int_equal(sees(&headcount, 2, 6, false), 6);
	assert_int_equal(sees(&headcount, 3, 1, false), 6);
	assert_int_equal(sees(&headcount, 4, 5, false), 6);
	assert_int_equal(sees(&headcount, 6, 4, false), 5);
	assert_int_equal(sees(&(struct headcount){0}, 0, 1, false), 1);
	assert_int_equal(sees(&(struct headcount){0}, 0, 3, true), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_write_after_a_quiet_hour_is_not_an_hour_late),
		cmocka_unit_test(a_backlog_from_before_the_first_look_goes_by_its_commits),
		cmocka_unit_test(lag_grows_from_when_the_primary_was_lost),
		cmocka_unit_test(a_long_delay_is_never_understated_and_overstated_little),
		cmocka_unit_test(a_badge_fits_a_name_and_reads_back),
		cmocka_unit_test(only_distinct_well_formed_badges_count),
		cmocka_unit_test(a_share_shrinks_at_once_and_grows_late),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
