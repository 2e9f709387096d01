/* script.h - reads the fuzzer's input as the steps of a few clients on the rig. */
#pragma once

#include "oracle.h"

#define ACTORS 4

/* Among settings, it excuses all. */
#define STRICT "; strict\n"

/* A step reads its arguments from the input. */
typedef void script_step(struct actor *actor, struct reader *input);

/*
 * The first byte chooses among the settings, which are lines for [pgsluice] and end in NULL. Each
 * further step is a byte that names an actor and one of the usual steps or of `more`.
 */
void script_play(struct reader *input, const char *const *settings, script_step *const *more,
                 size_t more_count);

bool script_may_have_listeners(void);

/* Has each client end its transaction, if it is in one, and closes the admin's connection. */
void script_wind_down(void);

/* Sends a command on an admin's connection to the console. */
void script_command(const char *command);
