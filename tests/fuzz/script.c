/* script.c - the steps of clients that keep to the protocol. */
#include "script.h"

#include "faults.h"

#define MOST_SETTINGS 16
#define LONG_VALUE 70000
#define COPY_TEXT 15

/* "#" stands for the client's number. */
static const char *const texts[] = {
	"SELECT v FROM t WHERE k = #",
	"SELECT v FROM t WHERE k = $1",
	"SELECT v FROM u WHERE k = $1",
	"SELECT v FROM failing WHERE k = #",
	"SELECT v FROM noisy WHERE k = #",
	"SELECT v FROM large WHERE k = #",
	"INSERT INTO t VALUES (#)",
	"",
	"nonsense",
	"BEGIN",
	"BEGIN READ ONLY",
	"COMMIT",
	"ROLLBACK",
	"SAVEPOINT s",
	"ROLLBACK TO s",
	[COPY_TEXT] = "COPY t FROM STDIN",
	"COPY t TO STDOUT",
	"SET work_mem = '#MB'",
	"SET LOCAL work_mem = '1#MB'",
	"SET application_name = 'set #'",
	"SET role = 'role #'",
	"SET statement_timeout = '1#s'",
	"SELECT set_config('app.x', $1, false)",
	"SELECT leak(1)",
	"SHOW work_mem",
	"SHOW application_name",
	"SHOW role",
	"SHOW app.x",
	"RESET application_name",
	"RESET ALL",
	"DISCARD ALL",
	"LISTEN news",
	"UNLISTEN *",
	"NOTIFY news, '#'",
	"CREATE TEMP TABLE x ()",
	"DROP TABLE x",
	"DECLARE c CURSOR WITH HOLD FOR SELECT 1",
	"CLOSE ALL",
	"SELECT pg_advisory_lock(#)",
	"SELECT pg_advisory_unlock_all()",
	"SELECT nextval('s')",
	"SELECT lastval()",
	"SELECT python(1)",
	"DO 'BEGIN END'",
	"PREPARE a AS SELECT v FROM prepared WHERE k = $1",
	"DEALLOCATE a",
	"DEALLOCATE ALL",

	/* These go only in a Query. */
	"EXECUTE a(#)",
	"BEGIN; SET work_mem = '2#MB'; COMMIT",
	"COMMIT; BEGIN",
	"SET work_mem = '3#MB'; SELECT v FROM failing WHERE k = #",
	"SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL",
};

#define QUERY_ONLY_TEXTS 5

static const char *const names[] = {"", "a", "b", "pgsluice"};

static struct actor actors[ACTORS];
static struct peer *const admin = &rig.clients[ACTORS];
static bool has_server_for_each;

/* Waiting for replies */

static bool is_owed_replies(void)
{
	bool is_owed = false;

	for (struct actor *actor = actors; actor < actors + ACTORS; actor++) {
		oracle_check(actor);
		is_owed |= oracle_awaits_replies(actor);
	}
	return is_owed;
}

static void let_all_run(void)
{
	rig.servers_are_stalled = false;
	for (size_t i = 0; i < ACTORS; i++)
		actors[i].peer->is_deaf = false;
	rig_settle();
}

static void check_all_are_answered(void)
{
	let_all_run();
	for (int64_t wait = MILLISECOND; is_owed_replies(); wait *= 2) {
		CHECK(wait < 10 * SECOND);
		rig_pass_time(wait);
	}
}

/* What a client sends */

static void send_bytes(struct actor *actor, struct buffer *bytes)
{
	write_bytes(&actor->peer->unsent, buffer_span(bytes));
	oracle_note_sent(actor, buffer_span(bytes));
	buffer_free(bytes);
}

static void send_message(struct actor *actor, uint8_t type, struct buffer *body)
{
	struct buffer message = {0};

	write_message(&message, type, buffer_span(body));
	buffer_free(body);

	/* A request may follow a COPY that has had no end only once its error has been heard. */
	if (actor->owes_copy_end && !strchr("dcfSH", type))
		actor->is_excused |= buffer_length(&actor->expected) > 0;
	send_bytes(actor, &message);
	actor->owes_copy_end = actor->direct.phase == BACKEND_COPYING ||
	                       (actor->owes_copy_end && strchr("dSH", type));
}

