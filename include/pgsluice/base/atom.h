/*
 * atom.h - immutable, counted byte strings.
 *
 * Interned atoms with equal bytes are one object, so comparing them is
 * comparing pointers, and a thousand clients with the same settings or
 * statement hold one copy. A NUL follows the bytes. Threads: any.
 */
#pragma once

#include "pgsluice/base/buffer.h"

struct atom;

/* Each returns a new reference, or NULL for lack of memory. */
struct atom *atom_intern(struct span bytes);
struct atom *atom_intern_text(const char *text);

/* Interns the buffer's content, unless it has failed, and frees the buffer. */
struct atom *atom_intern_buffer(struct buffer *buffer);

/* Cheaper than interning, and equal to no other atom. */
struct atom *atom_private(struct span bytes);

struct span atom_span(const struct atom *atom);
const char *atom_text(const struct atom *atom);

/* These accept NULL. */
struct atom *atom_ref(struct atom *atom);
void atom_unref(struct atom *atom);

/* Makes *place refer to atom as well, dropping what it held. */
void atom_assign(struct atom **place, struct atom *atom);

/* As atom_assign(), but takes over the caller's reference. */
void atom_move(struct atom **place, struct atom *atom);
