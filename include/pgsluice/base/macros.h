/* macros.h - the few macros that every folder uses. */
#pragma once

#include <stddef.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Always on. For our own bugs only: it never judges a peer's bytes. */
#define INVARIANT(condition)                                                                       \
	(__builtin_expect(!!(condition), 1) ? (void)0                                              \
	                                    : invariant_failed(#condition, __FILE__, __LINE__))

_Noreturn void invariant_failed(const char *condition, const char *file, int line);
