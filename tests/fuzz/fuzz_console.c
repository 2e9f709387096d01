/*
 * Any bytes on the console of a pooler that has clients. The replies are whole messages in UTF-8,
 * and a user who may only read changes nothing.
 */
#include <locale.h>
#include <stdlib.h>

#include "pgsluice/admin/grammar.h"
#include "rig.h"

static const char ini[] = "[databases]\n"
			  "shop = host=127.0.0.1 sslmode=disable password=" PASSWORD " user=owner\n"
			  "[pgsluice]\n"
			  "workers = 1\n"
			  "pool_mode = transaction\n"
			  "default_pool_size = 1\n"
			  "auth_type = trust\n"
			  "auth_file = users\n"
			  "admin_users = admin\n"
			  "stats_users = reader\n";

/* Words that are quoted again mean the same. */
static void check_grammar(const char *query)
{
	struct buffer quoted = {0};
	struct words words;
	struct words again;

	if (grammar_split(query, &words) != GRAMMAR_VALID)
		return;
	for (size_t i = 0; i < words.count; i++) {
		write_u8(&quoted, '"');
		for (const char *byte = words.word[i]; *byte; byte++)
			buffer_append(&quoted, *byte == '"' ? "\"\"" : byte, 1 + (*byte == '"'));
		buffer_append_text(&quoted, "\" ");
	}
	CHECK(grammar_split(buffer_text(&quoted), &again) == GRAMMAR_VALID);
	CHECK(again.count == words.count);
	for (size_t i = 0; i < GRAMMAR_MOST_WORDS; i++)
		CHECK(strcmp(words.word[i], again.word[i]) == 0);
	buffer_free(&quoted);
}

/* A type and a text that ends at a newline, or "=" and bytes that have no frame. */
static void write_requests(struct buffer *out, struct reader *input)
{
	while (input->left > 0) {
		uint8_t type = read_u8(input);
		struct span body = take_until(input, '\n');

		if (type == 'Q') {
			char *query = copy_as_text(body);

			check_grammar(query);
			write_query(out, query);
			free(query);
		} else if (type == '=') {
			write_bytes(out, body);
		} else {
			write_message(out, type, body);
		}
	}
}

static void check_report(struct span body)
{
	CHECK(strlen(report_field(body, 'C')) == 5 && *report_field(body, 'M'));
	CHECK(mbstowcs(NULL, report_field(body, 'M'), 0) != (size_t)-1);
}

static void check_row(struct span body)
{
	struct reader row = reader_of(body);

	for (uint16_t count = read_u16(&row); count > 0; count--)
		read_value(&row);
	CHECK(reader_done(&row));
}

static void check_replies(struct span heard, struct span sent)
{
	struct reader replies = reader_of(heard);
	struct span body;
	uint8_t type;

	while (take_message(&replies, &type, &body)) {
		CHECK(type && strchr("RSKZTDCENIt123ns", type));
		if (type == 'E' || type == 'N')
			check_report(body);
		if (type == 'D')
			check_row(body);
	}
	CHECK(reader_done(&replies));
	CHECK(!holds_bytes(heard, LITERAL(PASSWORD)) || holds_bytes(sent, LITERAL(PASSWORD)));
}

void fuzz(struct reader *input)
{
	static const struct config *config;
	static struct span files[FILE_COUNT];
	struct peer *console = &rig.clients[0];
	struct peer *busy = &rig.clients[1];
	struct peer *waiting = &rig.clients[2];
	bool is_admin = read_u8(input) & 1;
	struct span sent = {input->next, input->left};

	if (!config) {
		CHECK(setlocale(LC_CTYPE, "C.UTF-8"));
		files[FILE_INI] = span_of_text(ini);
		files[FILE_USERS] = span_of_text("\"admin\" \"\"\n\"reader\" \"\"\n");
		config = files_load(files);
	}
	rig_start(config, files);
	rig_log_in(busy, "shop", "reader", "\xff");
	write_query(&busy->unsent, "BEGIN; SELECT pg_advisory_lock(1)");
	rig_log_in(waiting, "shop", "admin", NULL);
	rig_log_in(console, "pgbouncer", is_admin ? "admin" : "reader", NULL);
	write_requests(&console->unsent, input);
	rig_settle();
	CHECK(is_admin || (rig.orders == 0 && !busy->has_ended && !waiting->has_ended));

	/* Commands that wait can end now. */
	rig_close(busy);
	rig_pass_time(SECOND);
	rig_pass_time(SECOND);
	check_replies(buffer_span(&console->received), sent);
	if (!is_admin)
		rig_check_recovery("shop", "reader");
	rig_stop();
}
