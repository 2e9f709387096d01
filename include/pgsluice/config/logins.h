/* logins.h - how each client of a snapshot is to log in. Threads: any may ask. */
#pragma once

#include "pgsluice/config/hba.h"

/* NULL if no hba rule matches. */
const struct login_method *config_login_method(const struct config *config,
                                               const struct login_facts *facts);

/* The rest is for config/ alone. */

struct config_draft;

/* After auth_file: reads the hba and ident files, and names whatever cannot work. */
bool draft_prepare_logins(struct config_draft *draft);

void config_free_logins(struct config *config);
