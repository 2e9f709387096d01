/*
 * endpoints.c - binds the configured addresses or adopts systemd's sockets, and hands clients to
 * the proxy.
 *
 * Threads: the control thread calls. While the endpoints are open the listeners
 * belong to worker 0, so every change to them is made there.
 */
#include "pgsluice/daemon/endpoints.h"

#include "pgsluice/base/log.h"
#include "pgsluice/daemon/rendezvous.h"
#include "pgsluice/daemon/service.h"
#include "pgsluice/net/listener.h"
#include "pgsluice/net/worker.h"
#include "pgsluice/proxy/proxy.h"
#include "pgsluice/wire/writer.h"

static struct listeners tcp;
static struct listeners local;
static struct listeners http;      /* never started, and so this thread's */
static struct listeners inherited; /* from an older process, until that has let go */
static bool is_activated;          /* tcp and local are the service manager's */
static struct worker *keeper;      /* NULL unless open */

static void on_keeper(void (*call)(void *argument), void *argument)
{
	if (keeper)
		worker_call(keeper, call, argument);
	else
		call(argument);
}

bool endpoints_are_configured(const struct config *config)
{
	return config->listen_addr.count > 0 || *config->unix_socket_dir;
}

static bool adopt(const struct inheritance *given, const struct tcp_options *options,
                  struct error *err)
{
	log_line(LEVEL_LOG,
	         "using the service manager's sockets in place of listen_addr and unix_socket_dir");
	is_activated = true;
	for (int i = 0; i < given->socket_count; i++) {
		int fd = given->first_socket + i;
		struct address address;

		address_of_self(fd, &address);
		if (!listeners_adopt(address.any.sa_family == AF_UNIX ? &local : &tcp, fd, options,
		                     err))
			return fail_within(err, "descriptor %d from the service manager", fd);
	}
	return true;
}

/* Never with so_reuseport: a scrape would reach a different process each time. */
static struct listen_options options_for_http(const struct config *config)
{
	return (struct listen_options){.port = config->http_port,
	                               .backlog = config->listen_backlog,
	                               .inherited = &inherited};
}

static bool bind_http(const struct config *config, struct error *err)
{
	const struct listen_options options = options_for_http(config);

	if (config->http_port == 0)
		return true;
	for (size_t i = 0; i < config->http_addr.count; i++) {
		if (!listeners_add_tcp(&http, config->http_addr.names[i], &options, err))
			return fail_within(err, "http_addr and http_port");
	}
	return !listeners_are_empty(&http) ||
	       fail(err, "this machine has none of the addresses of http_addr = %s",
	            config->http_addr.text);
}

static struct listen_options options_for_clients(const struct config *config)
{
	return (struct listen_options){
		.port = config->listen_port,
		.backlog = config->listen_backlog,
		.reuse_port = config->so_reuseport,
		.tcp = proxy_tcp_options(config),
		.file_mode = (mode_t)config->unix_socket_mode,
		.file_group = config->unix_socket_group,
		.inherited = &inherited,
	};
}

static bool bind_for_clients(const struct config *config, struct error *err)
{
	const struct name_list *hosts = &config->listen_addr;
	struct listen_options options = options_for_clients(config);

	if (is_activated)
		return true;
	if (service_inheritance()->socket_count > 0)
		return adopt(service_inheritance(), &options.tcp, err);
	if (!endpoints_are_configured(config))
		return fail(err, "nowhere to listen: set listen_addr or unix_socket_dir");

	/* First, so that a second instance is refused before so_reuseport gives it any client. */
	if (*config->unix_socket_dir &&
	    !listeners_add_unix(&local, config->unix_socket_dir, &options, err))
		return false;
	for (size_t i = 0; i < hosts->count; i++) {
		if (!listeners_add_tcp(&tcp, hosts->names[i], &options, err))
			return false;
	}
	if (hosts->count > 0 && listeners_are_empty(&tcp))
		return fail(err, "this machine has none of the addresses of listen_addr = %s",
		            hosts->text);
	return true;
}

