/* version.h - the versions of pgsluice and of the libraries that it runs with. */
#pragma once

#include <stdio.h>

/* One a line. The first is what SHOW VERSION gives, which scripts take for PgBouncer's. */
void version_write(FILE *out);

/* The "process up" line. */
void version_log(void);
