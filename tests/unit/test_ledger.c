/* The ledger, in dialogues and against a model of the server. Letters are message types. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "pgsluice/base/macros.h"
#include "pgsluice/wire/ledger.h"

#define NOBODY UINT32_MAX

/* In the order of enum request. # is a fence. */
static const char request_types[] = "QFSPBDECc#";

static struct ledger ledger;
static uint32_t requests_sent;
static bool is_skipping;

static void start(void)
{
	ledger_free(&ledger);
	requests_sent = 0;
	is_skipping = false;
}

/* The ledger cannot know of skipping that outlasts its entries: that is for its caller. */
static void send_request(char type)
{
	struct ledger_entry entry = {
		.request = (enum request)(strchr(request_types, type) - request_types),
		.number = requests_sent++,
	};

	is_skipping = is_skipping && type != 'S';
	if (!is_skipping)
		assert_true(ledger_add(&ledger, entry));
}

/* Returns the number of the request that the reply belongs to. */
static uint32_t take_reply(char type)
{
	enum reply_role role = ledger_role(&ledger, (uint8_t)type);
	struct ledger_entry skipped;

	assert_int_not_equal(role, REPLY_UNEXPECTED);
	if (role == REPLY_UNASKED)
		return NOBODY;

	uint32_t number = ledger_at(&ledger, 0)->number;

	if (type == 'G')
		assert_true(ledger_begin_copy(&ledger));
	if (type == 'C' || type == 'E')
		ledger_end_copy(&ledger);
	if (role != REPLY_PART)
		assert_int_equal(ledger_take(&ledger).number, number);
	if (role == REPLY_FAILURE) {
		while (ledger_take_skipped(&ledger, &skipped))
			assert_true(skipped.number > number);
		is_skipping = ledger_is_empty(&ledger);
	}
	return number;
}

static void client_sends(const char *types)
{
	while (*types)
		send_request(*types++);
}

/* Each digit of `owners` is the request that a reply must go to, and - is none. */
static void server_sends(const char *types, const char *owners)
{
	assert_int_equal(strlen(types), strlen(owners));
	for (; *types; types++, owners++)
		assert_int_equal(take_reply(*types),
		                 *owners == '-' ? NOBODY : (uint32_t)(*owners - '0'));
}

static void dialogue(const char *requests, const char *replies, const char *owners)
{
	start();
	client_sends(requests);
	server_sends(replies, owners);
	assert_true(ledger_is_empty(&ledger));
}

static void a_query_or_call_ends_only_at_ready_for_query(void **state)
{
	(void)state;
	dialogue("QQF", "TDCTDEZIZVZ", "00000001122");
}

static void each_extended_request_gets_its_own_replies(void **state)
{
	(void)state;
	dialogue("PDBEECS", "1tT2DsDC3Z", "0112334456");
}

static void an_error_skips_even_queries_until_sync(void **state)
{
	(void)state;
	dialogue("PBQESQ", "1EZCZ", "01455");
}

static void an_error_at_commit_skips_nothing(void **state)
{
	(void)state;
	dialogue("ESQ", "CEZCZ", "01122");
}

static void a_fence_stops_skipping_and_takes_any_number_of_ready_for_query(void **state)
{
	(void)state;
	dialogue("EB#Q", "EZZZ3IZ", "0222233");
}

static void notices_parameters_and_notifications_answer_nothing(void **state)
{
	(void)state;
	dialogue("Q", "NCSAZN", "-0--0-");
}

static void a_reply_that_nobody_asked_for_is_unexpected(void **state)
{
	(void)state;
	start();
	assert_int_equal(ledger_role(&ledger, 'Z'), REPLY_UNEXPECTED);
	client_sends("P");
	for (int type = 0; type <= UINT8_MAX; type++) {
		bool is_expected = type != 0 && strchr("1ENSA", type);

		assert_int_equal(ledger_role(&ledger, (uint8_t)type) != REPLY_UNEXPECTED,
		                 is_expected);
	}
}

static void copy_ignores_the_syncs_before_its_end(void **state)
{
	(void)state;
	dialogue("ESScS", "GCZ", "004");

	start();
	client_sends("ES");
	server_sends("G", "0");
	client_sends("ScS");
	assert_true(ledger_end_copy(&ledger));
	assert_false(ledger_end_copy(&ledger));
	server_sends("CZ", "04");
	assert_true(ledger_is_empty(&ledger));
}

static void a_copy_without_syncs_leaves_no_doubt(void **state)
{
	(void)state;
	start();
	client_sends("EcS");
	server_sends("G", "0");
	assert_false(ledger_end_copy(&ledger));
}

static void one_query_may_hold_two_copies(void **state)
{
	(void)state;
	dialogue("QccQ", "GCGCZIZ", "0000033");
}

static void the_end_of_a_copy_that_never_began_is_dropped(void **state)
{
	(void)state;
	dialogue("cQccQ", "EZIZ", "1144");
}

