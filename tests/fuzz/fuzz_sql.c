/* A text of SQL in any dialect: its tokens, shape, template, block edges and verdict. */
#include <stdlib.h>

#include "catalog.h"
#include "pgsluice/catalog/memo.h"
#include "pgsluice/sql/block.h"
#include "pgsluice/sql/shape.h"
#include "pgsluice/sql/template.h"

#define SHAPE_LIMIT 100
#define TIMES_TO_REMEMBER 8
#define LONGEST_ESCAPED_NAME (5 * SQL_NAME_SIZE)

static struct hazards *list;
static struct sql_dialect dialect;

static void check_value(const struct token *token)
{
	size_t room = token_text(token).length;
	uint8_t *value = malloc(room);
	char name[SQL_NAME_SIZE];
	size_t length = room;

	if (token_value(token, dialect, value, &length))
		CHECK(length <= room);
	if (token->kind == TOKEN_NAME && token_name(token, dialect, name) && !token->non_ascii)
		CHECK(token->hash == name_hash(span_of_text(name)));
	free(value);
}

/* Also writes the tokens with other things between them. False if it cannot be lexed. */
static bool check_tokens(struct span sql, struct buffer *respaced)
{
	const uint8_t *reached = sql.bytes;
	struct lexer lexer;
	struct token token;

	lexer_start(&lexer, sql, dialect);
	for (lexer_next(&lexer, &token); token.kind > TOKEN_UNSURE; lexer_next(&lexer, &token)) {
		CHECK(reached <= token.start && token.start < token.end &&
		      token.end <= sql.bytes + sql.length);
		if (token.kind == TOKEN_NAME || token.kind == TOKEN_STRING)
			check_value(&token);
		if (token.start > reached)
			buffer_append_text(respaced, " /* ' /* ; */ */ ");
		write_bytes(respaced, token_text(&token));
		reached = token.end;
	}

	uint8_t last = token.kind;

	lexer_next(&lexer, &token);
	CHECK(token.kind == last);
	return last == TOKEN_END;
}

static void check_verdict(const struct verdict *verdict, struct span sql)
{
	struct reader changes = reader_of(buffer_span(&verdict->setting_changes));
	struct setting_change change;
	size_t count;
	const struct reference *references = verdict_references(verdict, &count);

	for (size_t i = 0; i < count; i++) {
		const struct reference *each = &references[i];

		CHECK(each->start < each->end && each->end <= sql.length);
		CHECK(each->statement < verdict->statements &&
		      memchr(each->name, 0, SQL_NAME_SIZE));
		CHECK(each->kind != REFERENCE_PREPARE ||
		      (each->start < each->body_start && each->body_start <= each->end));
	}
	while (verdict_next_setting_change(&changes, &change))
		CHECK(is_printable(span_of_text(change.name)) &&
		      (*change.name != '\0') == (change.kind != SETTING_RESET_ALL));
	if (verdict->read == READ_PLAIN)
		CHECK(verdict->statements == 1 && !verdict->may_begin &&
		      !(verdict->effects & (EFFECTS_OF_STATE | EFFECT_DDL | EFFECT_COPY_IN)));
	if (verdict->kind != TEXT_OTHER)
		CHECK(verdict->statements == (verdict->kind != TEXT_EMPTY));
}

static void check_edges(const struct verdict *verdict, struct span sql)
{
	struct block_edges edges = block_edges_of(sql, dialect);

	if (verdict->kind == TEXT_BEGIN || verdict->kind == TEXT_START)
		CHECK(edges.first == BLOCK_OPENS && edges.last == BLOCK_OPENS &&
		      verdict->may_begin);
	if (verdict->kind == TEXT_COMMIT || verdict->kind == TEXT_ROLLBACK)
		CHECK(edges.first == BLOCK_ENDS && edges.last == BLOCK_ENDS);
	CHECK(edges.is_empty == (verdict->kind == TEXT_EMPTY));
}

/* Comments and spacing hide nothing, and neither does what comes before. */
static void check_disguises(const struct verdict *plain, struct span respaced)
{
	struct buffer longer = {0};
	struct verdict verdict;

	judge(list, respaced, dialect, &verdict);
	CHECK(verdict.effects == plain->effects && verdict.shape == plain->shape);
	CHECK(verdict.kind == plain->kind && verdict.read == plain->read);
	verdict_free(&verdict);

	buffer_append_text(&longer, "SELECT 1;");
	write_bytes(&longer, respaced);
	judge(list, buffer_span(&longer), dialect, &verdict);
	CHECK((verdict.effects & plain->effects) == plain->effects);
	CHECK(verdict.statements == plain->statements + 1);
	verdict_free(&verdict);
	buffer_free(&longer);
}

