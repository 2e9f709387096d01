/*
 * hash.h - uthash as this project uses it. Include this, never <uthash.h>.
 *
 * Keys hash with xxHash. An insertion can fail for lack of memory, which
 * HASH_WAS_ADDED() tells afterwards.
 */
#pragma once

#include <xxhash.h>

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, hash) ((hash) = (unsigned)XXH3_64bits(key, length))

#include <uthash.h>

#define HASH_WAS_ADDED(item) ((item)->hh.tbl != NULL)
