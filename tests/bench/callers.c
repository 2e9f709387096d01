/*
 * callers.c - an open-loop load generator: requests arrive whether or not others are answered.
 *
 *     callers CONNINFO SQL DEADLINE_MS ATTEMPTS SECONDS RATE [SECONDS RATE]...
 *
 * Arrivals are a seeded Poisson process. An attempt takes an idle connection or
 * opens one, and hangs up at its deadline. One that fails is made again after a
 * pause. Each request gives a line: when it arrived and when it ended, in seconds
 * from the start, and whether it was answered.
 *
 * Threads: one.
 */
#include <err.h>
#include <event2/event.h>
#include <libpq-fe.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>

#define RETRY_PAUSE 0.1
#define MOST_IDLE 4096
#define FIRST_PHASE 5

struct request {
	double arrived;
	double deadline;
	int attempts;
	PGconn *connection; /* NULL between attempts */
	bool has_failed;
};

static struct event_base *loop;
static double started;

static const char *conninfo;
static const char *sql;
static double patience;
static int most_attempts;

static char **phase;
static double phase_began;
static double next_arrival;
static unsigned short seed[3] = {1, 2, 3};

static PGconn *idle[MOST_IDLE];
static size_t idle_count;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9 - started;
}

static double positive(const char *text)
{
	char *end;
	double value = strtod(text, &end);

	if (*end || !isfinite(value) || value <= 0)
		errx(2, "\"%s\" is not a positive number", text);
	return value;
}

/* Calls back when `fd` is ready, if there is one, or at `until`. */
static void await(int fd, short what, double until, event_callback_fn then, void *argument)
{
	long wait = (long)(fmax(until - now(), 0) * 1e6);
	struct timeval delay = {wait / 1000000, wait % 1000000};

	if (event_base_once(loop, fd, (short)(what | EV_TIMEOUT), then, argument, &delay) < 0)
		errx(1, "could not wait for an event");
}

/* With a reset, since thousands a second would use up the ports. */
static void hang_up(PGconn *connection)
{
	struct linger none = {.l_onoff = 1};

	if (PQsocket(connection) >= 0)
		setsockopt(PQsocket(connection), SOL_SOCKET, SO_LINGER, &none, sizeof(none));
	PQfinish(connection);
}

static void attempt(int fd, short what, void *argument);

static void end_attempt(struct request *request, bool is_answered)
{
	if (PQtransactionStatus(request->connection) == PQTRANS_IDLE && idle_count < MOST_IDLE)
		idle[idle_count++] = request->connection;
	else
		hang_up(request->connection);
	if (!is_answered && request->attempts < most_attempts) {
		await(-1, 0, now() + RETRY_PAUSE, attempt, request);
		return;
	}
	printf("%.6f %.6f %d\n", request->arrived, now(), is_answered);
	free(request);
}

static void on_reply(int fd, short what, void *argument)
{
	struct request *request = argument;
	PGconn *connection = request->connection;

	if (!(what & EV_READ) || now() > request->deadline || !PQconsumeInput(connection)) {
		end_attempt(request, false);
		return;
	}
	while (!PQisBusy(connection)) {
		PGresult *result = PQgetResult(connection);

		if (!result) {
			end_attempt(request, !request->has_failed);
			return;
		}
		request->has_failed |= PQresultStatus(result) != PGRES_TUPLES_OK;
		PQclear(result);
	}
	await(fd, EV_READ, request->deadline, on_reply, request);
}

static void send_query(struct request *request)
{
	request->has_failed = false;
	if (PQsendQuery(request->connection, sql))
		await(PQsocket(request->connection), EV_READ, request->deadline, on_reply, request);
	else
		end_attempt(request, false);
}

static void on_login(int fd, short what, void *argument)
{
	struct request *request = argument;
	PostgresPollingStatusType status =
		what & EV_TIMEOUT ? PGRES_POLLING_FAILED : PQconnectPoll(request->connection);

	(void)fd;
	if (status == PGRES_POLLING_OK)
		send_query(request);
	else if (status == PGRES_POLLING_FAILED)
		end_attempt(request, false);
	else
		await(PQsocket(request->connection),
		      status == PGRES_POLLING_READING ? EV_READ : EV_WRITE, request->deadline,
		      on_login, request);
}

static void ignore_notice(void *argument, const char *message)
{
	(void)argument;
	(void)message;
}

static void attempt(int fd, short what, void *argument)
{
	struct request *request = argument;

	(void)fd;
	(void)what;
	request->attempts++;
	request->deadline = now() + patience;
	if (idle_count > 0) {
		request->connection = idle[--idle_count];
		send_query(request);
		return;
	}
	request->connection = PQconnectStart(conninfo);
	if (PQstatus(request->connection) == CONNECTION_BAD)
		errx(1, "could not connect: %s", PQerrorMessage(request->connection));
	PQsetNoticeProcessor(request->connection, ignore_notice, NULL);
	await(PQsocket(request->connection), EV_WRITE, request->deadline, on_login, request);
}

/* False after the last phase. */
static bool draw_arrival(void)
{
	for (; *phase; phase += 2) {
		next_arrival -= log(1 - erand48(seed)) / positive(phase[1]);
		if (next_arrival < phase_began + positive(phase[0]))
			return true;
		next_arrival = phase_began += positive(phase[0]);
	}
	return false;
}

/* A request counts from when it was due, however late this is. */
static void arrive(int fd, short what, void *argument)
{
	while (next_arrival <= now()) {
		struct request *request = calloc(1, sizeof(*request));

		if (!request)
			err(1, "calloc");
		request->arrived = next_arrival;
		attempt(fd, what, request);
		if (!draw_arrival())
			return;
	}
	await(-1, 0, next_arrival, arrive, argument);
}

int main(int argc, char **argv)
{
	if (argc <= FIRST_PHASE || (argc - FIRST_PHASE) % 2 != 0)
		errx(2,
		     "usage: callers CONNINFO SQL DEADLINE_MS ATTEMPTS SECONDS RATE [SECONDS RATE]...");
	conninfo = argv[1];
	sql = argv[2];
	patience = positive(argv[3]) / 1e3;
	most_attempts = (int)positive(argv[4]);
	phase = argv + FIRST_PHASE;

	struct event_config *config = event_config_new();

	if (config && event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER) == 0)
		loop = event_base_new_with_config(config);
	if (!loop)
		errx(1, "could not make an event loop");
	event_config_free(config);
	started = now();
	await(-1, 0, 0, arrive, NULL);
	return event_base_dispatch(loop) < 0;
}
