/*
 * ballast.h - memory that is set aside for libevent.
 *
 * When a small allocation fails, evhttp 2.1 may crash, or leave a piece out of a reply.
 */
#pragma once

/* Before any thread is started. */
void ballast_take_on(void);
