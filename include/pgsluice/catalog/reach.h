/*
 * reach.h - what lies behind a name. For this folder only.
 *
 * Names go without their schemas, so no search_path matters and a thousand tenants' tables of one
 * name are one entry. A name is known by its hash: two that collide share their hazards.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/catalog/effect.h"

/* How a statement uses a name. */
enum role {
	ROLE_CALL,
	ROLE_ATTRIBUTE, /* t.name, which calls a function of one argument if there is no column */
	ROLE_READ,
	ROLE_WRITE, /* in addition to the read */

	/* Code that runs without being named. These go with KEY_NAMELESS. */
	ROLE_QUERY,       /* operators, casts, types and domains */
	ROLE_EVENT,       /* event triggers */
	ROLE_MAINTENANCE, /* any table's index expressions and TRUNCATE triggers */
	ROLE_COUNT,
};

#define KEY_NAMELESS 0
#define KEY_ANY_NON_ASCII 1 /* all such names at once, for when encodings differ */

/* Beside the bits of enum effect: what keeps a read from being plain. */
#define REACHES_FUNCTION (1U << 30)
#define REACHES_FOREIGN_TABLE (1U << 31)
#define REACHES_ANY (REACHES_FUNCTION | REACHES_FOREIGN_TABLE)

/*
 * A list deals its settings into this many groups, so that a set of them is one word.
 * When there are more settings than groups, a verdict names a few too many.
 */
#define SETTING_GROUPS 32

struct reach {
	uint32_t effects;
	uint32_t setting_groups;
};
