/*
 * switches.h - what lasts of each database through a live upgrade: PAUSE with its TIMEOUT,
 * DISABLE, and the hazard list. Threads: the control thread.
 */
#pragma once

#include "pgsluice/session/record.h"

/* Sends the successor a DATABASE for each that has any, and last one for the global pause. */
bool switches_send(struct error *err);

bool switches_take(const struct record *record, struct error *err);
