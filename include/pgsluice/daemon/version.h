/* version.h - the versions of pgsluice and of the libraries that it runs with. */
#pragma once

#include <stdio.h>

/* One a line, pgsluice first. */
void version_write(FILE *out);

/* The "process up" line. */
void version_log(void);
