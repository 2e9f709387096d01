/* secret.h - what is stored for a user, and what follows from it without PBKDF2. Threads: any. */
#pragma once

#include "pgsluice/auth/scram.h"

#define MD5_PREFIX "md5"
#define MD5_SALT_LENGTH 4

/* Of "md5" and its digits, with a NUL. */
#define MD5_TEXT_SIZE (sizeof(MD5_PREFIX) + MD5_HEX_LENGTH)

enum secret_kind {
	SECRET_NONE,
	SECRET_PLAIN,
	SECRET_MD5,
	SECRET_SCRAM,
};

struct secret {
	enum secret_kind kind;
	char *user; /* owned */
	char *text; /* owned */

	/* SECRET_SCRAM fills these, but for keys.client. A login may fill them for the others. */
	struct scram_salting salting;
	struct scram_keys keys;
};

/* NULL and "" are SECRET_NONE. Whatever is neither of the two hashed forms is a password. */
enum secret_kind secret_kind_of(const char *text);

/* 0 unless it is a SCRAM secret. Accepts NULL. */
int secret_iterations_of(const char *text);

/* False for lack of memory. Either way, follow it with secret_clear(). */
bool secret_init(struct secret *secret, const char *user, const char *text);

/* Wipes it and frees what it owns. */
void secret_clear(struct secret *secret);

/* "md5" and the digits of md5(text + salt). With the user name as salt, an md5 secret. */
bool secret_md5_text(const char *text, struct span salt, char result[MD5_TEXT_SIZE],
                     struct error *err);

/* The answer to AuthenticationMD5Password. Meaningful for plain and md5 secrets. */
bool secret_md5_answer(const struct secret *secret, struct span salt, char answer[MD5_TEXT_SIZE],
                       struct error *err);
