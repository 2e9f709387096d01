/* openssl_failure.c - says why a call of OpenSSL has failed. Threads: any; each has its own. */
#include "pgsluice/net/openssl_failure.h"

#include <errno.h>
#include <openssl/err.h>
#include <string.h>

void openssl_begin(void)
{
	ERR_clear_error();
	errno = 0;
}

struct openssl_failure openssl_take_failure(void)
{
	/* OpenSSL often reports only what followed from a failed allocation, or nothing at all. */
	bool lacks_memory = errno == ENOMEM;
	unsigned long first = ERR_peek_error();
	const char *reason = ERR_SYSTEM_ERROR(first) ? strerrordesc_np(ERR_GET_REASON(first))
	                                             : ERR_reason_error_string(first);

	for (unsigned long each; (each = ERR_get_error()) != 0;)
		lacks_memory |= ERR_GET_REASON(each) == ERR_R_MALLOC_FAILURE;
	errno = 0;
	if (lacks_memory)
		return (struct openssl_failure){"out of memory", true};
	return (struct openssl_failure){reason ? reason : "OpenSSL gives no reason", false};
}
