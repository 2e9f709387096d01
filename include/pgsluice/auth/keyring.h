/*
 * keyring.h - the SCRAM keys that the process remembers.
 *
 * Keys are filed under a digest of all that decides them, so a changed secret
 * never finds old ones. Threads: any, after keyring_init().
 */
#pragma once

#include "pgsluice/auth/scram.h"

/* Of each shelf. Past it, the keys that have been unused longest are wiped. */
#define KEYRING_CAPACITY 65536

/* Apart, so that keys which can be computed again never push out those which cannot. */
enum keyring_shelf {
	KEYRING_DERIVED,  /* from a password, by PBKDF2 */
	KEYRING_REVEALED, /* by a client's login against a SCRAM secret */
	KEYRING_SHELF_COUNT,
};

struct keyring_label {
	enum keyring_shelf shelf;
	struct digest digest;
};

bool keyring_init(struct span seed, struct error *err);

/* Keyed by the seed. */
bool keyring_digest_name(const char *user, struct digest *digest, struct error *err);

/* The salt to show for a user who has no SCRAM secret. The name and the seed decide it. */
bool keyring_invent_salt(const char *user, struct scram_salting *salting, struct error *err);

bool keyring_label_password(const char *password, const struct scram_salting *salting,
                            struct keyring_label *label, struct error *err);
bool keyring_label_secret(const char *secret, struct keyring_label *label, struct error *err);

/* `keys` may be NULL. */
bool keyring_find(const struct keyring_label *label, struct scram_keys *keys);

/* False for lack of memory. */
bool keyring_keep(const struct keyring_label *label, const struct scram_keys *keys);

/* For a live upgrade. The new process takes the pepper before it makes any label. */
struct span keyring_pepper(void);
bool keyring_take_pepper(struct span bytes);

/* Visits all keys, or those that have been used since the last export, under the lock. */
void keyring_export(bool all, void (*visit)(const struct keyring_label *label,
                                            const struct scram_keys *keys));

/* The bytes of a label's digest and of its keys. False if they are not, or for lack of memory. */
bool keyring_import(unsigned shelf, struct span digest, struct span keys);
