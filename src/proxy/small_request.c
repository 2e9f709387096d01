/* small_request.c - recognises a small, complete request. Threads: the client's worker. */
#include "pgsluice/proxy/small_request.h"

#include "pgsluice/proxy/effects.h"

#define LONGEST_REQUEST ((size_t)16 * 1024)

/* Takes the next message if it has this type. */
static bool take(struct span *input, uint8_t type, struct reader *body)
{
	struct frame frame;

	if (read_frame(*input, &frame) != FRAME_VALID || frame.type != type ||
	    frame.body_length > input->length - MESSAGE_HEADER_SIZE)
		return false;
	*input = span_after(*input, MESSAGE_HEADER_SIZE);
	*body = reader_of(span_first(*input, frame.body_length));
	*input = span_after(*input, frame.body_length);
	return true;
}

static bool take_unnamed(struct reader *body)
{
	return read_u8(body) == '\0' && !body->failed;
}

static bool read_statement(struct client *client, struct span *input, struct small_request *request)
{
	struct reader body;

	if (take(input, 'P', &body)) {
		if (!take_unnamed(&body))
			return false;
		request->definition = (struct span){body.next, body.left};
		request->sql = span_of_text(read_string(&body));
		if (body.failed)
			return false;
	}
	if (!take(input, 'B', &body) || !take_unnamed(&body))
		return false;

	const char *name = read_string(&body);

	request->values = read_rest(&body);
	if (body.failed || request->definition.bytes || !*name)
		return !body.failed && request->definition.bytes && !*name;
	request->statement = binding_statement(bindings_find(&client->session.statements, name));
	if (!request->statement || !request->statement->key.result)
		return false;
	request->sql = statement_text(request->statement);
	return true;
}

bool small_request_read(struct client *client, struct span input, struct small_request *request)
{
	struct reader body;

	*request = (struct small_request){0};
	if (input.length > LONGEST_REQUEST)
		return false;
	if (take(&input, 'Q', &body)) {
		request->is_simple = true;
		request->sql = span_of_text(read_string(&body));
		return reader_done(&body) && input.length == 0;
	}
	if (!read_statement(client, &input, request))
		return false;
	request->ending = input;
	request->describes = take(&input, 'D', &body);
	if (request->describes &&
	    !(read_u8(&body) == 'P' && take_unnamed(&body) && reader_done(&body)))
		return false;
	if (!take(&input, 'E', &body) || !take_unnamed(&body) || body.left != sizeof(uint32_t))
		return false;
	request->ending.length -= input.length;
	return take(&input, 'S', &body) && body.left == 0 && input.length == 0;
}

const char *small_request_read_preparation(struct span input, struct small_request *request)
{
	struct reader parse;
	struct reader sync;

	if (!take(&input, 'P', &parse) || !take(&input, 'S', &sync) || sync.left + input.length > 0)
		return NULL;

	const char *name = read_string(&parse);

	*request = (struct small_request){.definition = {parse.next, parse.left}};
	request->sql = span_of_text(read_string(&parse));
	return parse.failed ? NULL : name;
}

struct statement_verdict small_request_judge(struct client *client,
                                             const struct small_request *request)
{
	struct watched_list watched = hazard_watch_list(client->pool);
	struct statement_verdict verdict =
		request->statement
			? *effects_by_list(watched, request->statement)
			: effects_of_text(watched, request->sql, client->session.dialect);

	if (!watched.is_recent)
		verdict.list_version = 0;
	return verdict;
}

void small_request_acknowledge(const struct small_request *request, struct buffer *out)
{
	if (request->definition.bytes)
		write_header(out, '1', 0);
	if (!request->is_simple)
		write_header(out, '2', 0);
	if (request->describes)
		write_header(out, 'n', 0);
}

bool small_request_conclude(struct client *client, const struct small_request *request,
                            uint8_t status)
{
	struct bindings *statements = &client->session.statements;
	struct statement *unnamed = NULL;

	if (request->definition.bytes) {
		unnamed = statement_new("", request->definition, client->session.dialect,
		                        shard_serial());
		if (!unnamed) {
			client_out_of_memory(client);
			return false;
		}
	}
	if (request->statement)
		counters_add(client->counters, COUNTER_BINDS, 1);
	else
		bindings_set(statements, &statements->unnamed, unnamed);
	statement_unref(unnamed);
	client_count_query(client, status);
	write_ready(client_output(client), status);
	return true;
}
