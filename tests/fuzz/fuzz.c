/* fuzz.c - libFuzzer's entry points, and cryptography that is quick and repeats itself. */
#include "fuzz.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/auth/auth.h"
#include "pgsluice/auth/crypto.h"
#include "pgsluice/base/log.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

bool is_tracing;
static uint32_t randomness;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct error err;

	(void)argc;
	(void)argv;
	is_tracing = getenv("FUZZ_TRACE") != NULL;
	log_configure(is_tracing, !is_tracing);
	signal(SIGPIPE, SIG_IGN);

	/* Or libpq would take its defaults from there. */
	clearenv();
	CHECK(auth_init(span_of_text("seed"), &err));
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	struct reader input = reader_of((struct span){bytes, length});

	randomness = 1;
	fuzz(&input);
	return 0;
}

REPLACE(bool, crypto_random, void *bytes, size_t length, struct error *err)
{
	(void)err;
	for (size_t i = 0; i < length; i++) {
		randomness = randomness * 1664525 + 1013904223;
		((uint8_t *)bytes)[i] = (uint8_t)(randomness >> 24);
	}
	return true;
}

/* The count still decides the result. */
REPLACE(bool, crypto_pbkdf2, const char *password, struct span salt, int iterations,
        struct digest *result, struct error *err)
{
	struct span parts[] = {
		span_of_text(password), salt, {(const uint8_t *)&iterations, sizeof(iterations)}};

	CHECK(iterations > 0 && iterations <= AUTH_MOST_ITERATIONS);
	return crypto_sha256_parts(parts, ARRAY_LENGTH(parts), result, err);
}

void check_failed(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
	abort();
}

struct span take_until(struct reader *input, char separator)
{
	const uint8_t *end = input->left ? memchr(input->next, separator, input->left) : NULL;
	struct span taken = read_bytes(input, end ? (size_t)(end - input->next) : input->left);

	read_bytes(input, end != NULL);
	return taken;
}

struct span take_some(struct reader *input)
{
	size_t length = read_u8(input);

	return read_bytes(input, length < input->left ? length : input->left);
}

bool take_message(struct reader *input, uint8_t *type, struct span *body)
{
	struct reader ahead = *input;

	*type = read_u8(&ahead);
	*body = read_bytes(&ahead, read_u32(&ahead) - 4);
	if (!ahead.failed)
		*input = ahead;
	return !ahead.failed;
}

struct span copy_exactly(struct span bytes)
{
	uint8_t *copy = malloc(bytes.length ? bytes.length : 1);

	CHECK(copy);
	if (bytes.length > 0)
		memcpy(copy, bytes.bytes, bytes.length);
	return (struct span){copy, bytes.length};
}

char *copy_as_text(struct span bytes)
{
	char *text = bytes.length ? strndup((const char *)bytes.bytes, bytes.length) : strdup("");

	CHECK(text);
	return text;
}

void write_columns(struct buffer *out, struct span columns)
{
	struct reader reader = reader_of(columns);
	uint16_t count = 1;

	for (size_t i = 0; i < columns.length; i++)
		count += columns.bytes[i] == '|';
	write_u16(out, count);
	while (count-- > 0)
		write_value(out, take_until(&reader, '|'));
}

bool holds_bytes(struct span bytes, struct span part)
{
	return bytes.bytes && memmem(bytes.bytes, bytes.length, part.bytes, part.length);
}

bool is_printable(struct span bytes)
{
	for (size_t i = 0; i < bytes.length; i++) {
		if (bytes.bytes[i] < ' ' || bytes.bytes[i] > '~')
			return false;
	}
	return true;
}

struct error *unexplained(struct error *err)
{
	memset(err, 0, sizeof(*err));
	return err;
}

void check_explained(const struct error *err)
{
	CHECK(strnlen(err->sqlstate, sizeof(err->sqlstate)) == sizeof(err->sqlstate) - 1);
	CHECK(err->text[0] && memchr(err->text, '\0', sizeof(err->text)));
}