static void a_request_inside_a_copy_is_reported(void **state)
{
	(void)state;
	start();
	client_sends("ESQc");
	assert_false(ledger_begin_copy(&ledger));
}

static void only_a_large_and_empty_ledger_is_trimmed(void **state)
{
	(void)state;
	dialogue("S", "Z", "0");
	ledger_trim(&ledger);
	assert_non_null(ledger.ring);
	for (int i = 0; i < 1000; i++)
		send_request('S');
	for (uint32_t i = 1; i <= 1000; i++) {
		ledger_trim(&ledger);
		assert_int_equal(take_reply('Z'), i);
	}
	ledger_trim(&ledger);
	assert_null(ledger.ring);
}

/* What PostgreSQL may answer. After G it reads up to the end of the COPY, and then goes on. */
static const struct {
	char request;
	const char *replies;
} answers[] = {
	{'Q', "TDDCZ"}, {'Q', "IZ"}, {'Q', "CNEZ"}, {'Q', "HdcCSZ"}, {'Q', "GCZ"}, {'F', "VZ"},
	{'F', "EZ"},    {'S', "Z"},  {'S', "AZ"},   {'S', "EZ"},     {'P', "1"},   {'P', "E"},
	{'B', "2"},     {'B', "E"},  {'D', "tT"},   {'D', "n"},      {'E', "DC"},  {'E', "Ds"},
	{'E', "I"},     {'E', "DE"}, {'E', "GC"},   {'C', "3"},      {'c', ""},
};

enum {
	ANSWERS_IN_A_RUN = 300,
	MOST_MESSAGES = 6 * ANSWERS_IN_A_RUN
};

struct model {
	unsigned seed;
	bool is_skipping;
	uint32_t request_count;
	uint32_t reply_count;
	char requests[MOST_MESSAGES];
	struct {
		char type;
		uint32_t owner;
		uint32_t after; /* how many requests the server had read */
	} replies[MOST_MESSAGES];
};

static void model_copy_in(struct model *model)
{
	for (int syncs = rand_r(&model->seed) % 3; syncs > 0; syncs--)
		model->requests[model->request_count++] = 'S';
	model->requests[model->request_count++] = 'c';
}

static void model_answer(struct model *model, char request, const char *replies)
{
	uint32_t owner = model->request_count++;

	model->requests[owner] = request;
	if (model->is_skipping && request != 'S')
		return;
	model->is_skipping = strchr(replies, 'E') && !strchr(replies, 'Z');
	for (; *replies; replies++) {
		uint32_t at = model->reply_count++;

		model->replies[at].type = *replies;
		model->replies[at].owner = strchr("NSA", *replies) ? NOBODY : owner;
		model->replies[at].after = model->request_count;
		if (*replies == 'G')
			model_copy_in(model);
	}
}

/* The client runs ahead of the server by a random distance. */
static void play(struct model *model, int eagerness)
{
	start();
	for (uint32_t i = 0; i < model->reply_count; i++) {
		while (requests_sent < model->replies[i].after ||
		       (requests_sent < model->request_count &&
		        rand_r(&model->seed) % 10 < eagerness))
			send_request(model->requests[requests_sent]);
		assert_int_equal(take_reply(model->replies[i].type), model->replies[i].owner);
	}
	assert_true(ledger_is_empty(&ledger));
}

static void every_reply_finds_its_request_however_the_two_interleave(void **state)
{
	(void)state;
	for (unsigned seed = 0; seed < 500; seed++) {
		struct model model = {.seed = seed};

		for (int i = 0; i < ANSWERS_IN_A_RUN; i++) {
			size_t pick = (size_t)rand_r(&model.seed) % ARRAY_LENGTH(answers);

			model_answer(&model, answers[pick].request, answers[pick].replies);
		}
		model_answer(&model, 'S', "Z");
		play(&model, (int)(seed % 11));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_query_or_call_ends_only_at_ready_for_query),
		cmocka_unit_test(each_extended_request_gets_its_own_replies),
		cmocka_unit_test(an_error_skips_even_queries_until_sync),
		cmocka_unit_test(an_error_at_commit_skips_nothing),
		cmocka_unit_test(a_fence_stops_skipping_and_takes_any_number_of_ready_for_query),
		cmocka_unit_test(notices_parameters_and_notifications_answer_nothing),
		cmocka_unit_test(a_reply_that_nobody_asked_for_is_unexpected),
		cmocka_unit_test(copy_ignores_the_syncs_before_its_end),
		cmocka_unit_test(a_copy_without_syncs_leaves_no_doubt),
		cmocka_unit_test(one_query_may_hold_two_copies),
		cmocka_unit_test(the_end_of_a_copy_that_never_began_is_dropped),
		cmocka_unit_test(a_request_inside_a_copy_is_reported),
		cmocka_unit_test(only_a_large_and_empty_ledger_is_trimmed),
		cmocka_unit_test(every_reply_finds_its_request_however_the_two_interleave),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
