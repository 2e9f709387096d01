/* silence.c - notices a server whose link has been dropped. Threads: any worker. */
#include "pgsluice/proxy/silence.h"

#include <netinet/tcp.h>
#include <sys/param.h>

#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/sweep.h"

#define LOOKS_PER_TIMEOUT 8
#define MOST_PROBES 5

/* So that a reload is followed. */
#define REST_WHILE_OFF (60 * SECOND)

#define REASON "server_silence_timeout"

_Thread_local bool silence_is_watched;
static _Thread_local struct alarm next_look;

/* 0 if it is off. */
static int64_t timeout_of(const struct config *config)
{
	return proxy_tcp_is_untuned(config) ? config->server_silence_timeout : 0;
}

struct tcp_options silence_tcp_options(const struct config *config)
{
	struct tcp_options options = proxy_tcp_options(config);
	int seconds = (int)(timeout_of(config) / SECOND);

	if (seconds > 0) {
		options.keepalive_interval_seconds = MAX(seconds / (MOST_PROBES + 2), 1);
		options.keepalive_count = MIN(seconds - 1, MOST_PROBES);
		options.keepalive_idle_seconds =
			seconds - options.keepalive_count * options.keepalive_interval_seconds;
		options.user_timeout_milliseconds = 0;
	}
	return options;
}

/* Keepalive draws an answer from a live peer well within that. */
static bool is_silent(const struct server *server, bool has_failed)
{
	int64_t timeout = timeout_of(shard->config);
	struct tcp_info info;
	socklen_t size = sizeof(info);

	if (timeout == 0 || server->address.any.sa_family == AF_UNIX ||
	    getsockopt(server->stream.fd, IPPROTO_TCP, TCP_INFO, &info, &size) < 0)
		return false;
	return (has_failed || info.tcpi_retransmits > 1 || info.tcpi_probes > 1) &&
	       MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * MILLISECOND >=
	               timeout - timeout / LOOKS_PER_TIMEOUT;
}

static void note_silence(const struct server *server)
{
	char address[ADDRESS_TEXT_SIZE];

	address_format(&server->address, address);
	if (health_read(address).state != HEALTH_SILENT)
		server_log(server, LEVEL_WARNING, "its host has not answered within " REASON);
	health_note_failure(address, HEALTH_SILENT, REASON, worker_now());
}

void silence_note_failure(const struct server *server)
{
	if (is_silent(server, true))
		note_silence(server);
}

static void look(struct server *server, void *unused)
{
	(void)unused;
	if (server->state != SERVER_CLOSING && ledger_is_empty(&server->ledger))
		return;
	silence_watch();
	if (is_silent(server, false)) {
		note_silence(server);
		server_lose(server, REASON);
	}
}

static void on_alarm(struct alarm *alarm)
{
	(void)alarm;
	silence_is_watched = false;
	if (timeout_of(shard->config) > 0)
		sweep_shard_servers(look, NULL);
}

void silence_begin_watching(void)
{
	int64_t timeout = timeout_of(shard->config);

	silence_is_watched = true;
	alarm_init(&next_look, on_alarm);
	alarm_by(&next_look,
	         worker_now() + (timeout ? timeout / LOOKS_PER_TIMEOUT : REST_WHILE_OFF));
}

void silence_stop(void)
{
	if (silence_is_watched)
		alarm_clear(&next_look);
}
