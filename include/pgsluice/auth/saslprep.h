/* saslprep.h - normalises a password as PostgreSQL does before SCRAM. Threads: any. */
#pragma once

/* In bytes. The time that normalising takes can grow with the square of the length. */
#define SASLPREP_LONGEST 4096

/*
 * A copy for crypto_free_text(), or NULL for lack of memory. It is unchanged if
 * the password is ASCII, too long, not UTF-8, or one that SASLprep prohibits.
 */
char *saslprep(const char *password);
