/*
 * atom.c - immutable, counted byte strings and their intern table.
 *
 * Threads: any. A count reaches zero only under the lock, so a look-up never
 * finds an atom that is being freed.
 */
#include "pgsluice/base/atom.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "pgsluice/base/hash.h"

struct atom {
	UT_hash_handle hh;
	atomic_uint references;
	bool interned;
	size_t length;
	uint8_t bytes[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct atom *table;

struct atom *atom_private(struct span bytes)
{
	struct atom *atom = malloc(sizeof(*atom) + bytes.length + 1);

	if (!atom)
		return NULL;
	atomic_init(&atom->references, 1);
	atom->interned = false;
	atom->length = bytes.length;
	if (bytes.length > 0)
		memcpy(atom->bytes, bytes.bytes, bytes.length);
	atom->bytes[bytes.length] = '\0';
	return atom;
}

static struct atom *add_locked(struct span bytes, unsigned hash)
{
	struct atom *atom = atom_private(bytes);

	if (!atom)
		return NULL;
	atom->interned = true;
	HASH_ADD_KEYPTR_BYHASHVALUE(hh, table, atom->bytes, atom->length, hash, atom);
	if (HASH_WAS_ADDED(atom))
		return atom;
	free(atom);
	return NULL;
}

struct atom *atom_intern(struct span bytes)
{
	struct atom *atom;
	unsigned hash;

	if (bytes.length == 0)
		bytes = span_of_text("");
	HASH_VALUE(bytes.bytes, bytes.length, hash);

	pthread_mutex_lock(&lock);
	HASH_FIND_BYHASHVALUE(hh, table, bytes.bytes, bytes.length, hash, atom);
	atom = atom ? atom_ref(atom) : add_locked(bytes, hash);
	pthread_mutex_unlock(&lock);
	return atom;
}

struct atom *atom_intern_text(const char *text)
{
	return atom_intern(span_of_text(text));
}

struct atom *atom_intern_buffer(struct buffer *buffer)
{
	struct atom *atom = buffer->failed ? NULL : atom_intern(buffer_span(buffer));

	buffer_free(buffer);
	return atom;
}

struct span atom_span(const struct atom *atom)
{
	return (struct span){atom->bytes, atom->length};
}

const char *atom_text(const struct atom *atom)
{
	return (const char *)atom->bytes;
}

struct atom *atom_ref(struct atom *atom)
{
	if (atom)
		atomic_fetch_add_explicit(&atom->references, 1, memory_order_relaxed);
	return atom;
}

static bool drop_unless_last(struct atom *atom)
{
	unsigned count = atomic_load(&atom->references);

	while (count > 1) {
		if (atomic_compare_exchange_weak(&atom->references, &count, count - 1))
			return true;
	}
	return false;
}

void atom_unref(struct atom *atom)
{
	bool last = true;

	if (!atom || drop_unless_last(atom))
		return;
	if (atom->interned) {
		pthread_mutex_lock(&lock);
		last = atomic_fetch_sub(&atom->references, 1) == 1;
		if (last)
			HASH_DELETE(hh, table, atom);
		pthread_mutex_unlock(&lock);
	}
	if (last)
		free(atom);
}

void atom_assign(struct atom **place, struct atom *atom)
{
	if (*place != atom)
		atom_move(place, atom_ref(atom));
}

void atom_move(struct atom **place, struct atom *atom)
{
	atom_unref(*place);
	*place = atom;
}