bool endpoints_bind(const struct config *config, struct error *err)
{
	if (!bind_for_clients(config, err) || !bind_http(config, err))
		return false;
	rendezvous_bind(config, &inherited);
	return true;
}

const struct listeners *endpoints_http(void)
{
	return &http;
}

static void start(void *set)
{
	listeners_start(set, proxy_accept);
}

void endpoints_open(void)
{
	keeper = proxy_worker(0);
	on_keeper(start, &tcp);
	on_keeper(start, &local);
}

struct tuning {
	struct tcp_options options;
	struct error *err;
	bool ok;
};

static void tune(void *argument)
{
	struct tuning *tuning = argument;

	tuning->ok = listeners_tune(&tcp, &tuning->options, tuning->err);
}

bool endpoints_tune(const struct config *config, struct error *err)
{
	struct tuning tuning = {.options = proxy_tcp_options(config), .err = err};

	on_keeper(tune, &tuning);
	return tuning.ok;
}

/* The sets change only while this thread waits. */
void endpoints_visit(listener_visitor *visit, void *context)
{
	listeners_visit(&tcp, visit, context);
	listeners_visit(&local, visit, context);
}

static void close_set(void *set)
{
	listeners_close(set);
}

void endpoints_close_tcp(void)
{
	on_keeper(close_set, &tcp);
}

void endpoints_close(void)
{
	endpoints_close_tcp();
	on_keeper(close_set, &local);
	listeners_close(&http);
	listeners_close(&inherited);
	rendezvous_close();
	keeper = NULL;
}

/* Live upgrade */

struct offering {
	void (*offer)(int fd, enum endpoint_kind kind);
	enum endpoint_kind kind;
};

static void offer_one(int fd, const struct address *address, void *context)
{
	const struct offering *offering = context;

	(void)address;
	offering->offer(fd, offering->kind);
}

void endpoints_offer(void (*offer)(int fd, enum endpoint_kind kind))
{
	endpoints_visit(offer_one, &(struct offering){offer, is_activated ? ENDPOINT_ACTIVATED
	                                                                  : ENDPOINT_BOUND});
	listeners_visit(&http, offer_one, &(struct offering){offer, ENDPOINT_BOUND});
	rendezvous_visit(offer_one, &(struct offering){offer, ENDPOINT_BOUND});
}

static void give_up(void *is_shared)
{
	bool (**test)(const struct address *) = is_shared;

	listeners_give_up(&tcp, *test);
	listeners_give_up(&local, *test);
}

void endpoints_give_up(bool (*is_shared)(const struct address *address))
{
	on_keeper(give_up, &is_shared);
	endpoints_close();
}

bool endpoints_inherit(int fd, unsigned kind, struct error *err)
{
	struct address address;

	if (kind != ENDPOINT_ACTIVATED)
		return listeners_inherit(&inherited, fd, err);
	is_activated = true;
	address_of_self(fd, &address);
	return listeners_inherit(address.any.sa_family == AF_UNIX ? &local : &tcp, fd, err);
}

static void list_one(int fd, const struct address *address, void *addresses)
{
	char text[ADDRESS_TEXT_SIZE];

	(void)fd;
	address_format(address, text);
	write_string(addresses, text);
}

void endpoints_list(struct buffer *addresses)
{
	endpoints_visit(list_one, addresses);
}

void endpoints_take_over(const struct config *config)
{
	struct listen_options options = options_for_clients(config);
	struct listen_options for_http = options_for_http(config);
	struct error err;
	bool ok = listeners_take_over(&local, &options, &err);

	ok &= is_activated ? endpoints_tune(config, &err)
	                   : listeners_take_over(&tcp, &options, &err);
	ok &= listeners_take_over(&http, &for_http, &err);
	if (!ok)
		log_line(LEVEL_WARNING, "%s", err.text);
	listeners_close(&inherited);
}
