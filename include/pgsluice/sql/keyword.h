/* keyword.h - the words of SQL and PL/pgSQL that the pooler tells apart. Threads: any. */
#pragma once

#include "pgsluice/base/buffer.h"

/* clang-format off */

/* Before "(" these name a function, as any other word does. */
#define PLAIN_KEYWORDS(X) \
	X(ABORT) X(ALTER) X(ATOMIC) X(BEGIN) X(CHECKPOINT) X(CLOSE) X(COMMENT) X(COMMIT) \
	X(COMMITTED) X(CONSTRAINTS) X(DEALLOCATE) X(DECLARE) X(DELETE) X(DISCARD) X(DROP) \
	X(EXTENSION) X(FUNCTION) X(GLOBAL) X(HOLD) X(IMPORT) X(ISOLATION) X(LANGUAGE) X(LEVEL) \
	X(LISTEN) X(LOAD) X(LOCAL) X(LOCK) X(MERGE) X(MOVE) X(NO) X(NOTIFY) X(ORDINALITY) \
	X(PREPARE) X(PROCEDURE) X(READ) X(REASSIGN) X(REFRESH) X(RELEASE) X(REPLACE) X(RESET) \
	X(REVOKE) X(ROLLBACK) X(SAVEPOINT) X(SECURITY) X(SEQUENCES) X(SERIALIZABLE) X(SESSION) \
	X(SHARE) X(SHOW) X(START) X(TEMP) X(TEMPORARY) X(TRANSACTION) \
	X(TRUNCATE) X(UNCOMMITTED) X(UNLISTEN) X(WORK) X(WRITE)

/* These are grammar when "(" or an expression follows. */
#define SYNTAX_KEYWORDS(X) \
	X(ALL) X(ANALYSE) X(ANALYZE) X(AS) X(CALL) X(CAST) X(CLUSTER) X(COPY) X(CREATE) X(CURSOR) \
	X(DEFERRABLE) X(DO) X(ELSE) X(END) X(EXECUTE) X(EXPLAIN) X(FETCH) X(FOR) X(FROM) X(GRANT) \
	X(INSERT) X(INTO) X(KEY) X(LOOP) X(NOT) X(ON) X(ONLY) X(OR) X(RECURSIVE) X(REINDEX) \
	X(REPEATABLE) X(SELECT) X(SET) X(TABLE) X(THEN) X(TIME) X(TO) X(TRUE) X(UPDATE) X(VACUUM) \
	X(STDIN) X(STDOUT) X(VALUES) X(VERBOSE) X(WITH)

#define KEYWORD_ENUMERATOR(word) KEYWORD_##word,

enum keyword {
	KEYWORD_NONE,
	PLAIN_KEYWORDS(KEYWORD_ENUMERATOR)
	KEYWORD_OTHER_SYNTAX, /* AND, IN, COALESCE, OVER and many more */
	SYNTAX_KEYWORDS(KEYWORD_ENUMERATOR)
	KEYWORD_COUNT,
};

/* clang-format on */

static inline bool keyword_is_syntax(enum keyword keyword)
{
	return keyword >= KEYWORD_OTHER_SYNTAX;
}

/* `word` is ASCII in any case, and `hash` is name_hash() of its lower case. */
enum keyword keyword_find(struct span word, uint64_t hash);
