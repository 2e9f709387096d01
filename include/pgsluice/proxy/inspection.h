/*
 * inspection.h - visits every connection without holding up any worker for long.
 *
 * A worker visits for a fraction of a millisecond, and then serves its clients
 * before it goes on. So a connection that opens, closes or changes worker
 * meanwhile may be missed, and a server that changes worker may be seen twice.
 *
 * Threads: the control thread calls and waits. `visit` runs on one worker at a
 * time, and must not close anything.
 */
#pragma once

struct client;
struct server;

void inspect_clients(void (*visit)(const struct client *client, void *argument), void *argument);
void inspect_servers(void (*visit)(const struct server *server, void *argument), void *argument);

/* On its worker, just before it leaves the shard's list. */
void inspection_skip_client(const struct client *client);
void inspection_skip_server(const struct server *server);
