/* report_holders.c - describes who holds each server. Threads: the control thread calls. */
#include "pgsluice/proxy/report_holders.h"

#include "pgsluice/proxy/accounts.h"
#include "pgsluice/proxy/boarding.h"
#include "pgsluice/proxy/inspection.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/rider.h"

#define SKETCHES_A_PAGE 256

/* Its shape may still have to be written, which a worker leaves to the control thread. */
struct sketch {
	struct holder holder;
	struct atom *excerpt;
	struct sql_dialect dialect;
};

static void sketch_client(struct sketch *sketch, const struct server *server,
                          const struct client *client)
{
	const struct holding *hold = &server->hold;
	bool has_own_record = hold->application && hold->application->key == client->account &&
	                      client->account != 0;

	*sketch = (struct sketch){0};
	sketch->holder = (struct holder){
		.names = has_own_record ? usage_names_copy(&hold->application->names)
	                                : accounts_names_of(client),
		.peer = client_address(client),
		.server_address = server->address,
		.client_id = client->id,
		.backend_pid = (int)server->backend_pid,
		.state = hold->state,
		.held_since = hold->since,
		.state_since = hold->state_since,
		.transaction_since = hold->transaction_since,
		.statements = hold->statements,
		.pins = server->link.pins,
		.is_session = client->mode == POOL_MODE_SESSION,
		.is_replication = client->replication != 0,
		.reads_slowly = server->is_paused,
	};
}

static void sketch_link(struct sketch *sketch, const struct server *server)
{
	const struct holding *hold = &server->hold;
	const struct mention *mention = hold_statement(hold);

	sketch_client(sketch, server, server->client);
	for (uint32_t i = hold->first; i < hold->end; i++) {
		if (!mention_is_control(&hold->mentions[i]))
			sketch->holder.statements += hold->mentions[i].calls;
	}
	if (mention->record) {
		sketch->holder.names.shape = atom_ref(mention->record->names.shape);
		sketch->holder.names.tags = atom_ref(mention->record->names.tags);
	}
	sketch->excerpt = atom_ref(mention->excerpt);
	sketch->dialect = mention->dialect;
}

/* False if every rider has left. */
static bool sketch_batch(struct sketch *sketch, const struct server *server)
{
	const struct batch *batch = server->batch;

	for (uint32_t i = 0; i < batch->count; i++) {
		struct client *client = batch->seats[i].client;
		struct small_request request;

		if (!client)
			continue;
		sketch_client(sketch, server, client);
		rider_read_request(client, &request);
		sketch->holder.statements = sketch->holder.riders = batch->count;
		sketch->excerpt = excerpt_of(request.sql);
		sketch->dialect = client->session.dialect;
		return true;
	}
	return false;
}

static struct holder finish_sketch(struct sketch *sketch)
{
	if (sketch->excerpt)
		accounts_name_shape(&sketch->holder.names, atom_span(sketch->excerpt),
		                    sketch->dialect);
	atom_unref(sketch->excerpt);
	return sketch->holder;
}

void holder_describe(const struct server *server, struct holder *holder)
{
	struct sketch sketch;

	sketch_link(&sketch, server);
	*holder = finish_sketch(&sketch);
}

/* Pages are added one at a time, so that no worker copies what has been collected so far. */
struct page {
	struct page *next;
	size_t count;
	struct sketch sketches[SKETCHES_A_PAGE];
};

struct sketchbook {
	struct page *pages;
	size_t count;
	bool failed;
};

static void add_sketch(const struct server *server, void *argument)
{
	struct sketchbook *book = argument;
	struct page *page = book->pages;

	if (!server->hold.is_on)
		return;
	if (!page || page->count == ARRAY_LENGTH(page->sketches)) {
		page = malloc(sizeof(*page));
		if (!page) {
			book->failed = true;
			return;
		}
		page->next = book->pages;
		page->count = 0;
		book->pages = page;
	}
	if (server->client)
		sketch_link(&page->sketches[page->count], server);
	else if (!sketch_batch(&page->sketches[page->count], server))
		return;
	page->count++;
	book->count++;
}

static int longest_first(const void *one, const void *other)
{
	const struct holder *a = one, *b = other;

	return (a->held_since > b->held_since) - (a->held_since < b->held_since);
}

bool holders_read(struct holders *holders, struct error *err)
{
	struct sketchbook book = {0};

	inspect_servers(add_sketch, &book);
	*holders = (struct holders){0};
	if (!book.failed)
		holders->rows = calloc(book.count + 1, sizeof(struct holder));
	while (book.pages) {
		struct page *page = book.pages;

		for (size_t i = 0; i < page->count; i++) {
			struct holder holder = finish_sketch(&page->sketches[i]);

			if (holders->rows)
				holders->rows[holders->count++] = holder;
			else
				usage_names_free(&holder.names);
		}
		book.pages = page->next;
		free(page);
	}
	if (!holders->rows)
		return fail_out_of_memory(err);
	qsort(holders->rows, holders->count, sizeof(struct holder), longest_first);
	return true;
}

void holders_free(struct holders *holders)
{
	for (size_t i = 0; i < holders->count; i++)
		usage_names_free(&holders->rows[i].names);
	free(holders->rows);
	*holders = (struct holders){0};
}

struct visit {
	void (*visit)(const struct holder_brief *hold, void *context);
	void *context;
};

static void visit_hold(const struct server *server, void *argument)
{
	const struct visit *visit = argument;
	const struct client *client = server->client;

	if (!client || !server->hold.is_on)
		return;

	bool is_for_life = client->mode == POOL_MODE_SESSION || client->replication;
	struct holder_brief hold = {
		.database = database_name(pool_database(client->pool)),
		.user = pool_user(client->pool),
		.age = is_for_life ? 0 : worker_now() - server->hold.since,
		.is_idle_in_transaction = server->hold.state == HOLD_IDLE_IN_TRANSACTION,
		.is_pinned = server->link.pins != 0,
	};

	visit->visit(&hold, visit->context);
}

void holders_visit(void (*visit)(const struct holder_brief *hold, void *context), void *context)
{
	inspect_servers(visit_hold, &(struct visit){visit, context});
}
