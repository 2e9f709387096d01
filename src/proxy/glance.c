/* glance.c - recognises a small, complete request. Threads: the client's worker. */
#include "pgsluice/proxy/glance.h"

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

static bool read_statement(struct client *client, struct span *input, struct glance *glance)
{
	struct reader body;

	if (take(input, 'P', &body)) {
		if (!take_unnamed(&body))
			return false;
		glance->definition = (struct span){body.next, body.left};
		glance->sql = span_of_text(read_string(&body));
		if (body.failed)
			return false;
	}
	if (!take(input, 'B', &body) || !take_unnamed(&body))
		return false;

	const char *name = read_string(&body);

	glance->values = read_rest(&body);
	if (body.failed || glance->definition.bytes || !*name)
		return !body.failed && glance->definition.bytes && !*name;
	glance->statement = binding_statement(bindings_find(&client->session.statements, name));
	if (!glance->statement || !glance->statement->key.result)
		return false;
	glance->sql = statement_text(glance->statement);
	return true;
}

bool glance_read(struct client *client, struct span input, struct glance *glance)
{
	struct reader body;

	*glance = (struct glance){0};
	if (input.length > LONGEST_REQUEST)
		return false;
	if (take(&input, 'Q', &body)) {
		glance->is_simple = true;
		glance->sql = span_of_text(read_string(&body));
		return reader_done(&body) && input.length == 0;
	}
	if (!read_statement(client, &input, glance))
		return false;
	glance->ending = input;
	glance->describes = take(&input, 'D', &body);
	if (glance->describes &&
	    !(read_u8(&body) == 'P' && take_unnamed(&body) && reader_done(&body)))
		return false;
	if (!take(&input, 'E', &body) || !take_unnamed(&body) || body.left != sizeof(uint32_t))
		return false;
	glance->ending.length -= input.length;
	return take(&input, 'S', &body) && body.left == 0 && input.length == 0;
}

const char *glance_read_preparation(struct span input, struct glance *glance)
{
	struct reader parse;
	struct reader sync;

	if (!take(&input, 'P', &parse) || !take(&input, 'S', &sync) || sync.left + input.length > 0)
		return NULL;

	const char *name = read_string(&parse);

	*glance = (struct glance){.definition = {parse.next, parse.left}};
	glance->sql = span_of_text(read_string(&parse));
	return parse.failed ? NULL : name;
}

struct statement_verdict glance_judge(struct client *client, const struct glance *glance)
{
	struct watched_list watched = watch_list(client->pool);
	struct statement_verdict verdict =
		glance->statement ? *effects_by_list(watched, glance->statement)
				  : effects_of_text(watched, glance->sql, client->session.dialect);

	if (!watched.is_recent)
		verdict.list_version = 0;
	return verdict;
}

void glance_acknowledge(const struct glance *glance, struct buffer *out)
{
	if (glance->definition.bytes)
		write_header(out, '1', 0);
	if (!glance->is_simple)
		write_header(out, '2', 0);
	if (glance->describes)
		write_header(out, 'n', 0);
}

bool glance_conclude(struct client *client, const struct glance *glance, uint8_t status)
{
	struct bindings *statements = &client->session.statements;
	struct statement *unnamed = NULL;

	if (glance->definition.bytes) {
		unnamed = statement_new("", glance->definition, client->session.dialect,
		                        shard_serial());
		if (!unnamed) {
			client_out_of_memory(client);
			return false;
		}
	}
	if (glance->statement)
		counters_add(client->counters, COUNTER_BINDS, 1);
	else
		bindings_set(statements, &statements->unnamed, unnamed);
	statement_unref(unnamed);
	client_count_query(client, status);
	write_ready(client_output(client), status);
	return true;
}
