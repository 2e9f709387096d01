/* process.h - what the process asks of the system. Threads: the control thread. */
#pragma once

#include "pgsluice/config/config.h"

/* First of all: keeps a closed stderr from becoming a client's socket, and the like. */
bool process_prepare(struct error *err);

/* Raises the limit on open files, as far as it may. */
void process_raise_descriptor_limit(const struct config *config);

/* With a warning if it is below what the configuration needs. */
void process_log_descriptor_limit(const struct config *config);

/* Whether the limit leaves room for those, and some to spare. */
bool process_has_descriptors(size_t for_connections, struct error *err);

/* Takes on the user, its group and its other groups, for good. "" stays as it is. */
bool process_become(const char *user, struct error *err);

/* Those that a reload could not read. */
void process_warn_about_unreadable_files(const struct config *config);

/* About those files, and about running as root. */
void process_warn_about_privileges(const struct config *config);
