/*
 * sweep.h - what an operator does to many connections at once.
 *
 * Where a function takes a database's name, NULL means every database.
 * Threads: the control thread, which waits for each worker in turn.
 */
#pragma once

#include <stddef.h>

#include "pgsluice/base/error.h"

struct address;
struct server;

/* Drops the clients and servers, and leaves each database paused by name. */
bool sweep_kill(const char *database, struct error *err);

/* By its id in SHOW CLIENTS. Whether there was one. */
bool sweep_kill_client(int id);

/* Has each server that is open now closed as soon as its client can spare it. */
bool sweep_reconnect(const char *database, struct error *err);

/* Whether one of those is still open. */
bool sweep_finds_stale_servers(const char *database);

/* Whether a backend may still be running a statement that has lost its client. */
bool sweep_finds_abandoned_work(const char *database);

/* While suspended, no client's requests are read. What is running goes on. */
bool sweep_suspend(struct error *err);
void sweep_unsuspend(void);
bool sweep_is_suspended(void);

/* Whether a client has replies that it has not taken. With `drop`, it is closed for that. */
bool sweep_finds_slow_readers(bool drop);

/* The rest are for the proxy, on any worker. */

/* A visit may close any server of this shard, or send it to another. */
void sweep_shard_servers(void (*visit)(struct server *server, void *argument), void *argument);

/* Any thread. Has each shard visit its open servers soon, with a copy of the argument. */
void sweep_post(void (*visit)(struct server *server, const void *argument), const void *argument,
                size_t size);

/* Has it closed as soon as its client can spare it. */
void sweep_retire(struct server *server);

/* Closes those of this shard's stale servers that would not be released by themselves. */
void sweep_stale_servers(void *unused);

/* Makes stale the servers, on every shard, at an address that their host's name has lost. */
void sweep_vanished_address(const char *name, const struct address *address);
