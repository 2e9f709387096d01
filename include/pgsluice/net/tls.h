/*
 * tls.h - TLS settings made ready for use, and the sessions that begin from them.
 *
 * A session does no I/O: stream_start_tls() puts it inside a stream. It keeps
 * what it needs of its context, so a reload disturbs no connection.
 *
 * Threads: any may use a context; one at a time for each session.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"

#define TLS_DESCRIPTION_SIZE 96
#define TLS_LONGEST_BINDING 64

enum tls_check {
	TLS_CHECK_NOTHING,
	TLS_CHECK_IF_SHOWN, /* a client may show a certificate, which must then be trusted */
	TLS_CHECK_CHAIN,
	TLS_CHECK_HOST, /* the chain, and that the certificate names the server */
};

/* No text is NULL; "" is the default. */
struct tls_options {
	bool accepts; /* otherwise it connects */
	enum tls_check check;
	const char *ca_file; /* the default is the system's authorities */
	const char *cert_file;
	const char *key_file;
	const char *protocols; /* in PgBouncer's words, like the next */
	const char *ciphers;
	const char *tls13_ciphers;
	const char *curves;
	bool allows_dhe;
};

struct tls_context;
struct tls_session;

/* Reads and checks the files. NULL, with the reason, if anything is wrong. */
struct tls_context *tls_context_new(const struct tls_options *options, struct error *err);

/* Accepts NULL. */
void tls_context_free(struct tls_context *context);

/* Whether they have the same options, and their files the same content. Accepts NULL. */
bool tls_context_equals(const struct tls_context *a, const struct tls_context *b);

/* Whether our own certificate is outside its dates now. */
bool tls_context_is_out_of_date(const struct tls_context *context);

/* These three give NULL for lack of memory. A direct client must name PostgreSQL by ALPN. */
struct tls_session *tls_accept(const struct tls_context *context, bool is_direct);
struct tls_session *tls_connect(const struct tls_context *context, const char *host);

/* For another connection to the same server, on the same terms. */
struct tls_session *tls_connect_again(const struct tls_session *model);

/* What tls_connect() was given. */
const char *tls_host(const struct tls_session *session);

/* For one that no stream has taken. Accepts NULL. */
void tls_session_free(struct tls_session *session);

/* The rest take what stream_tls() gives, NULL included. */

/* "TLSv1.3/TLS_AES_256_GCM_SHA384/ECDH=X25519", or "". Returns `text`. */
const char *tls_describe(const struct tls_session *session, char text[TLS_DESCRIPTION_SIZE]);

/* The tls-server-end-point data of RFC 5929, which may be in `space`. Empty if there is none. */
struct span tls_binding(const struct tls_session *session, uint8_t space[TLS_LONGEST_BINDING]);

struct tls_names {
	char common_name[256]; /* UTF-8; "" if the subject has none */
	char subject[1024];    /* as in RFC 2253 */
};

/* Fails unless the peer has shown a trusted certificate whose names fit and hold no NUL. */
bool tls_peer_names(const struct tls_session *session, struct tls_names *names, struct error *err);

/* Appends the answers to those three questions, for another process. Nothing for NULL. */
void tls_write_facts(const struct tls_session *session, struct buffer *out);

/* A session that gives those answers, and does nothing else. NULL for lack of memory. */
struct tls_session *tls_of_facts(struct span facts);
