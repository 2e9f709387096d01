/*
 * routes.h - what HTTP serves. A new page is a function and a row in routes.c.
 *
 * No sockets. Threads: the control thread.
 */
#pragma once

#include "pgsluice/admin/show.h"

enum page_status {
	PAGE_OK = 200,
	PAGE_UNAUTHORIZED = 401,
	PAGE_FORBIDDEN = 403,
	PAGE_NOT_FOUND = 404,
	PAGE_WRONG_METHOD = 405,
	PAGE_FAILED = 500,
	PAGE_UNAVAILABLE = 503,
};

struct page {
	const struct console *console;
	const char *rest; /* of the path, after a route's prefix */
	int64_t now;
	bool is_leaving;          /* the process is */
	const char *content_type; /* the route's at first */

	/* Zeroed at first. */
	struct buffer body;
	struct error error;
};

struct route {
	const char *path;
	bool is_prefix;
	bool is_public;   /* otherwise it needs a stats or admin user's password */
	bool checks_host; /* it is public, but not for any web page to read: see http_host.h */
	const char *content_type;

	/* Writes page->body for PAGE_OK, and page->error for any other status. */
	enum page_status (*serve)(struct page *page);
};

/* For filling tables on behalf of that page. */
struct show page_show(struct page *page);

/* NULL if there is none. */
const struct route *route_find(const char *path);
