/*
 * http.c - HTTP's connections, on evhttp; routes.c decides what is said.
 *
 * evhttp bounds neither its connections, nor the time that a request may take to
 * trickle in, nor the line that begins a chunk. A caller's record does all three.
 *
 * Threads: the control thread.
 */
#include "pgsluice/admin/http.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdlib.h>

#include "pgsluice/admin/basic_auth.h"
#include "pgsluice/admin/dialogue.h"
#include "pgsluice/admin/http_host.h"
#include "pgsluice/admin/routes.h"
#include "pgsluice/base/log.h"
#include "pgsluice/net/alarm.h"
#include "pgsluice/net/worker.h"

#define LONGEST_HEADERS 8192
#define MOST_UNREAD 65536
#define REST (100 * MILLISECOND)
#define WARNING_INTERVAL (60 * SECOND)

/* A page may load its own files and figures, and cannot turn a string into markup or code. */
#define CONTENT_POLICY                                                                             \
	"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                \
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "        \
	"require-trusted-types-for 'script'; trusted-types 'none'"

struct caller {
	TAILQ_ENTRY(caller) link;
	struct bufferevent *socket;
	struct evhttp_connection *connection; /* once it has been met */
	struct alarm deadline;
	struct task meeting;
	bool has_spoken;

	/* The request in hand. */
	struct evhttp_request *request;
	const struct route *route;
	struct basic_auth check;
};

static struct evhttp *server;
static bool (*is_leaving)(void);
static TAILQ_HEAD(, caller) callers = TAILQ_HEAD_INITIALIZER(callers); /* longest quiet first */
static unsigned caller_count;
static struct alarm rest_over;
static bool is_on_network; /* and not on loopback alone */

/* Replies */

static const char *path_of(const struct evhttp_request *request)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));

	return path ? path : "";
}

static struct bufferevent *socket_of(struct evhttp_request *request)
{
	return evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
}

static void add_header(struct evhttp_request *request, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

static void send_reply(struct evhttp_request *request, enum page_status status, const char *type,
                       struct span body)
{
	/* evhttp would send a body after HEAD. */
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD &&
	    evbuffer_add(evhttp_request_get_output_buffer(request), body.bytes, body.length) < 0)
		status = PAGE_FAILED;
	add_header(request, "Content-Type", type);
	add_header(request, "Cache-Control", "no-store");
	add_header(request, "X-Content-Type-Options", "nosniff");
	add_header(request, "Content-Security-Policy", CONTENT_POLICY);
	evhttp_send_reply(request, (int)status, NULL, NULL);

	/* It would drop the reply at the end of the input. It reads again once that is sent. */
	bufferevent_disable(socket_of(request), EV_READ);
}

static void refuse(struct evhttp_request *request, enum page_status status, const char *why)
{
	struct buffer line = {0};

	buffer_printf(&line, "%s\n", why);
	send_reply(request, status, "text/plain; charset=utf-8", buffer_span(&line));
	buffer_free(&line);
}

static void serve(struct evhttp_request *request, const struct route *route)
{
	struct page page = {
		.console = console_state(),
		.rest = path_of(request) + strlen(route->path),
		.now = clock_now(),
		.is_leaving = is_leaving(),
		.content_type = route->content_type,
	};
	enum page_status status = route->serve(&page);

	if (page.body.failed)
		refuse(request, PAGE_FAILED, "out of memory");
	else if (status != PAGE_OK)
		refuse(request, status, page.error.text);
	else
		send_reply(request, status, page.content_type, buffer_span(&page.body));
	buffer_free(&page.body);
}

/* If challenged, a browser prompts and keeps the refusal from the script, which sees a hang. */
static bool is_script_with_password(struct evhttp_request *request)
{
	const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);

	return evhttp_find_header(headers, "X-Requested-With") &&
	       evhttp_find_header(headers, "Authorization");
}

static void on_checked(struct basic_auth *check, bool is_granted)
{
	const struct caller *caller = CONTAINER_OF(check, struct caller, check);

	if (is_granted) {
		serve(caller->request, caller->route);
		return;
	}
	if (!is_script_with_password(caller->request))
		add_header(caller->request, "WWW-Authenticate",
		           "Basic realm=\"pgsluice\", charset=\"UTF-8\"");
	refuse(caller->request, PAGE_UNAUTHORIZED,
	       "this needs the password of one of stats_users or admin_users");
}

