/*
 * error.h - why something failed.
 *
 * The function that fails explains; the caller that decides logs, once.
 * Every fail function returns false, so that `return fail(...)` reads well.
 */
#pragma once

#include <stdbool.h>

#include "pgsluice/base/macros.h"

#define SQLSTATE_CONNECTION_FAILURE "08006"
#define SQLSTATE_PROTOCOL_VIOLATION "08P01"
#define SQLSTATE_FAILED_TRANSACTION "25P02"
#define SQLSTATE_NOT_SUPPORTED "0A000"
#define SQLSTATE_OUT_OF_MEMORY "53200"
#define SQLSTATE_CONFIGURED_LIMIT "53400"
#define SQLSTATE_OVERLOADED "53S02"
#define SQLSTATE_QUEUE_FULL "53S03"
#define SQLSTATE_LIMIT_EXCEEDED "54000"
#define SQLSTATE_QUERY_CANCELED "57014"
#define SQLSTATE_ADMIN_SHUTDOWN "57P01"

struct error {
	char sqlstate[6]; /* for the client, if it is told */
	char text[506];   /* cut if longer; never holds a secret */
};

/* The SQLSTATE is 08P01, which PgBouncer gives to all of its own errors. */
PRINTF_LIKE(2) bool fail(struct error *err, const char *format, ...);
PRINTF_LIKE(3) bool fail_as(struct error *err, const char *sqlstate, const char *format, ...);

/* Appends the system's reason for errno. */
PRINTF_LIKE(2) bool fail_errno(struct error *err, const char *format, ...);

bool fail_out_of_memory(struct error *err);

/* Puts "<prefix>: " before the reason that err already holds. */
PRINTF_LIKE(2) bool fail_within(struct error *err, const char *format, ...);
