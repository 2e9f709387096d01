/* suggest.h - finds the name that a mistyped word was meant to be. For config/ alone. */
#pragma once

#include "pgsluice/base/error.h"

/* Start with {.typed = word}, then offer every valid name. */
struct suggestion {
	const char *typed;
	const char *nearest; /* NULL while none is near */
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);

/* Adds '; did you mean "x"?' to err if a name was near. Returns false. */
bool suggestion_append(const struct suggestion *suggestion, struct error *err);