static void send_empty(struct actor *actor, uint8_t type)
{
	send_message(actor, type, &(struct buffer){0});
}

static void arrive(struct actor *actor)
{
	rig_log_in(actor->peer, "shop", "alice", actor->number == 3 ? "at login" : NULL);

	struct buffer packet = actor->peer->unsent;

	actor->peer->unsent = (struct buffer){0};
	send_bytes(actor, &packet);
}

static void write_text(struct buffer *out, const struct actor *actor, const char *text)
{
	for (; *text; text++)
		write_u8(out, *text == '#' ? (uint8_t)('1' + actor->number) : (uint8_t)*text);
	write_u8(out, 0);
}

static void query(struct actor *actor, struct reader *input)
{
	const char *text = texts[read_u8(input) % ARRAY_LENGTH(texts)];
	struct buffer body = {0};

	write_text(&body, actor, strchr(text, '$') && *text == 'S' ? texts[0] : text);
	send_message(actor, 'Q', &body);
}

/* A byte has a statement's name, a portal's, and flags. */
enum {
	OF_PORTAL = 1 << 4,
	ONE_ROW = 1 << 5,
	WRONG_COUNT = 3 << 6,
	LONG = 2 << 6,
};

static const char *statement_of(uint8_t choice)
{
	return names[choice % ARRAY_LENGTH(names)];
}

static const char *portal_of(uint8_t choice)
{
	return choice & 4 ? "a" : "";
}

static void send_parse(struct actor *actor, uint8_t choice, uint8_t text)
{
	struct buffer body = {0};

	write_string(&body, statement_of(choice));
	write_text(&body, actor, texts[text % (ARRAY_LENGTH(texts) - QUERY_ONLY_TEXTS)]);
	write_u16(&body, 0);
	send_message(actor, 'P', &body);
}

static void send_bind(struct actor *actor, uint8_t choice)
{
	static uint8_t value[LONG_VALUE];
	const struct plan *statement = plan_find(&actor->direct.statements, statement_of(choice));
	bool has_value = (statement && statement->count > 0) != (choice >= WRONG_COUNT);
	bool is_long = (choice & WRONG_COUNT) == LONG;
	struct buffer body = {0};

	value[0] = (uint8_t)('1' + actor->number);
	write_string(&body, portal_of(choice));
	write_string(&body, statement_of(choice));
	write_u16(&body, 0);
	write_u16(&body, has_value);
	if (has_value)
		write_value(&body, (struct span){value, is_long ? sizeof(value) : 1});
	write_u16(&body, 0);
	send_message(actor, 'B', &body);
}

static void send_target(struct actor *actor, uint8_t type, uint8_t choice)
{
	struct buffer body = {0};

	write_u8(&body, choice & OF_PORTAL ? 'P' : 'S');
	write_string(&body, choice & OF_PORTAL ? portal_of(choice) : statement_of(choice));
	send_message(actor, type, &body);
}

static void send_execute(struct actor *actor, uint8_t choice)
{
	struct buffer body = {0};

	write_string(&body, portal_of(choice));
	write_u32(&body, (choice & ONE_ROW) != 0);
	send_message(actor, 'E', &body);
}

static void one_message(struct actor *actor, struct reader *input)
{
	static const char types[] = "PBDECSHdcfF";
	uint8_t type = (uint8_t)types[read_u8(input) % strlen(types)];
	uint8_t choice = strchr("PBDECd", type) ? read_u8(input) : 0;
	struct buffer body = {0};

	if (type == 'P') {
		send_parse(actor, choice, read_u8(input));
	} else if (type == 'B') {
		send_bind(actor, choice);
	} else if (type == 'D' || type == 'C') {
		send_target(actor, type, choice);
	} else if (type == 'E') {
		send_execute(actor, choice);
	} else {
		if (type == 'd' || type == 'f' || type == 'F')
			write_string(&body, choice & 1 ? "bad!" : "row");
		send_message(actor, type, &body);
	}
}

