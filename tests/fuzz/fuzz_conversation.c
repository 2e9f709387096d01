/* Clients and servers that keep to the protocol. Each client hears what it would directly. */
#include "script.h"

void fuzz(struct reader *input)
{
	static const char *const settings[] = {
		"default_pool_size = 1\n",
		"default_pool_size = 2\nmax_prepared_statements = 1\n",
		"default_pool_size = 4\nserver_round_robin = 1\n",
		"default_pool_size = 1\nmax_prepared_statements = 0\ndefer_begin = 0\n",
		"default_pool_size = 2\nserver_lifetime = 0\n",
		"default_pool_size = 2\npool_mode = session\n",
		"default_pool_size = 4\nserver_check_delay = 0\nserver_idle_timeout = 2\n",
		NULL,
	};

	script_play(input, settings, NULL, 0);
}
