/* openssl_failure.h - says why a call of OpenSSL has failed. Threads: any; each has its own. */
#pragma once

#include <stdbool.h>

struct openssl_failure {
	const char *reason; /* a constant */
	bool is_shortage;
};

/* Forgets earlier failures, so that they are not blamed for the next. */
void openssl_begin(void);

/* The cause of the latest failure on this thread, which is then forgotten. */
struct openssl_failure openssl_take_failure(void);