static void sync_only(struct actor *actor, struct reader *input)
{
	(void)input;
	send_empty(actor, 'S');
}

static void run_portal(struct actor *actor, uint8_t choice)
{
	send_bind(actor, choice);
	if (choice & OF_PORTAL)
		send_target(actor, 'D', choice);
	send_execute(actor, choice);
	if (!(choice & 8))
		send_empty(actor, 'S');
}

static void bind_and_run(struct actor *actor, struct reader *input)
{
	run_portal(actor, read_u8(input));
}

static void parse_and_run(struct actor *actor, struct reader *input)
{
	uint8_t choice = read_u8(input);

	send_parse(actor, choice, read_u8(input));
	run_portal(actor, choice);
}

/* Every client makes one request, and again, which is how reads come to share a server. */
static void crowd(struct actor *unused, struct reader *input)
{
	static script_step *const requests[] = {query, bind_and_run, parse_and_run};
	uint8_t choice = read_u8(input);
	struct reader arguments = *input;

	(void)unused;
	for (int rounds = choice >> 6; rounds >= 0; rounds--) {
		for (struct actor *actor = actors; actor < actors + ACTORS; actor++) {
			if (!actor->peer->is_open)
				arrive(actor);
		}
		rig_settle();
		for (struct actor *actor = actors; actor < actors + ACTORS; actor++) {
			*input = arguments;
			requests[choice % ARRAY_LENGTH(requests)](actor, input);
		}
	}
}

/* The bits say which of these messages follow the start of a COPY. */
static void copy_in(struct actor *actor, struct reader *input)
{
	static const char types[] = "SdS!cS";
	uint8_t choice = read_u8(input);
	struct buffer body = {0};

	if (choice & 1) {
		write_string(&body, texts[COPY_TEXT]);
		send_message(actor, 'Q', &body);
	} else {
		send_parse(actor, 0, COPY_TEXT);
		send_bind(actor, 0);
		send_execute(actor, 0);
	}
	for (size_t i = 0; types[i]; i++) {
		if (!(choice >> (i + 1) & 1))
			continue;
		if (types[i] == 'd' || types[i] == '!')
			write_u8(&body, (uint8_t)types[i]);
		send_message(actor, types[i] == '!' ? 'd' : (uint8_t)types[i], &body);
	}
}

static void depart(struct actor *actor)
{
	rig_close(actor->peer);
	oracle_forget(actor);
}

static void leave(struct actor *actor, struct reader *input)
{
	if (read_u8(input) & 1) {
		send_empty(actor, 'X');
		rig_trickle(actor->peer, SIZE_MAX);
	}
	depart(actor);
}

/* The order of events */

static void settle(struct actor *actor, struct reader *input)
{
	(void)actor;
	(void)input;
	rig_settle();
}

static void trickle(struct actor *actor, struct reader *input)
{
	size_t length = read_u8(input);

	rig_trickle(actor->peer, length ? length : SIZE_MAX);
}

static void stall_servers(struct actor *actor, struct reader *input)
{
	(void)actor;
	(void)input;
	rig.servers_are_stalled = !rig.servers_are_stalled;
}

static void stop_reading(struct actor *actor, struct reader *input)
{
	(void)input;
	actor->peer->is_deaf = !actor->peer->is_deaf;
}

/* A server that stalled for long would be given up. */
static void wait_a_while(struct actor *actor, struct reader *input)
{
	static const int64_t milliseconds[] = {0, 6, 60, 110, 2100, 6000};
	int64_t time = milliseconds[read_u8(input) % ARRAY_LENGTH(milliseconds)] * MILLISECOND;

	(void)actor;
	if (time == 0 && has_server_for_each)
		check_all_are_answered();
	if (time > 60 * MILLISECOND)
		let_all_run();
	rig_pass_time(time);
}

void script_command(const char *command)
{
	if (!admin->is_open)
		rig_log_in(admin, "pgbouncer", "admin", NULL);
	write_query(&admin->unsent, command);
}

