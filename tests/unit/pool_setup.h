/* pool_setup.h - what every test of the pools needs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/base/log.h"
#include "pgsluice/pool/control.h"

#include <cmocka.h>

/* `sections` goes on after [pgbouncer], and so begins with settings. */
static inline const struct config *config_of(const char *sections)
{
	char path[] = "/tmp/pgsluice-pool-XXXXXX";
	int fd = mkstemp(path);
	struct error err;

	assert_true(fd >= 0);
	assert_true(dprintf(fd, "[pgbouncer]\nauth_type = trust\n%s\n", sections) > 0);
	close(fd);

	const struct config *config = config_load(path, &err);
	unlink(path);
	assert_string_equal(config ? "" : err.text, "");
	return config;
}

static inline void start_registry(const struct pool_driver *driver, unsigned workers,
                                  const char *sections, int64_t now)
{
	const struct config *config = config_of(sections);
	struct error err;

	log_configure(false, true);
	assert_true(registry_start(driver, workers, config, now, &err));
	config_unref(config);
}

static inline void reload_at(const char *sections, int64_t now)
{
	const struct config *config = config_of(sections);
	struct error err;

	assert_true(registry_reconfigure(config, now, &err));
	config_unref(config);
}

/* From 0 to bound - 1. */
static inline unsigned draw(uint64_t *seed, unsigned bound)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return (unsigned)(*seed >> 33) % bound;
}
