/* version.c - says what is running. Threads: any. */
#include "pgsluice/daemon/version.h"

#include <event2/event.h>
#include <libpq-fe.h>
#include <openssl/crypto.h>

#include "pgsluice/admin/dialogue.h"
#include "pgsluice/base/log.h"

/* 150004 is 15.4. */
#define LIBPQ_MAJOR_UNIT 10000

#define TEXT_SIZE 256

#ifdef WITH_SYSTEMD
#define SYSTEMD_SUPPORT "systemd: yes"
#else
#define SYSTEMD_SUPPORT "systemd: no"
#endif

static void describe(char text[TEXT_SIZE], const char *gap)
{
	snprintf(text, TEXT_SIZE,
	         "PgBouncer %s (pgsluice %s)%slibevent %s%stls: %s%slibpq %d.%d%s%s",
	         CONSOLE_PGBOUNCER_VERSION, PGSLUICE_VERSION, gap, event_get_version(), gap,
	         OpenSSL_version(OPENSSL_VERSION), gap, PQlibVersion() / LIBPQ_MAJOR_UNIT,
	         PQlibVersion() % LIBPQ_MAJOR_UNIT, gap, SYSTEMD_SUPPORT);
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
