/* saslprep.h - normalises a password as PostgreSQL does before SCRAM. Threads: any. */
#pragma once

/*
 * A copy for crypto_free_text(), or NULL for lack of memory. It is unchanged if
 * the password is ASCII, is not UTF-8, or is one that SASLprep prohibits.
 */
char *saslprep(const char *password);
