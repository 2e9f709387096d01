/* refusal.c - answers a client's requests with an error, without a server. Threads: its worker. */
#include "pgsluice/proxy/refusal.h"

#include "pgsluice/catalog/verdict.h"
#include "pgsluice/proxy/begin.h"
#include "pgsluice/proxy/subscriber.h"

struct refusal {
	struct error error;
	bool takes_all;
};

bool refusal_begin(struct client *client, const struct error *err)
{
	if (!client->refusal)
		client->refusal = calloc(1, sizeof(*client->refusal));
	if (!client->refusal) {
		client_out_of_memory(client);
		return false;
	}
	client->refusal->error = *err;
	return true;
}

static void forget(struct client *client)
{
	free(client->refusal);
	client->refusal = NULL;
}

/* The text that a message would run. No bytes if it cannot be told. */
static struct span text_of(struct client *client, const struct message *message)
{
	struct reader reader = reader_of(message->body);

	if (message->type != 'Q' && message->type != 'P' && message->type != 'B')
		return span_of_text("");
	if (message->type != 'Q')
		read_string(&reader);

	const char *text = read_string(&reader);

	if (reader.failed)
		return (struct span){0};
	if (message->type != 'B')
		return span_of_text(text);

	const struct statement *statement =
		binding_statement(bindings_find(&client->session.statements, text));

	if (!statement)
		return span_of_text("");
	return statement->key.definition ? statement_text(statement) : (struct span){0};
}

static bool may_begin(struct client *client, const struct message *message)
{
	struct span text = message ? text_of(client, message) : (struct span){0};
	struct verdict verdict;

	if (!text.bytes)
		return true;
	judge(NULL, text, client->session.dialect, &verdict);
	verdict_free(&verdict);
	return verdict.may_begin;
}

void refusal_answer(struct client *client, enum request request, const struct message *message)
{
	struct refusal *refusal = client->refusal;
	bool earns_ready = request == REQUEST_SYNC || (request <= REQUEST_CALL && !client->skip);

	if (refusal && !refusal->takes_all)
		refusal->takes_all = may_begin(client, message);
	if (refusal && request != REQUEST_SYNC && client->skip == SKIP_NOTHING) {
		write_error(client_output(client), "ERROR", &refusal->error);
		begin_fail(client);
	}
	client->skip = earns_ready ? SKIP_NOTHING : SKIP_TO_SYNC;
	if (!earns_ready)
		return;
	client->is_requesting = false;
	if (client->begin.state == BEGIN_NONE)
		subscriber_flush(client);
	write_ready(client_output(client), begin_status(client));
	if (refusal && !refusal->takes_all)
		forget(client);
}

void refusal_end(struct client *client)
{
	if (!stream_has_more_coming(&client->stream))
		forget(client);
}
