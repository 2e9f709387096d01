/*
 * Conversations in which clients and servers also send any bytes, cancel, and vanish. A client's
 * fault costs no other client anything, and after any fault the pooler serves a newcomer.
 */
#include "script.h"

enum harm {
	HARM_NONE,
	HARM_DROP,
	HARM_REPEAT,
	HARM_TYPE,
	HARM_BODY,
	HARM_MESSAGE_BEFORE,
	HARM_BYTES_BEFORE,
	HARM_CUT,
	HARMS,
};

/* What is done to a server's message, once `countdown` others have passed. */
static struct {
	enum harm harm;
	unsigned countdown;
	uint8_t type;
	struct span bytes;
} plot;

static bool tamper(struct buffer *out, uint8_t type, struct span body)
{
	enum harm harm = plot.countdown-- == 0 ? plot.harm : HARM_NONE;

	if (harm == HARM_CUT) {
		write_header(out, type, body.length);
		write_bytes(out, span_first(body, plot.type));
		return false;
	}
	if (harm == HARM_REPEAT)
		write_message(out, type, body);
	else if (harm == HARM_MESSAGE_BEFORE)
		write_message(out, plot.type, plot.bytes);
	else if (harm == HARM_BYTES_BEFORE)
		write_bytes(out, plot.bytes);
	if (harm != HARM_DROP)
		write_message(out, harm == HARM_TYPE ? plot.type : type,
		              harm == HARM_BODY ? plot.bytes : body);
	return true;
}

static void harm_server(struct actor *actor, struct reader *input)
{
	(void)actor;
	oracle_excuse_all();
	plot.harm = read_u8(input) % HARMS;
	plot.countdown = read_u8(input);
	plot.type = read_u8(input);
	plot.bytes = take_some(input);
	rig.tamper = tamper;
}

static void kill_server(struct actor *actor, struct reader *input)
{
	static const char *const sqlstates[] = {NULL, "57P01", "53300", "25P03"};

	oracle_excuse_all();
	rig_kill_server(actor->number, sqlstates[read_u8(input) % ARRAY_LENGTH(sqlstates)]);
}

static void send_any_message(struct actor *actor, struct reader *input)
{
	uint8_t type = read_u8(input);

	actor->is_excused = true;
	write_message(&actor->peer->unsent, type, take_some(input));
}

static void send_any_bytes(struct actor *actor, struct reader *input)
{
	actor->is_excused = true;
	write_bytes(&actor->peer->unsent, take_some(input));
}

static void cancel(struct actor *actor, struct reader *input)
{
	struct peer *requester = &rig.clients[RIG_CLIENTS - 1];

	(void)input;
	actor->is_excused = true;
	rig_close(requester);
	rig_connect(requester);
	write_u32(&requester->unsent, 2 * sizeof(uint32_t) + sizeof(actor->key));
	write_u32(&requester->unsent, CANCEL_CODE);
	buffer_append(&requester->unsent, actor->key, sizeof(actor->key));
	rig_trickle(requester, SIZE_MAX);
}

static void wait_long(struct actor *actor, struct reader *input)
{
	(void)actor;
	oracle_excuse_all();
	rig_pass_time(read_u8(input) * SECOND);
}

static void kill_database(struct actor *actor, struct reader *input)
{
	(void)actor;
	(void)input;
	oracle_excuse_all();
	script_command("KILL shop");
	script_command("RESUME shop");
	rig_settle();
}

void fuzz(struct reader *input)
{
	static const char *const settings[] = {
		"default_pool_size = 1\n",
		"default_pool_size = 2\nmax_prepared_statements = 1\n",
		"default_pool_size = 2\npool_mode = session\n",
		"default_pool_size = 4\nmin_pool_size = 2\n",

		/* These refuse what a direct connection allows. */
		STRICT "default_pool_size = 2\npool_mode = statement\n",
		STRICT "default_pool_size = 1\npinning = refuse\nmax_waiting_clients = 2\n",
		STRICT "default_pool_size = 1\nquery_wait_timeout = 0.1\nquery_timeout = 0.05\n",
		STRICT "default_pool_size = 2\ntransaction_timeout = 2\nlock_wait_timeout = 1\n"
		       "idle_transaction_timeout = 0.1\nclient_idle_timeout = 5\n",
		STRICT "default_pool_size = 1\nreserve_pool_size = 1\nmax_pinned_connections = 1\n"
		       "server_reset_query_always = 1\nmax_packet_size = 1000\n",
		NULL,
	};
	static script_step *const faults[] = {
		harm_server, kill_server, send_any_message, send_any_bytes,
		cancel,      wait_long,   kill_database,
	};

	script_play(input, settings, faults, ARRAY_LENGTH(faults));
}
