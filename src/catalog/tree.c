/*
 * tree.c - reads the arguments of set_config() in a stored expression or query. A call looks like
 *
 *   {FUNCEXPR :funcid 2078 ... :args ({CONST ... :constvalue 9 [ 36 0 0 0 97 46 ... ]} {...} {...})
 *
 * Threads: any.
 */
#include "pgsluice/catalog/scan.h"

#define VARLENA_HEADER_SIZE 4
#define LONGEST_CONSTANT 260
#define ARGUMENT_COUNT 3

/* Each call is read to its end, so nested ones are read again. */
#define MOST_READS_PER_BYTE 8

static bool skip_past(struct span *text, const char *marker)
{
	size_t length = strlen(marker);
	const uint8_t *found = memmem(text->bytes, text->length, marker, length);
	size_t step = found ? (size_t)(found - text->bytes) + length : text->length;

	*text = (struct span){text->bytes + step, text->length - step};
	return found;
}

/* The inside of the next {...}. Names within have their braces escaped. */
static struct span take_node(struct span *text)
{
	size_t length = 0;

	skip_past(text, "{");
	for (size_t depth = 1; length < text->length; length++) {
		uint8_t byte = text->bytes[length];

		if (byte == '\\' && length + 1 < text->length)
			length++;
		else if (byte == '{')
			depth++;
		else if (byte == '}' && --depth == 0)
			break;
	}

	struct span node = {text->bytes, length};

	*text = (struct span){text->bytes + length, text->length - length};
	return node;
}

/* Returns how many bytes the value has; 0 if the node is NULL, too long or no constant. */
static size_t read_constant(struct span node, uint8_t value[LONGEST_CONSTANT])
{
	size_t length = 0;
	unsigned number = 0;
	bool negative = false;

	if (node.length < strlen("CONST ") || memcmp(node.bytes, "CONST ", strlen("CONST ")) != 0 ||
	    !skip_past(&node, "[ "))
		return 0;
	for (size_t i = 0; i < node.length && length < LONGEST_CONSTANT; i++) {
		if (node.bytes[i] == ']')
			return length;
		if (node.bytes[i] == '-') {
			negative = true;
		} else if (node.bytes[i] != ' ') {
			number = number * 10 + node.bytes[i] - '0';
		} else {
			value[length++] = (uint8_t)(negative ? 0 - number : number);
			number = 0;
			negative = false;
		}
	}
	return 0;
}

static void add_call(struct verdict *out, struct span *call)
{
	struct span arguments[ARGUMENT_COUNT];
	uint8_t value[LONGEST_CONSTANT];

	skip_past(call, " :args (");
	for (size_t i = 0; i < ARGUMENT_COUNT; i++)
		arguments[i] = take_node(call);

	/* A Boolean is written as a whole word, in the server's byte order. */
	size_t length = read_constant(arguments[2], value);
	bool is_local = memchr(value, 1, length);

	length = read_constant(arguments[0], value);
	if (length > VARLENA_HEADER_SIZE)
		setting_add(
			out,
			(struct span){value + VARLENA_HEADER_SIZE, length - VARLENA_HEADER_SIZE},
			is_local);
	else
		out->effects |= is_local ? EFFECT_CONTEXT : EFFECT_SETTINGS | EFFECT_UNKNOWN;
}

void tree_add_settings(struct verdict *out, struct span tree)
{
	size_t length = tree.length;
	size_t bytes_read = 0;

	while (skip_past(&tree, " :funcid " SET_CONFIG_OID " ")) {
		struct span call = tree;

		if (bytes_read / MOST_READS_PER_BYTE > length) {
			out->effects |= EFFECT_UNKNOWN;
			return;
		}
		add_call(out, &call);
		bytes_read += tree.length - call.length;
	}
}
