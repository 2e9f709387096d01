/* pins.c - names the reasons for a pin. Threads: any. */
#include "pgsluice/session/pins.h"

#include <stdio.h>

#include "pgsluice/base/macros.h"

static const struct {
	enum pin pin;
	const char *text;
} reasons[] = {
	{PIN_TEMP, "temporary objects"},
	{PIN_ADVISORY, "advisory lock"},
	{PIN_CURSOR, "held cursor"},
	{PIN_LISTEN, "LISTEN"},
	{PIN_HIDDEN_STATEMENT, "statement prepared by a function"},
	{PIN_LARGE_STATEMENT, "statement too large to keep"},
	{PIN_LARGE_SETTINGS, "settings too large to keep"},
	{PIN_STICKY, "state that cannot be reset"},
	{PIN_UNREADABLE, "state that could not be read"},
};

void pins_describe(unsigned pins, char text[PINS_TEXT_SIZE])
{
	size_t length = 0;

	text[0] = '\0';
	for (size_t i = 0; i < ARRAY_LENGTH(reasons) && length < PINS_TEXT_SIZE; i++) {
		if (pins & reasons[i].pin)
			length += (size_t)snprintf(text + length, PINS_TEXT_SIZE - length, "%s%s",
			                           length ? ", " : "", reasons[i].text);
	}
}
