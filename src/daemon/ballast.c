/* ballast.c - frees a large block when libevent cannot have a small one. Threads: any. */
#include "pgsluice/daemon/ballast.h"

#include <event2/event.h>
#include <stdatomic.h>
#include <stdlib.h>

/* It is never written, so it takes address space and no pages. */
#define BALLAST_SIZE ((size_t)4 * 1024 * 1024)

static void *_Atomic ballast;

static void *reallocate(void *old, size_t size)
{
	void *memory = realloc(old, size);

	if (!memory && size > 0) {
		free(atomic_exchange(&ballast, NULL));
		return realloc(old, size);
	}
	if (!ballast) {
		/* Only when there is room for it twice over, or it would cause the next failure. */
		void *room = malloc(2 * BALLAST_SIZE);
		void *block = room ? realloc(room, BALLAST_SIZE) : NULL;

		free(block ? atomic_exchange(&ballast, block) : room);
	}
	return memory;
}

static void *allocate(size_t size)
{
	return reallocate(NULL, size);
}

void ballast_take_on(void)
{
	event_set_mem_functions(allocate, reallocate, free);
}
