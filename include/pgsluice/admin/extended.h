/*
 * extended.h - the extended query protocol on the console.
 *
 * A command takes no parameters, and runs at its portal's first Execute. There
 * are no transactions: Sync ends every portal, and undoes nothing.
 *
 * No sockets. Threads: the control thread.
 */
#pragma once

#include <sys/queue.h>

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"

#define EXTENDED_MOST_STATEMENTS 1024
#define EXTENDED_MOST_PORTALS 16

/* Of the names, texts and formats in either list. */
#define EXTENDED_MOST_BYTES ((size_t)256 * 1024)

struct dialogue;

/* A client's statements, or its portals. Zeroed at first. */
struct shelf {
	LIST_HEAD(, shelved) items;
	unsigned count;
	size_t bytes;
};

/* Whether a message of this type is Parse, Bind, Describe, Execute or Close. */
bool extended_takes(uint8_t type);

/* False once it has written an error. Like command_run(), it may leave the dialogue waiting. */
bool extended_answer(struct dialogue *dialogue, uint8_t type, struct span body, struct buffer *out);

/* NULL if there is none of that name. */
const char *shelf_query(const struct shelf *shelf, const char *name);

void shelf_clear(struct shelf *shelf);

/* Writes the Parse messages that would make these statements again. */
void shelf_write_parses(const struct shelf *statements, struct buffer *out);
