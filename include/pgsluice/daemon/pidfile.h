/* pidfile.h - the file that holds our process id. A path of "" is no file. */
#pragma once

#include "pgsluice/base/error.h"

/* Replaces a stale file. Fails if it names a live process, or is not a pidfile at all. */
bool pidfile_create(const char *path, struct error *err);

/* Only after pidfile_create() has succeeded. */
void pidfile_remove(const char *path);
