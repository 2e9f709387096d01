/* extended.c - the console's statements and portals. No sockets. Threads: the control thread. */
#include "pgsluice/admin/extended.h"

#include <stdlib.h>

#include "pgsluice/admin/command.h"
#include "pgsluice/wire/messages.h"
#include "pgsluice/wire/writer.h"

/* A statement or a portal. */
struct shelved {
	LIST_ENTRY(shelved) link;
	size_t size;
	const char *query;
	struct span formats; /* of a portal's results, as in Bind */

	/* A portal's rows are made once, for Describe and Execute alike. */
	struct table table;
	bool has_run;

	char name[];
};

struct kind {
	const char *noun;
	const char *missing; /* the SQLSTATEs */
	const char *duplicate;
	unsigned most;
};

static const struct kind statement_kind = {"prepared statement", "26000", "42P05",
                                           EXTENDED_MOST_STATEMENTS};
static const struct kind portal_kind = {"portal", "34000", "42P03", EXTENDED_MOST_PORTALS};

static struct shelved *find(const struct shelf *shelf, const char *name)
{
	struct shelved *item;

	LIST_FOREACH(item, &shelf->items, link) {
		if (strcmp(item->name, name) == 0)
			break;
	}
	return item;
}

const char *shelf_query(const struct shelf *shelf, const char *name)
{
	const struct shelved *item = find(shelf, name);

	return item ? item->query : NULL;
}

static void discard(struct shelf *shelf, struct shelved *item)
{
	if (!item)
		return;
	LIST_REMOVE(item, link);
	shelf->count--;
	shelf->bytes -= item->size;
	table_free(&item->table);
	free(item);
}

void shelf_clear(struct shelf *shelf)
{
	for (struct shelved *item = LIST_FIRST(&shelf->items), *next; item; item = next) {
		next = LIST_NEXT(item, link);
		discard(shelf, item);
	}
}

void shelf_write_parses(const struct shelf *statements, struct buffer *out)
{
	const struct shelved *item;

	LIST_FOREACH(item, &statements->items, link) {
		size_t mark = write_begin(out, 'P');

		write_string(out, item->name);
		write_string(out, item->query);
		write_u16(out, 0);
		write_end(out, mark);
	}
}

static bool put(struct shelf *shelf, const struct kind *kind, const char *name, const char *query,
                struct span formats, struct error *err)
{
	size_t name_size = strlen(name) + 1;
	size_t query_size = strlen(query) + 1;
	size_t size = name_size + query_size + formats.length;

	if (*name && find(shelf, name))
		return fail_as(err, kind->duplicate, "%s \"%.63s\" already exists", kind->noun,
		               name);
	discard(shelf, find(shelf, name));
	if (shelf->count >= kind->most || shelf->bytes + size > EXTENDED_MOST_BYTES)
		return fail_as(err, SQLSTATE_LIMIT_EXCEEDED,
		               "a console client may have at most %u %ss, of %zu bytes in all",
		               kind->most, kind->noun, EXTENDED_MOST_BYTES);

	struct shelved *item = calloc(1, sizeof(*item) + size);

	if (!item)
		return fail_out_of_memory(err);
	memcpy(item->name, name, name_size);
	item->query = memcpy(item->name + name_size, query, query_size);
	item->formats.bytes =
		memcpy(item->name + name_size + query_size, formats.bytes, formats.length);
	item->formats.length = formats.length;
	item->size = size;
	LIST_INSERT_HEAD(&shelf->items, item, link);
	shelf->count++;
	shelf->bytes += size;
	return true;
}

static struct shelved *need(const struct shelf *shelf, const struct kind *kind, const char *name,
                            struct error *err)
{
	struct shelved *item = find(shelf, name);

	if (!item)
		fail_as(err, kind->missing, "%s \"%.63s\" does not exist", kind->noun, name);
	return item;
}

static bool is_whole(const struct reader *body, struct request *request)
{
	return reader_done(body) || fail(&request->error, "invalid message format");
}

static bool takes_no_parameters(uint16_t count, struct request *request)
{
	return count == 0 || fail_as(&request->error, SQLSTATE_NOT_SUPPORTED,
	                             "console commands take no parameters");
}

