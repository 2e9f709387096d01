/*
 * channels.h - writes LISTEN and UNLISTEN, and reads notifications.
 *
 * The marker channel is our own. A notification on it, which both a client's server and the hub
 * hear, fixes the point at which the client's channels pass between them. Threads: any.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/clock.h"

/* Two servers hear a marker within milliseconds, unless they are not in one database. */
#define MARKER_PATIENCE (15 * SECOND)

struct notification {
	const char *channel;
	uint32_t marked_pid; /* 0 unless it is on the marker channel */
	bool is_marker;
};

struct notification notification_read(struct span body);

/* Writes `VERB "channel";`. A NULL channel is the marker channel. */
void write_channel_command(struct buffer *sql, const char *verb, const char *channel);
