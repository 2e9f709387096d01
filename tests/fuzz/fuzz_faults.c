/*
 * Conversations in which allocations and system calls fail. A failure may end a client or fail its
 * request. Up to then, that client hears what it would directly, and so does every other.
 *
 * With FUZZ_SWEEP in the environment, an input is played again and again, until a call has failed
 * at every place that it reaches.
 */
#include <stdlib.h>

#include "faults.h"
#include "script.h"

#define QUICK_RETRY "server_login_retry = 0.01\n"

static bool is_sweeping;

/* Before the environment is cleared. */
__attribute__((constructor)) static void read_environment(void)
{
	is_sweeping = getenv("FUZZ_SWEEP") != NULL;
}

static void plan_fault(struct actor *actor, struct reader *input)
{
	static const unsigned runs[] = {0, 0, 0, 0, 1, 2, 3, 5};
	uint8_t spared = read_u8(input);
	uint8_t run = read_u8(input);

	(void)actor;
	if (!is_sweeping)
		faults_plan(spared, runs[run % ARRAY_LENGTH(runs)]);
}

static void play(struct reader input)
{
	static const char *const settings[] = {
		"default_pool_size = 1\n" QUICK_RETRY,
		"default_pool_size = 2\nmax_prepared_statements = 1\n" QUICK_RETRY,
		"default_pool_size = 4\nserver_round_robin = 1\n" QUICK_RETRY,
		"default_pool_size = 2\npool_mode = session\n" QUICK_RETRY,
		"default_pool_size = 4\nserver_check_delay = 0\nmin_pool_size = 1\n" QUICK_RETRY,
		NULL,
	};
	static script_step *const steps[] = {plan_fault};

	fault_count = 0;
	script_play(&input, settings, steps, ARRAY_LENGTH(steps));
}

void fuzz(struct reader *input)
{
	do {
		if (is_sweeping)
			faults_plan_at_new_place();
		play(*input);
	} while (is_sweeping && fault_count > 0);
}
