/*
 * decoy.h - what a user who has no secret is made to look like.
 *
 * The kind of a secret shows in how its user is asked for a password, and in how
 * long the answer takes. So an unknown name borrows the look of a real secret,
 * the same one each time. A look is what secret_iterations_of() gives.
 * Threads: any.
 */
#pragma once

/* A number that the name decides, and that no peer can work out. */
unsigned decoy_draw(const char *user);

/* auth_query has returned this secret. */
void decoy_note(const char *secret);

/* The look of one of those; or before the first, of what PostgreSQL stores by default. */
int decoy_noted_look(unsigned draw);