/* Requests */

static void give_time(struct caller *caller)
{
	alarm_clear(&caller->deadline);
	alarm_by(&caller->deadline,
	         clock_deadline(worker_now(), console_state()->hooks.config()->http_timeout));
}

static struct caller *caller_of(struct evhttp_request *request)
{
	const struct bufferevent *socket = socket_of(request);
	struct caller *caller = TAILQ_FIRST(&callers);

	while (caller && caller->socket != socket)
		caller = TAILQ_NEXT(caller, link);
	return caller;
}

static void check_password(struct caller *caller)
{
	const struct evkeyvalq *headers = evhttp_request_get_input_headers(caller->request);
	struct address peer;

	/* If a "100 Continue" failed to go meanwhile, evhttp would leave the request unfreed. */
	bufferevent_disable(caller->socket, EV_WRITE);
	if (address_of_peer(bufferevent_getfd(caller->socket), &peer))
		basic_auth_begin(&caller->check, console_state()->hooks.config(),
		                 evhttp_find_header(headers, "Authorization"), &peer);
	else
		on_checked(&caller->check, false);
}

/* On a network, its callers use names that only the operator could list. */
static bool has_foreign_host(struct evhttp_request *request)
{
	const struct config *config = console_state()->hooks.config();

	return (!is_on_network || config->http_hosts.count > 0) &&
	       !http_host_is_ours(config, evhttp_request_get_host(request));
}

static void on_request(struct evhttp_request *request, void *unused)
{
	struct caller *caller = caller_of(request);

	(void)unused;
	if (!caller) {
		evhttp_send_error(request, HTTP_SERVUNAVAIL, "Out of memory");
		return;
	}
	TAILQ_REMOVE(&callers, caller, link);
	TAILQ_INSERT_TAIL(&callers, caller, link);
	give_time(caller);
	caller->request = request;
	caller->route = route_find(path_of(request));
	if (!caller->route) {
		refuse(request, PAGE_NOT_FOUND, "no such page");
	} else if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))) {
		add_header(request, "Allow", "GET, HEAD");
		refuse(request, PAGE_WRONG_METHOD, "pages can only be read");
	} else if (caller->route->checks_host && has_foreign_host(request)) {
		refuse(request, PAGE_FORBIDDEN, "the name in the Host header is not in http_hosts");
	} else if (caller->route->is_public) {
		serve(request, caller->route);
	} else {
		check_password(caller);
	}
}

/* Connections */

static void set_accepting(struct evhttp_bound_socket *bound, void *is_on)
{
	(*(bool *)is_on ? evconnlistener_enable
	                : evconnlistener_disable)(evhttp_bound_socket_get_listener(bound));
}

static void review_accepting(void)
{
	bool is_on = caller_count <= HTTP_MOST_CONNECTIONS && rest_over.due == NEVER;

	if (server)
		evhttp_foreach_bound_socket(server, set_accepting, &is_on);
}

/* The connection cannot be freed from here, so evhttp is left to find that it has ended. */
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *argument)
{
	struct caller *caller = argument;

	(void)change;
	caller->has_spoken = true;
	if (evbuffer_get_length(input) <= MOST_UNREAD)
		return;

	/* Without a reset, a sender whose window is closed would never find out. */
	const struct linger reset = {.l_onoff = 1};
	int fd = bufferevent_getfd(caller->socket);

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	shutdown(fd, SHUT_RDWR);
}

static void forget(struct caller *caller)
{
	evbuffer_remove_cb(bufferevent_get_input(caller->socket), on_input, caller);
	basic_auth_cancel(&caller->check);
	alarm_clear(&caller->deadline);
	TAILQ_REMOVE(&callers, caller, link);
	free(caller);
	caller_count--;
	review_accepting();
}

static void on_close(struct evhttp_connection *connection, void *caller)
{
	(void)connection;
	forget(caller);
}

static void on_deadline(struct alarm *alarm)
{
	evhttp_connection_free(CONTAINER_OF(alarm, struct caller, deadline)->connection);
}

/*
 * A new socket is enabled for writing until evhttp has set it up. If that fails, evhttp closes the
 * descriptor, which the socket must not close again. If it fails sooner, it forgets the socket.
 */
