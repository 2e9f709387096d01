/* catalog.h - hazard lists from rows such as query.c describes, one a line, with "|" in each. */
#pragma once

#include "fuzz.h"
#include "pgsluice/catalog/hazards.h"

#define CATALOG_FINGERPRINT "1"

extern const char usual_catalog[];

/* NULL if a row is malformed. */
struct hazards *catalog_build(struct span rows);
