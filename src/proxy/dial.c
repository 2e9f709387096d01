/*
 * dial.c - gives a server a connection to log in on.
 *
 * Only allow and prefer ever change between plain and TLS, once for each
 * address, and the log says when they do. Threads: the server's worker.
 */
#include "pgsluice/proxy/dial.h"

#include "pgsluice/net/name_cache.h"
#include "pgsluice/pool/host.h"
#include "pgsluice/proxy/encryption.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login.h"
#include "pgsluice/proxy/shared.h"

_Static_assert(ADDRESS_TEXT_SIZE <= HOST_ADDRESS_SIZE, "a host is known by its whole address");

struct dial {
	struct server *server;
	const struct config *config;
	const struct database_config *entry;
	const struct dial_hooks *hooks;
	uint64_t hosts_tried;
	bool has_met_budget;
	bool spares_host;

	/* At this host. */
	unsigned host_index;
	char host[CONFIG_HOST_SIZE];
	struct lookup *lookup;
	struct address_list addresses;
	size_t tried;

	/* At this address. */
	bool asks_for_tls;
	bool has_begun_tls;
	bool may_change;
};

static void try_next_address(struct dial *dial, struct error *err);
static bool try_next_host(struct dial *dial, struct error *err);

static struct rota *rota_of(const struct dial *dial)
{
	return &database_shared(dial->server->member.pool)->rota;
}

/* It may also have moved, so its name is looked up afresh. */
static void shun_host(struct dial *dial)
{
	rota_shun(rota_of(dial), dial->host_index, worker_now() + dial->config->server_login_retry);
	name_cache_doubt(dial->host);
}

static struct dial *dial_of(struct stream *stream)
{
	return server_login_dial(server_of_stream(stream));
}

static void give_up_address(struct dial *dial, struct error *err)
{
	stream_close(&dial->server->stream);
	try_next_address(dial, err);
}

static bool begin_tls(struct dial *dial, struct error *err)
{
	const struct database_config *entry = dial->entry;
	struct tls_session *session =
		tls_connect(entry->tls, entry->tls_name ? entry->tls_name : dial->host);

	if (!session)
		return fail_out_of_memory(err);
	dial->has_begun_tls = true;
	stream_start_tls(&dial->server->stream, session, (struct span){0});
	return true;
}

static size_t on_answer(struct stream *stream, struct span bytes)
{
	struct dial *dial = dial_of(stream);
	struct error err;
	enum encryption_answer answer = encryption_read_answer(bytes, &err);

	if (answer == ENCRYPTION_DECLINED && dial->entry->sslmode < SSLMODE_REQUIRE) {
		dial->may_change = false;
		dial->hooks->connected(dial->server);
	} else if (answer == ENCRYPTION_AGREED && begin_tls(dial, &err)) {
		dial->hooks->connected(dial->server);
	} else {
		give_up_address(dial, &err);
	}
	return bytes.length;
}

static void on_no_answer(struct stream *stream, const struct error *err)
{
	dial_on_end(dial_of(stream), err, false);
}

static bool open_connection(struct dial *dial, struct error *err)
{
	static const struct stream_handler handler = {.on_data = on_answer, .on_end = on_no_answer};
	struct server *server = dial->server;
	struct tcp_options options = proxy_tcp_options(dial->config);
	int fd = socket_connect(&server->address, &options, err);

	if (fd < 0)
		return false;
	dial->has_begun_tls = false;
	stream_open(&server->stream, fd, &handler);
	if (dial->asks_for_tls)
		encryption_ask(&server->stream);
	else
		dial->hooks->connected(server);
	return true;
}

static bool takes_turns(const struct dial *dial)
{
	return dial->entry->load_balance_hosts == LOAD_BALANCE_ROUND_ROBIN;
}

/* Addresses of another family are most likely the same server's. */
static void pass_over_full_host(struct dial *dial)
{
	const struct address_list *list = &dial->addresses;

	if (!takes_turns(dial) ||
	    (dial->tried < list->count &&
	     list->addresses[dial->tried].any.sa_family != dial->server->address.any.sa_family))
		dial->tried = list->count;
}

static bool enter_host(struct dial *dial, struct error *err)
{
	char address[ADDRESS_TEXT_SIZE];

	address_format(&dial->server->address, address);

	enum host_entry entry = host_enter(&dial->server->member, address, worker_now());

	if (entry == HOST_IS_FULL || entry == HOST_IS_IN_DOUBT) {
		dial->has_met_budget = dial->spares_host = true;
		if (entry == HOST_IS_FULL)
			pass_over_full_host(dial);
		return fail(err, "the budget of host %s is in use", address);
	}
	dial->spares_host = false;
	return entry == HOST_ENTERED || fail_out_of_memory(err);
}

