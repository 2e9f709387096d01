/* metrics.h - a scrape in Prometheus's text format. Threads: the control thread. */
#pragma once

#include "pgsluice/admin/scrape.h"
#include "pgsluice/base/buffer.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Lack of memory leaves `out` failed. */
void metrics_write(const struct scrape *scrape, struct buffer *out);
