/* decimal.c - reads a number from bytes that need not end in NUL. Threads: any. */
#include "pgsluice/base/decimal.h"

int64_t decimal_read(struct span text, int64_t most)
{
	int64_t number = 0;

	for (size_t i = 0; i < text.length; i++) {
		int digit = text.bytes[i] - '0';

		if (digit < 0 || digit > 9 || number > most / 10 || 10 * number > most - digit)
			return -1;
		number = 10 * number + digit;
	}
	return text.length > 0 ? number : -1;
}