/* `err` has the last address's failure. */
static void try_next_address(struct dial *dial, struct error *err)
{
	int sslmode = address_is_directory(dial->host) ? SSLMODE_DISABLE : dial->entry->sslmode;

	while (dial->tried < dial->addresses.count) {
		dial->server->address = dial->addresses.addresses[dial->tried++];
		dial->asks_for_tls = sslmode >= SSLMODE_PREFER;
		dial->may_change = sslmode == SSLMODE_ALLOW || sslmode == SSLMODE_PREFER;
		if (enter_host(dial, err) && open_connection(dial, err))
			return;
	}
	if (!dial->spares_host)
		shun_host(dial);
	if ((!dial->spares_host || takes_turns(dial)) && try_next_host(dial, err))
		return;
	if (dial->has_met_budget)
		dial->hooks->over_budget(dial->server, err);
	else
		dial->hooks->failed(dial->server, err);
}

static bool change_way(struct dial *dial, const struct error *why)
{
	if (!dial->may_change)
		return false;
	dial->may_change = false;
	dial->asks_for_tls = !dial->asks_for_tls;
	server_log(dial->server, LEVEL_LOG, "trying again %s TLS: %s",
	           dial->asks_for_tls ? "with" : "without", why->text);
	return true;
}

static void reconnect(struct stream *stream, const struct error *unused)
{
	struct dial *dial = dial_of(stream);
	struct error err;

	(void)unused;
	stream_close(stream);
	if (!open_connection(dial, &err))
		try_next_address(dial, &err);
}

bool dial_other_way(struct dial *dial, const struct error *refusal)
{
	/* The slot is for one backend, so the first must have gone. */
	static const struct stream_handler handler = {.on_data = relay_discard,
	                                              .on_end = reconnect};

	if (!change_way(dial, refusal))
		return false;
	dial->server->stream.handler = &handler;
	stream_finish(&dial->server->stream);
	return true;
}

void dial_on_end(struct dial *dial, const struct error *err, bool has_heard)
{
	struct error why;

	fail_as(&why, SQLSTATE_CONNECTION_FAILURE, "%s",
	        err ? err->text : "the server closed the connection during login");
	if (has_heard)
		dial->hooks->failed(dial->server, &why);
	else if (dial->has_begun_tls && change_way(dial, &why))
		reconnect(&dial->server->stream, NULL);
	else
		give_up_address(dial, &why);
}

static void on_resolved(void *owner, const struct address_list *found, const struct error *err)
{
	struct dial *dial = owner;
	struct error why;

	dial->lookup = NULL;
	if (found) {
		dial->addresses = *found;
		rota_spread(rota_of(dial), dial->entry, &dial->addresses);
	} else {
		why = *err;
	}
	try_next_address(dial, &why);
}

/* `err` has the last host's failure, if there was one. */
static bool try_next_host(struct dial *dial, struct error *err)
{
	bool is_first = dial->hosts_tried == 0;
	unsigned next;

	if (!rota_next(rota_of(dial), dial->entry, &dial->hosts_tried, worker_now(), &next))
		return false;
	if (!is_first && !dial->spares_host)
		server_log(dial->server, LEVEL_LOG, "skipping host %s: %s", dial->host, err->text);
	dial->spares_host = false;
	dial->host_index = next;
	hosts_get(dial->entry->host, next, dial->host);
	dial->addresses.count = 0;
	dial->tried = 0;
	dial->lookup = lookup_start(dial->host, dial->entry->port, on_resolved, dial, err);
	return dial->lookup != NULL;
}

struct dial *dial_start(struct server *server, const struct config *config,
                        const struct database_config *entry, const struct dial_hooks *hooks,
                        struct error *err)
{
	struct dial *dial = malloc(sizeof(*dial));

	if (!dial) {
		fail_out_of_memory(err);
		return NULL;
	}
	*dial = (struct dial){.server = server, .config = config, .entry = entry, .hooks = hooks};
	if (try_next_host(dial, err))
		return dial;
	free(dial);
	return NULL;
}

void dial_spare_host(struct dial *dial)
{
	dial->spares_host |= !takes_turns(dial) || hosts_count(dial->entry->host) == 1;
}

void dial_free(struct dial *dial)
{
	if (!dial)
		return;
	if (server_is_open(dial->server))
		rota_shun(rota_of(dial), dial->host_index, 0);
	else if (!dial->spares_host)
		shun_host(dial);
	lookup_cancel(dial->lookup);
	free(dial);
}
