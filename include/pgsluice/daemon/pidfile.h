/* pidfile.h - the file that holds our process id. A path of "" is no file. */
#pragma once

#include <sys/types.h>

#include "pgsluice/base/error.h"

/* Replaces a stale file. Fails if it names a live process, or is not a pidfile at all. */
bool pidfile_create(const char *path, struct error *err);

/* The same, but it may name that process too. */
bool pidfile_replace(const char *path, pid_t other, struct error *err);

/* If it names this process. */
void pidfile_remove(const char *path);
