/* version.c - says what is running. Threads: any. */
#include "pgsluice/daemon/version.h"

#include <event2/event.h>
#include <libpq-fe.h>
#include <openssl/crypto.h>

#include "pgsluice/base/log.h"

/* 150004 is 15.4. */
#define LIBPQ_MAJOR_UNIT 10000

#define TEXT_SIZE 256

static void describe(char text[TEXT_SIZE], const char *gap)
{
	snprintf(text, TEXT_SIZE, "pgsluice %s%slibevent %s%s%s%slibpq %d.%d", PGSLUICE_VERSION,
	         gap, event_get_version(), gap, OpenSSL_version(OPENSSL_VERSION), gap,
	         PQlibVersion() / LIBPQ_MAJOR_UNIT, PQlibVersion() % LIBPQ_MAJOR_UNIT);
}

void version_write(FILE *out)
{
	char text[TEXT_SIZE];

	describe(text, "\n");
	fprintf(out, "%s\n", text);
}

void version_log(void)
{
	char text[TEXT_SIZE];

	describe(text, ", ");
	log_line(LEVEL_LOG, "process up: %s", text);
}
