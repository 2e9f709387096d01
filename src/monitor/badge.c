/*
 * badge.c - this instance's name, and the text in which instances show theirs.
 *
 * The name comes from the oldest listening socket, and a process that takes over
 * inherits it. Threads: the control thread; any for monitor_peer_id().
 */
#include <arpa/inet.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pgsluice/base/hash.h"
#include "pgsluice/config/peer.h"
#include "pgsluice/monitor/census.h"
#include "pgsluice/monitor/monitor.h"

#define NAME_DIGITS 12
#define ID_BITS 16
#define ID_MASK 0xffffU
#define FIRST_DRAWN_ID (CONFIG_LARGEST_PEER_ID + 1)
#define MOST_LISTENERS 32
#define LARGEST_PORT 65535

static ino_t oldest_socket;
static uint64_t seed;
static bool is_inherited;
static struct address listeners[MOST_LISTENERS];
static size_t listener_count;
static atomic_int drawn_id;

/* Sockets are numbered anew at each boot of each machine. */
static uint64_t hash_of_boot(void)
{
	char id[64] = "";
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");

	if (!file || !fgets(id, sizeof(id), file))
		gethostname(id, sizeof(id) - 1);
	if (file)
		fclose(file);
	return XXH3_64bits(id, strlen(id));
}

void monitor_note_listener(int fd, const struct address *address, void *unused)
{
	struct stat socket;

	(void)unused;
	if (!is_inherited && fstat(fd, &socket) == 0 &&
	    (oldest_socket == 0 || socket.st_ino < oldest_socket)) {
		oldest_socket = socket.st_ino;
		seed = XXH3_64bits_withSeed(&oldest_socket, sizeof(oldest_socket), hash_of_boot());
	}
	if (address->any.sa_family != AF_UNIX && listener_count < MOST_LISTENERS)
		listeners[listener_count++] = *address;
}

uint64_t monitor_seed(void)
{
	return seed;
}

void monitor_inherit_seed(uint64_t inherited)
{
	seed = inherited;
	is_inherited = true;
}

static int id_of_seed(void)
{
	return FIRST_DRAWN_ID + (int)(seed % (ID_MASK + 1 - FIRST_DRAWN_ID));
}

void badge_draw_peer_id(void)
{
	drawn_id = id_of_seed();
}

int monitor_peer_id(void)
{
	return drawn_id;
}

static bool is_any(const struct address *address)
{
	return address->any.sa_family == AF_INET ? address->v4.sin_addr.s_addr == INADDR_ANY
	                                         : IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

/* How likely the others are to reach that listener, and at which host. */
static int judge(const struct address *listener, const struct address *local,
                 char host[ADDRESS_TEXT_SIZE])
{
	bool is_v4 = listener->any.sa_family == AF_INET;
	char local_host[ADDRESS_TEXT_SIZE];

	address_format_host(local, local_host);
	address_format_host(listener, host);
	if (is_any(listener)) {
		const char *loopback = is_v4 ? "127.0.0.1" : "::1";

		snprintf(host, ADDRESS_TEXT_SIZE, "%s",
		         listener->any.sa_family == local->any.sa_family ? local_host : loopback);
	}
	if (strncmp(host, "127.", strlen("127.")) == 0 || strcmp(host, "::1") == 0)
		return 1;
	return strcmp(host, local_host) == 0 ? 3 : 2;
}

static void choose_door(struct instance_door *door, const struct address *local)
{
	int best = 0;

	for (size_t i = 0; i < listener_count; i++) {
		char host[ADDRESS_TEXT_SIZE];
		int merit = judge(&listeners[i], local, host);

		if (merit > best && strlen(host) < sizeof(door->host)) {
			best = merit;
			memcpy(door->host, host, strlen(host) + 1);
			door->port = address_port(&listeners[i]);
		}
	}
}

struct badge badge_of_self(const struct config *config, const struct address *local)
{
	int id = config->peer_id ? config->peer_id : id_of_seed();
	struct badge badge = {.name = (seed >> 32) << ID_BITS | (unsigned)id, .door.peer_id = id};

	if (!local)
		return badge;
	choose_door(&badge.door, local);
	if (*config->instance_address)
		snprintf(badge.door.host, sizeof(badge.door.host), "%s", config->instance_address);
	if (config->instance_port)
		badge.door.port = config->instance_port;
	return badge;
}

/* An IPv6 address goes without its colons, or it might not fit. */
void badge_write(const struct badge *badge, char text[BADGE_SIZE])
{
	char host[2 * sizeof(struct in6_addr) + 1] = "";
	uint8_t bytes[sizeof(struct in6_addr)];
	int length =
		snprintf(text, BADGE_SIZE, BADGE_PREFIX "%0*" PRIx64, NAME_DIGITS, badge->name);

	if (inet_pton(AF_INET, badge->door.host, bytes) == 1)
		inet_ntop(AF_INET, bytes, host, sizeof(host));
	else if (inet_pton(AF_INET6, badge->door.host, bytes) == 1)
		OPENSSL_buf2hexstr_ex(host, sizeof(host), NULL, bytes, sizeof(bytes), '\0');
	if (*host && badge->door.port > 0)
		snprintf(text + length, BADGE_SIZE - (size_t)length, " %s:%hu", host,
		         (uint16_t)badge->door.port);
}

/* Only a number will do: a name would have us ask a name server, or open a Unix socket. */
static bool read_door(const char *text, struct instance_door *door)
{
	char host[BADGE_SIZE];
	uint8_t bytes[sizeof(struct in6_addr)];
	const char *colon = strchr(text, ':');
	char *end;

	if (!colon)
		return false;
	snprintf(host, sizeof(host), "%.*s", (int)(colon - text), text);

	long port = strtol(colon + 1, &end, 10);
	int family = strlen(host) == 2 * sizeof(bytes) ? AF_INET6 : AF_INET;
	bool is_number = family == AF_INET6
	                         ? OPENSSL_hexstr2buf_ex(bytes, sizeof(bytes), NULL, host, '\0')
	                         : inet_pton(AF_INET, host, bytes);

	if (!is_number || *end || port < 1 || port > LARGEST_PORT)
		return false;
	door->port = (int)port;
	return inet_ntop(family, bytes, door->host, sizeof(door->host)) != NULL;
}

bool badge_read(const char *text, struct badge *badge)
{
	*badge = (struct badge){0};
	if (strncmp(text, BADGE_PREFIX, strlen(BADGE_PREFIX)) != 0)
		return false;
	text += strlen(BADGE_PREFIX);

	const char *rest = text + strspn(text, "0123456789abcdef");

	if (rest - text != NAME_DIGITS)
		return false;
	badge->name = strtoull(text, NULL, 16);
	badge->door.peer_id = (int)(badge->name & ID_MASK);
	return !*rest || (*rest == ' ' && read_door(rest + 1, &badge->door));
}
