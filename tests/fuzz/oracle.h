/*
 * oracle.h - checks what a client hears against a direct connection.
 *
 * Whatever a client sends also goes to a model backend of its own. It must hear from the pooler
 * what it would from that direct connection, unless it has been excused.
 */
#pragma once

#include "rig.h"

struct actor {
	unsigned number;
	struct peer *peer;
	struct backend direct;
	struct buffer expected; /* the outline of the replies that it has not had yet */
	uint8_t key[8];         /* from BackendKeyData */
	bool owes_copy_end;
	bool may_listen;
	bool is_excused;
};

/* Before each input. */
void oracle_start(void);

/* What the script has done. */
void oracle_note_sent(struct actor *actor, struct span bytes);
void oracle_note_reconnect(void);

/* Those who come later too. */
void oracle_excuse_all(void);
bool oracle_excuses(const struct actor *actor);

/* Takes the whole messages that the actor has received, and aborts at one that is wrong. */
void oracle_check(struct actor *actor);
bool oracle_awaits_replies(const struct actor *actor);

/* Its connection has closed. It may arrive again, as a new client. */
void oracle_forget(struct actor *actor);
