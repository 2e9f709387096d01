/* status.h - the status page. No sockets. Threads: the control thread. */
#pragma once

#include "pgsluice/admin/routes.h"

/* The file of src/admin/page/ that page->rest names; index.html if that is empty. */
enum page_status status_serve_file(struct page *page);

/* All that the page shows, as JSON. Its size does not depend on how many pools there are. */
enum page_status status_serve_figures(struct page *page);