static void command(struct actor *actor, struct reader *input)
{
	static const char *const harmless[] = {
		"RECONNECT",  "RELOAD",    "SHOW CLIENTS",  "SHOW SERVERS",
		"SHOW POOLS", "SHOW PINS", "SHOW BATCHING",
	};
	size_t choice = read_u8(input) % ARRAY_LENGTH(harmless);

	(void)actor;
	if (choice == 0)
		oracle_note_reconnect();
	script_command(harmless[choice]);
}

static script_step *const usual_steps[] = {
	query,   one_message,   sync_only,    bind_and_run, parse_and_run, settle, leave,
	trickle, stall_servers, stop_reading, wait_a_while, command,       crowd,  copy_in,
};

bool script_may_have_listeners(void)
{
	bool found = false;

	for (size_t i = 0; i < ACTORS; i++)
		found |= actors[i].may_listen;
	return found;
}

void script_wind_down(void)
{
	for (struct actor *actor = actors; actor < actors + ACTORS; actor++) {
		const struct backend *direct = &actor->direct;
		struct buffer body = {0};

		if (actor->is_excused)
			depart(actor);
		if (!actor->peer->is_open)
			continue;
		if (!direct->is_at_rest) {
			send_empty(actor, 'c');
			send_empty(actor, 'S');
		}
		if (direct->status != 'I') {
			write_string(&body, "ROLLBACK");
			send_message(actor, 'Q', &body);
		}
	}
	rig_close(admin);
	let_all_run();
}

/* The whole */

static void start(const char *const *settings, uint8_t choice)
{
	static const char common[] = "[databases]\n"
				     "shop = host=127.0.0.1 sslmode=disable\n"
				     "[pgsluice]\n"
				     "workers = 1\n"
				     "auth_type = trust\n"
				     "auth_file = users\n"
				     "admin_users = admin\n"
				     "pool_mode = transaction\n"
				     "query_wait_timeout = 0\n"
				     "client_login_timeout = 0\n";
	static struct setup {
		struct buffer ini;
		struct span files[FILE_COUNT];
		const struct config *config;
	} setups[MOST_SETTINGS];
	size_t count = 1;

	while (settings[count])
		count++;

	struct setup *setup = &setups[choice % count];

	if (!setup->config) {
		buffer_printf(&setup->ini, "%s%s", common, settings[choice % count]);
		setup->files[FILE_INI] = buffer_span(&setup->ini);
		setup->files[FILE_USERS] = span_of_text("\"alice\" \"\"\n\"admin\" \"\"\n");
		setup->config = files_load(setup->files);
	}
	rig_start(setup->config, setup->files);
	oracle_start();
	if (strstr(settings[choice % count], STRICT))
		oracle_excuse_all();
	faults_are_allowed = true;
	has_server_for_each = setup->config->default_pool_size >= ACTORS;
	for (unsigned i = 0; i < ACTORS; i++)
		actors[i] = (struct actor){.number = i, .peer = &rig.clients[i]};
}

/* Those who leave free their servers for the others. */
static void finish(void)
{
	for (struct actor *actor = actors; actor < actors + ACTORS; actor++) {
		if (oracle_excuses(actor) || !actor->peer->is_open) {
			depart(actor);
			continue;
		}
		send_empty(actor, 'c');
		send_empty(actor, 'S');
		send_empty(actor, 'X');
	}
	check_all_are_answered();
	for (struct actor *actor = actors; actor < actors + ACTORS; actor++)
		depart(actor);
}

void script_play(struct reader *input, const char *const *settings, script_step *const *more,
                 size_t more_count)
{
	size_t usual_count = ARRAY_LENGTH(usual_steps);

	start(settings, read_u8(input));
	while (input->left > 0 && !input->failed) {
		uint8_t byte = read_u8(input);
		struct actor *actor = &actors[byte % ACTORS];
		size_t step = byte / ACTORS % (usual_count + more_count);

		if (!actor->peer->is_open)
			arrive(actor);
		(step < usual_count ? usual_steps[step] : more[step - usual_count])(actor, input);
		is_owed_replies();
	}
	finish();
	faults_end();
	if (more_count > 0)
		rig_check_recovery("shop", "alice");
	rig_stop();
}
