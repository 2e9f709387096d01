/* count.h - a number that one thread adds to, and any may read. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* With a single writer it needs no lock, and no atomic instruction. */
static inline void count_add(_Atomic uint64_t *count, uint64_t amount)
{
	atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + amount,
	                      memory_order_relaxed);
}