static void mend_failed_set_up(const struct caller *caller)
{
	if (caller->has_spoken || !(bufferevent_get_enabled(caller->socket) & EV_WRITE))
		return;
	if (bufferevent_getfd(caller->socket) >= 0)
		bufferevent_setfd(caller->socket, -1);
	else
		bufferevent_free(caller->socket);
}

/*
 * evhttp names a connection only with a whole request. Until then it is to be had as the
 * argument of its socket's callbacks, which are cleared when it closes.
 */
static void meet(struct task *task)
{
	struct caller *caller = CONTAINER_OF(task, struct caller, meeting);
	struct bufferevent *socket = caller->socket;
	void *connection;

	bufferevent_getcb(socket, NULL, NULL, NULL, &connection);
	if (connection) {
		caller->connection = connection;
		evhttp_connection_set_closecb(connection, on_close, caller);
		give_time(caller);
	} else {
		mend_failed_set_up(caller);
		forget(caller);
	}
	bufferevent_decref(socket);
	if (caller_count > HTTP_MOST_CONNECTIONS && TAILQ_FIRST(&callers)->connection)
		evhttp_connection_free(TAILQ_FIRST(&callers)->connection);
}

/* Given NULL, evhttp makes a socket of its own, whose first request is refused. */
static struct bufferevent *on_accept(struct event_base *base, void *unused)
{
	struct caller *caller = calloc(1, sizeof(*caller));
	struct bufferevent *socket = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);

	(void)unused;
	if (!caller || !socket ||
	    !evbuffer_add_cb(bufferevent_get_input(socket), on_input, caller)) {
		free(caller);
		return socket;
	}
	bufferevent_incref(socket);
	caller->socket = socket;
	caller->check.done = on_checked;
	caller->meeting.run = meet;
	alarm_init(&caller->deadline, on_deadline);
	worker_defer(&caller->meeting);
	TAILQ_INSERT_TAIL(&callers, caller, link);
	caller_count++;
	review_accepting();
	return socket;
}

/* Such as a lack of descriptors, which would come straight back. */
static void on_accept_error(struct evconnlistener *listener, void *unused)
{
	static int64_t quiet_until;
	struct error err;

	(void)listener;
	(void)unused;
	fail_errno(&err, "cannot accept HTTP connections for now");
	if (worker_now() >= quiet_until) {
		log_line(LEVEL_WARNING, "%s", err.text);
		quiet_until = worker_now() + WARNING_INTERVAL;
	}
	alarm_by(&rest_over, worker_now() + REST);
	review_accepting();
}

static void on_rest_over(struct alarm *alarm)
{
	(void)alarm;
	review_accepting();
}

/* Starting and stopping */

static void listen_on(int fd, const struct address *address, void *ok)
{
	struct evconnlistener *listener = evconnlistener_new(worker_base(worker_self()), NULL, NULL,
	                                                     LEV_OPT_CLOSE_ON_EXEC, 0, fd);
	char text[ADDRESS_TEXT_SIZE];

	if (!listener || !evhttp_bind_listener(server, listener)) {
		if (listener)
			evconnlistener_free(listener);
		*(bool *)ok = false;
		return;
	}
	evconnlistener_set_error_cb(listener, on_accept_error);
	is_on_network |= !address_is_loopback(address);
	address_format(address, text);
	log_line(LEVEL_LOG, "serving HTTP on %s", text);
}

bool http_start(const struct listeners *set, bool (*leaving)(void), struct error *err)
{
	bool ok = true;

	if (listeners_are_empty(set))
		return true;
	server = evhttp_new(worker_base(worker_self()));
	if (!server)
		return fail_out_of_memory(err);
	is_leaving = leaving;
	alarm_init(&rest_over, on_rest_over);
	evhttp_set_max_headers_size(server, LONGEST_HEADERS);
	evhttp_set_max_body_size(server, LONGEST_HEADERS);
	evhttp_set_bevcb(server, on_accept, NULL);
	evhttp_set_gencb(server, on_request, NULL);
	listeners_visit(set, listen_on, &ok);
	if (!ok)
		http_stop();
	return ok || fail_out_of_memory(err);
}

void http_stop(void)
{
	struct evhttp *stopped = server;

	if (!stopped)
		return;
	server = NULL;
	alarm_clear(&rest_over);
	evhttp_free(stopped);
}
