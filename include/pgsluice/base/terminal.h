/* terminal.h - the characters that a terminal obeys instead of showing. Threads: any. */
#pragma once

#include <stddef.h>

/* The bytes of the control character that begins here, or 0. U+0080 to U+009F take two. */
static inline size_t control_length(const char *text)
{
	const unsigned char *at = (const unsigned char *)text;

	if (at[0] == 0xc2)
		return at[1] >= 0x80 && at[1] <= 0x9f ? 2 : 0;
	return at[0] < ' ' || at[0] == 0x7f;
}
