/* channels.c - writes LISTEN and UNLISTEN, and reads notifications. */
#include "pgsluice/proxy/channels.h"

#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/proxy/copying.h"

static void marker_channel(char name[SQL_NAME_SIZE])
{
	(void)snprintf(name, SQL_NAME_SIZE, "%smarker", copy_prefix());
}

struct notification notification_read(struct span body)
{
	struct reader reader = reader_of(body);
	struct notification notification = {0};
	char marker[SQL_NAME_SIZE];

	read_u32(&reader);
	notification.channel = read_string(&reader);
	if (is_copy_name(notification.channel)) {
		marker_channel(marker);
		notification.is_marker = strcmp(notification.channel, marker) == 0;
	}
	if (notification.is_marker)
		notification.marked_pid = (uint32_t)strtoul(read_string(&reader), NULL, 10);
	return notification;
}

void write_channel_command(struct buffer *sql, const char *verb, const char *channel)
{
	char marker[SQL_NAME_SIZE];

	marker_channel(marker);
	buffer_printf(sql, "%s \"", verb);
	for (const char *byte = channel ? channel : marker; *byte; byte++) {
		if (*byte == '"')
			write_u8(sql, '"');
		write_u8(sql, (uint8_t)*byte);
	}
	buffer_append_text(sql, "\";");
}
