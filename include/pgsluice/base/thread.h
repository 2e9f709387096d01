/* thread.h - starts a thread that takes no signals. */
#pragma once

#include <pthread.h>

#include "pgsluice/base/error.h"

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                  struct error *err);
