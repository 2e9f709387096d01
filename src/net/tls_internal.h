/* tls_internal.h - what the TLS files of net/ share among themselves. */
#pragma once

#include <openssl/sha.h>
#include <openssl/ssl.h>

#include "pgsluice/net/openssl_failure.h"
#include "pgsluice/net/tls.h"

struct tls_context {
	SSL_CTX *openssl;
	bool checks_host;
	uint8_t fingerprint[SHA256_DIGEST_LENGTH];
};

enum tls_state {
	TLS_HANDSHAKING,
	TLS_OPEN,
	TLS_CLOSED_BY_PEER, /* we may still write */
	TLS_FAILED,
};

struct tls_session {
	/* While `step` is set, a side thread has these. */
	SSL *ssl;
	struct span source;  /* records yet to be read; borrowed for one call */
	struct buffer *sink; /* where records are written; likewise */
	enum tls_state state;
	bool has_opened;
	bool is_short; /* it failed for lack of memory or a thread */
	bool needs_alpn;
	bool checks_host;
	const char *failure; /* a constant */

	/* The stream's worker only. */
	struct handshake_step *step;
	struct buffer wire; /* records that the socket has yet to take */
	size_t sealed;      /* how much of the stream's output they hold */
	bool has_stopped;   /* the stream's next read is its end */

	char host[]; /* "" when accepting */
};

/* OpenSSL's verify callback: adds the check of the host's name. */
int tls_verify(int is_trusted, X509_STORE_CTX *store);

bool tls_host_is_address(const char *host);

/* Each of these appends to `sink` the records that must be sent, and may change the state. */

/* Returns how much of `records` it has used: all, unless the handshake is over. */
size_t tls_shake(struct tls_session *session, struct span records, struct buffer *sink);

/*
 * Takes all of `records`, and leaves no more than part of one inside OpenSSL.
 * `plain` needs room for them and STREAM_RECORD_SLACK more. Returns its length.
 */
size_t tls_unseal(struct tls_session *session, struct span records, uint8_t *plain,
                  struct buffer *sink);

void tls_seal(struct tls_session *session, struct span plain, struct buffer *sink);

/* Writes close_notify, once. */
void tls_say_goodbye(struct tls_session *session, struct buffer *sink);

bool tls_is_mid_record(const struct tls_session *session);

/* The first reason stays. */
void tls_fail(struct tls_session *session, const char *reason);

/* For a session that has failed. */
void tls_explain(const struct tls_session *session, struct error *err);
