/*
 * role.h - whether a server is what its entry's target_session_attrs and max_replica_lag ask for.
 * Threads: any.
 */
#pragma once

#include "pgsluice/base/atom.h"
#include "pgsluice/config/database.h"
#include "pgsluice/pool/health.h"

struct role_facts {
	enum host_role role;
	bool is_read_only; /* by default_transaction_read_only */
};

enum fit {
	FIT_SUITS,
	FIT_FALLBACK, /* a primary, where a standby is preferred */
	FIT_NONE,
};

#define ROLE_STANDBY_PARAMETER "in_hot_standby"
#define ROLE_READ_ONLY_PARAMETER "default_transaction_read_only"

/* False, with nothing changed, if it lacks them: they came with PostgreSQL 14. */
bool role_read_parameters(const struct atom *reported, struct role_facts *facts);

/* The Query that fills in what the entry needs and is not known, or NULL. */
const char *role_question(const struct database_config *entry, const struct atom *reported,
                          const char *address, bool is_for_replication, int64_t now);

/* Takes its row, and notes the lag. False if it is malformed. */
bool role_read_answer(struct span row, const char *address, int64_t now, struct role_facts *facts);

/* The monitor's figure, or else one of ours from within `age`. NEVER if nothing bounds it. */
bool role_find_lag(const char *address, int64_t now, int64_t age, int64_t *lag);

/* An unknown role suits only an entry that takes any. `why` is set unless it suits. */
enum fit role_fit(const struct database_config *entry, struct role_facts facts, const char *address,
                  int64_t now, struct error *why);

const char *role_name(enum host_role role);
