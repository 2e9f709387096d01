/*
 * lock_hints.h - tells from a shape what it may lock. For advice/ alone.
 *
 * These are guesses from words, since a shape may be cut, and is in lower case with single
 * spaces. Only advice depends on them. Threads: any.
 */
#pragma once

#include "pgsluice/base/buffer.h"

bool locks_a_table(const char *text);
bool is_advisory(const char *text);

/* Either of those, or rows. */
bool takes_locks(const char *text);

/* The first name after a word that leads to a table's, without its schema. Empty if none. */
struct span table_of(const char *text);

/* As a whole word. */
bool mentions(const char *text, struct span name);
