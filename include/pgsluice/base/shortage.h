/* shortage.h - tells this process's own lack of memory or descriptors from a peer's failure. */
#pragma once

#include "pgsluice/base/error.h"

/* What fail_errno() gives to such an errno. */
#define SQLSTATE_LACK_OF_RESOURCES "53000"

bool errno_is_shortage(int number);

/* For an error that we have made. One that a server has reported speaks of that server. */
bool error_is_shortage(const struct error *err);
