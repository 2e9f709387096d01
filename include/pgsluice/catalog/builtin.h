/*
 * builtin.h - what we know about the C functions of PostgreSQL and of trusted extensions.
 * For this folder only. Threads: any.
 */
#pragma once

#include "pgsluice/catalog/reach.h"

struct builtin {
	const char *name;
	uint32_t effects;
	const char *setting; /* a custom setting that it changes, or NULL */
};

/* The function with this name_hash(), if it has effects. */
const struct builtin *builtin_find(uint64_t hash);

/* Whether such a function, with this provolatile, gives the same in a batch as alone. */
bool builtin_is_plain(const char *name, char volatility);
