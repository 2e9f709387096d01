/*
 * fuzz.h - what the fuzz targets share. Each fuzz_NAME.c defines fuzz().
 *
 * The Makefile has the linker put each __wrap_ function of this folder in place of the real one.
 * That of a target holds for it alone.
 */
#pragma once

#include "pgsluice/wire/messages.h"

#define REPLACE(type, name, ...)                                                                   \
	type __real_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__)

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))

_Noreturn void check_failed(const char *condition, const char *file, int line);

/* Unlike any word of the product. */
#define PASSWORD "qzjxkwv"

void fuzz(struct reader *input);

/* With FUZZ_TRACE in the environment, the log and the dialogues go to stderr. */
extern bool is_tracing;

/* Up to the separator, which is dropped, or else to the end. */
struct span take_until(struct reader *input, char separator);

/* A length byte, and that many bytes or as many as are left. */
struct span take_some(struct reader *input);

/* Takes a typed message if the whole of one is there. */
bool take_message(struct reader *input, uint8_t *type, struct span *body);

/* Copies with no room to spare, so that an overrun is seen. The caller frees them. */
struct span copy_exactly(struct span bytes);
char *copy_as_text(struct span bytes);

/* Appends the body of a DataRow, from columns with "|" between. */
void write_columns(struct buffer *out, struct span columns);

#define LITERAL(text) ((struct span){(const uint8_t *)(text), sizeof(text) - 1})

bool holds_bytes(struct span bytes, struct span part);
bool is_printable(struct span bytes);

/* Empties it, so that check_explained() can tell whether a failure has filled it in. */
struct error *unexplained(struct error *err);
void check_explained(const struct error *err);
