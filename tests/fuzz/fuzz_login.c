/*
 * Any bytes as a client's login, and any as a server's greeting. Nobody gets in without a
 * password but the one user who needs none, and afterwards that user is served.
 */
#include "rig.h"

#define DATABASES                                                                                  \
	"[databases]\n"                                                                            \
	"shop = host=127.0.0.1 sslmode=disable\n"                                                  \
	"asked = host=127.0.0.1 sslmode=disable auth_user=open\n"                                  \
	"* = host=127.0.0.1,127.0.0.2 sslmode=allow\n"

static const char ini[] = DATABASES "[pgsluice]\n"
				    "workers = 1\n"
				    "pool_mode = transaction\n"
				    "auth_type = hba\n"
				    "auth_file = users\n"
				    "auth_hba_file = hba\n"
				    "application_name_add_host = 1\n"
				    "proxy_protocol_networks = 127.0.0.1/32\n";

/* No password is known for the two that are hashed. */
static const char users[] = "\"open\" \"secret\"\n"
			    "\"md5\" \"md50123456789abcdef0123456789abcdef\"\n"
			    "\"scram\" \"SCRAM-SHA-256$2:c2FsdA==$"
			    "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=:"
			    "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\"\n";

static const char hba[] = "local all,replication open trust\n"
			  "host all open 10.0.0.0/8 trust\n"
			  "local asked all password\n"
			  "local all all md5\n"
			  "host all all ::/0 password\n"
			  "host all all 0.0.0.0/0 scram-sha-256\n";

static struct span greeting;

/* The first server says this before anything else. */
static bool greet(struct buffer *out, uint8_t type, struct span body)
{
	write_bytes(out, greeting);
	write_message(out, type, body);
	rig.tamper = NULL;
	return true;
}

/* The console's own user is let in on a Unix socket, since the rig runs under the same uid. */
static void check_admission(struct span sent, struct span heard)
{
	if (holds_bytes(span_first(heard, 200), LITERAL("R\0\0\0\10\0\0\0\0")))
		CHECK(holds_bytes(sent, LITERAL("user\0open\0")) ||
		      (holds_bytes(sent, LITERAL("user\0pgbouncer\0")) && !rig.clients_are_remote));
}

void fuzz(struct reader *input)
{
	static const struct config *config;
	static struct span files[FILE_COUNT];
	struct peer *client = &rig.clients[0];
	uint8_t choice = read_u8(input);
	size_t step = choice >> 1 ? choice >> 1 : SIZE_MAX;

	if (!config) {
		files[FILE_INI] = span_of_text(ini);
		files[FILE_USERS] = span_of_text(users);
		files[FILE_HBA] = span_of_text(hba);
		config = files_load(files);
	}
	rig_start(config, files);
	rig.clients_are_remote = choice & 1;
	rig.tamper = greet;
	greeting = take_some(input);

	struct span sent = read_rest(input);

	rig_connect(client);
	write_bytes(&client->unsent, sent);
	for (int i = 0; i < 8; i++)
		rig_trickle(client, step);
	rig_settle();
	rig_pass_time(SECOND);

	/* A server that has answered auth_query may have told any secret. */
	if (greeting.length == 0)
		check_admission(sent, buffer_span(&client->received));
	rig.clients_are_remote = false;
	if (!holds_bytes(sent, LITERAL("pgbouncer")))
		rig_check_recovery("shop", "open");
	rig_stop();
}