/* The template has the text's tokens, but for parameters that stand for the same values. */
static void check_template(struct span sql, struct span definition, struct reader values)
{
	struct reader tail = reader_of(definition);
	struct lexer lexers[2];
	struct token own;
	struct token made;
	uint16_t count = 0;

	lexer_start(&lexers[0], sql, dialect);
	lexer_start(&lexers[1], span_of_text(read_string(&tail)), dialect);
	read_u16(&values);

	uint16_t declared = read_u16(&values);

	do {
		lexer_next(&lexers[0], &own);
		lexer_next(&lexers[1], &made);

		struct span text = token_text(&own);

		if (made.kind != TOKEN_PARAMETER) {
			CHECK(own.kind == made.kind);
			CHECK(own.kind == TOKEN_END || span_equals(text, token_text(&made)));
			continue;
		}
		if (own.kind == TOKEN_STRING)
			text = (struct span){text.bytes + 1, text.length - 2};
		CHECK(token_parameter(&made) == ++count && span_equals(read_value(&values), text));
	} while (own.kind != TOKEN_END);
	CHECK(count == declared && read_u16(&tail) == count && tail.left == 4 * (size_t)count);
}

/* The text, with bytes of the input in each of its holes. */
static struct span refill(struct span sql, struct reader *input)
{
	struct buffer other = {0};
	struct pattern pattern;
	size_t copied = 0;

	pattern_start(&pattern, sql, dialect);
	pattern_add_holes(&pattern);
	for (uint16_t i = 0; i < pattern.count; i++) {
		struct span value = take_until(input, '\0');

		write_bytes(&other, span_after(span_first(sql, pattern.holes[i].start), copied));
		write_bytes(&other, value.length > 0 ? value : span_of_text("0"));
		copied = pattern.holes[i].end;
	}
	write_bytes(&other, span_after(sql, copied));

	struct span copy = copy_exactly(buffer_span(&other));

	buffer_free(&other);
	return copy;
}

static void check_memo(struct span sql, struct span other)
{
	struct memo *memo = memo_new();
	struct verdict recalled;
	struct verdict fresh;

	for (int i = 0; i < TIMES_TO_REMEMBER; i++) {
		memo_judge(memo, list, 1, sql, dialect, &recalled);
		verdict_free(&recalled);
	}
	memo_judge(memo, list, 1, other, dialect, &recalled);
	memo_free(memo);
	judge(list, other, dialect, &fresh);
	CHECK(recalled.effects == fresh.effects && recalled.shape == fresh.shape);
	CHECK(recalled.kind == fresh.kind && recalled.read == fresh.read);
	CHECK(recalled.statements == fresh.statements && recalled.adds_code == fresh.adds_code);
	CHECK(verdict_has_details(&recalled) == verdict_has_details(&fresh));
	verdict_free(&recalled);
	verdict_free(&fresh);
}

static void check_templates(const struct span *texts, size_t count)
{
	struct pattern last = {0};

	for (size_t i = 0; i < count; i++) {
		struct buffer definition = {0};
		struct buffer values = {0};

		if (template_write(&last, texts[i], dialect, &definition, &values))
			check_template(texts[i], buffer_span(&definition),
			               reader_of(buffer_span(&values)));
		buffer_free(&definition);
		buffer_free(&values);
	}
}

void fuzz(struct reader *input)
{
	uint8_t choice = read_u8(input);

	/* A message ends its text at a NUL. */
	struct span sql = copy_exactly(take_until(input, '\0'));
	struct buffer respaced = {0};
	struct buffer shape = {0};
	struct verdict verdict;

	if (!list)
		list = catalog_build(span_of_text(usual_catalog));
	dialect = (struct sql_dialect){(choice >> 1) % (SQL_ENCODING_PAIRS + 1), choice & 1};
	judge(list, sql, dialect, &verdict);
	check_verdict(&verdict, sql);
	check_edges(&verdict, sql);
	if (!check_tokens(sql, &respaced))
		CHECK(verdict.effects & EFFECT_UNKNOWN);
	else if (respaced.memory)
		check_disguises(&verdict, buffer_span(&respaced));

	shape_write(&shape, sql, dialect, SHAPE_LIMIT);
	CHECK(is_printable(buffer_span(&shape)) &&
	      buffer_length(&shape) <= SHAPE_LIMIT + LONGEST_ESCAPED_NAME);

	struct span other = refill(sql, input);

	check_memo(sql, other);
	check_templates((struct span[]){sql, other}, 2);

	verdict_free(&verdict);
	buffer_free(&respaced);
	buffer_free(&shape);
	free((void *)other.bytes);
	free((void *)sql.bytes);
}
