/* pins.h - the kinds of state that cannot move, and so keep a client on its server. */
#pragma once

#include <stddef.h>

enum pin {
	PIN_TEMP = 1 << 0,
	PIN_ADVISORY = 1 << 1,
	PIN_CURSOR = 1 << 2,
	PIN_LISTEN = 1 << 3,
	PIN_HIDDEN_STATEMENT = 1 << 4,
	PIN_LARGE_STATEMENT = 1 << 5,
	PIN_STICKY = 1 << 6,
	PIN_UNREADABLE = 1 << 7,
	PIN_LARGE_SETTINGS = 1 << 8, /* comes with PIN_STICKY, and says why */
};

#define PINS_TEXT_SIZE 256

/* Such as "temporary objects, advisory lock". */
void pins_describe(unsigned pins, char text[PINS_TEXT_SIZE]);
