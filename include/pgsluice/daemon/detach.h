/* detach.h - going into the background, for -d. Threads: the first, before there are others. */
#pragma once

#include "pgsluice/base/error.h"

/*
 * Returns in a child that has a session of its own. The parent exits with 0 at
 * detach_finish(), or with 1 if the child ends first.
 */
bool detach_begin(struct error *err);

/* Lets go of the terminal and the parent. Does nothing without detach_begin(). */
void detach_finish(void);