static bool on_parse(struct request *request, struct reader *body)
{
	const char *name = read_string(body);
	const char *query = read_string(body);

	if (!takes_no_parameters(read_u16(body), request) || !is_whole(body, request) ||
	    !put(&request->dialogue->statements, &statement_kind, name, query, span_of_text(""),
	         &request->error))
		return false;
	write_header(request->out, '1', 0);
	return true;
}

static bool on_bind(struct request *request, struct reader *body)
{
	struct dialogue *dialogue = request->dialogue;
	const char *name = read_string(body);
	const char *statement_name = read_string(body);

	read_bytes(body, 2 * (size_t)read_u16(body));
	if (!takes_no_parameters(read_u16(body), request))
		return false;

	struct span formats = read_bytes(body, 2 * (size_t)read_u16(body));

	if (!is_whole(body, request))
		return false;

	const struct shelved *statement =
		need(&dialogue->statements, &statement_kind, statement_name, &request->error);

	if (!statement || !put(&dialogue->portals, &portal_kind, name, statement->query, formats,
	                       &request->error))
		return false;
	write_header(request->out, '2', 0);
	return true;
}

/* Gives it a table, if its command returns one. */
static bool preview(struct request *request, struct shelved *item)
{
	if (item->table.width > 0)
		return true;
	request->query = item->query;

	bool ok = command_preview(request) &&
	          table_check(&request->table, item->formats, &request->error);

	if (ok) {
		item->table = request->table;
		request->table = (struct table){0};
	}
	return ok;
}

static bool on_describe(struct request *request, struct reader *body)
{
	struct dialogue *dialogue = request->dialogue;
	uint8_t kind = read_u8(body);
	const char *name = read_string(body);

	body->failed |= kind != 'S' && kind != 'P';
	if (!is_whole(body, request))
		return false;

	struct shelved *item =
		kind == 'S' ? need(&dialogue->statements, &statement_kind, name, &request->error)
			    : need(&dialogue->portals, &portal_kind, name, &request->error);

	if (!item || !preview(request, item))
		return false;
	if (kind == 'S') {
		write_header(request->out, 't', 2);
		write_u16(request->out, 0);
	}
	if (item->table.width > 0)
		table_describe(&item->table, item->formats, request->out);
	else
		write_header(request->out, 'n', 0);
	if (kind == 'S')
		table_free(&item->table);
	return true;
}

static bool on_execute(struct request *request, struct reader *body)
{
	const char *name = read_string(body);
	uint32_t most_rows = read_u32(body);

	if (!is_whole(body, request))
		return false;

	struct shelved *portal =
		need(&request->dialogue->portals, &portal_kind, name, &request->error);

	if (!portal || !preview(request, portal))
		return false;
	if (portal->table.width > 0) {
		if (table_send_rows(&portal->table, portal->formats, most_rows, request->out))
			write_command_complete(request->out, "SHOW");
		else
			write_header(request->out, 's', 0);
		return true;
	}
	if (portal->has_run)
		return fail_as(&request->error, "55000", "portal \"%.63s\" cannot be run", name);
	portal->has_run = true;
	return command_run(request);
}

static bool on_close(struct request *request, struct reader *body)
{
	uint8_t kind = read_u8(body);
	const char *name = read_string(body);
	struct shelf *shelf =
		kind == 'S' ? &request->dialogue->statements : &request->dialogue->portals;

	body->failed |= kind != 'S' && kind != 'P';
	if (!is_whole(body, request))
		return false;
	discard(shelf, find(shelf, name));
	write_header(request->out, '3', 0);
	return true;
}

static bool (*const handlers[UINT8_MAX + 1])(struct request *request, struct reader *body) = {
	['P'] = on_parse,   ['B'] = on_bind,  ['D'] = on_describe,
	['E'] = on_execute, ['C'] = on_close,
};

bool extended_takes(uint8_t type)
{
	return handlers[type] != NULL;
}

bool extended_answer(struct dialogue *dialogue, uint8_t type, struct span body, struct buffer *out)
{
	struct request request = {.dialogue = dialogue, .now = dialogue->requested_at, .out = out};
	struct reader reader = reader_of(body);

	return request_end(&request, handlers[type](&request, &reader));
}
