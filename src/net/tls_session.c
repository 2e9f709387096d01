/*
 * tls_session.c - turns records into plain bytes and back, in memory.
 *
 * OpenSSL never sees a socket. Its writes always succeed and every whole record
 * is decrypted at once, so no call is ever retried and no input hides in it.
 *
 * Threads: one at a time for each session.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "internal.h"
#include "tls_internal.h"

/* More than any cipher adds to a record. */
#define RECORD_OVERHEAD 128

/*
 * PostgreSQL sends no larger record, and libpq makes room for no more. The rest of one would stay
 * in its OpenSSL, while a driver such as psycopg waits on the socket for ever.
 */
#define LARGEST_RECORD_TO_CLIENT 8192

static int read_source(BIO *bio, char *space, size_t size, size_t *length)
{
	struct tls_session *session = BIO_get_data(bio);
	struct span *source = &session->source;

	*length = size < source->length ? size : source->length;
	if (*length == 0) {
		BIO_set_retry_read(bio);
		return 0;
	}
	BIO_clear_retry_flags(bio);
	memcpy(space, source->bytes, *length);
	*source = (struct span){source->bytes + *length, source->length - *length};
	return 1;
}

static int write_sink(BIO *bio, const char *bytes, size_t size, size_t *length)
{
	struct tls_session *session = BIO_get_data(bio);

	BIO_clear_retry_flags(bio);
	buffer_append(session->sink, bytes, size);
	*length = size;
	return !session->sink->failed;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
	(void)bio;
	(void)number;
	(void)pointer;
	return command == BIO_CTRL_FLUSH;
}

/* Not pthread_once(), after which one lack of memory would be the end of TLS. */
static const BIO_METHOD *memory_method(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static BIO_METHOD *method;

	pthread_mutex_lock(&lock);
	if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream")) != NULL) {
		BIO_meth_set_read_ex(method, read_source);
		BIO_meth_set_write_ex(method, write_sink);
		BIO_meth_set_ctrl(method, control);
	}

	const BIO_METHOD *made = method;

	pthread_mutex_unlock(&lock);
	return made;
}

static struct tls_session *session_new(SSL_CTX *openssl, const char *host)
{
	const BIO_METHOD *method = memory_method();
	size_t size = strlen(host) + 1;
	struct tls_session *session = calloc(1, sizeof(*session) + size);

	if (!session)
		return NULL;
	memcpy(session->host, host, size);
	session->ssl = SSL_new(openssl);

	BIO *bio = session->ssl && method && SSL_set_app_data(session->ssl, session)
	                   ? BIO_new(method)
	                   : NULL;

	if (!bio) {
		tls_session_free(session);
		return NULL;
	}
	BIO_set_data(bio, session);
	BIO_set_init(bio, 1);
	SSL_set_bio(session->ssl, bio, bio);
	return session;
}

struct tls_session *tls_accept(const struct tls_context *context, bool is_direct)
{
	struct tls_session *session = session_new(context->openssl, "");

	if (session) {
		session->needs_alpn = is_direct;
		SSL_set_max_send_fragment(session->ssl, LARGEST_RECORD_TO_CLIENT);
		SSL_set_accept_state(session->ssl);
	}
	return session;
}

static struct tls_session *connect_with(SSL_CTX *openssl, bool checks_host, const char *host)
{
	struct tls_session *session = session_new(openssl, host);

	if (!session)
		return NULL;
	session->checks_host = checks_host;
	SSL_set_connect_state(session->ssl);
	/* RFC 6066 allows no address as a server name. */
	if (tls_host_is_address(host) || SSL_set_tlsext_host_name(session->ssl, session->host))
		return session;
	tls_session_free(session);
	return NULL;
}

struct tls_session *tls_connect(const struct tls_context *context, const char *host)
{
	return connect_with(context->openssl, context->checks_host, host);
}

struct tls_session *tls_connect_again(const struct tls_session *model)
{
	return connect_with(SSL_get_SSL_CTX(model->ssl), model->checks_host, model->host);
}

void tls_session_free(struct tls_session *session)
{
	if (!session)
		return;
	SSL_free(session->ssl);
	buffer_free(&session->wire);
	free(session);
}

void tls_fail(struct tls_session *session, const char *reason)
{
	if (session->state != TLS_FAILED)
		session->failure = reason;
	session->state = TLS_FAILED;
}

void tls_explain(const struct tls_session *session, struct error *err)
{
	long verdict = SSL_get_verify_result(session->ssl);

	fail_as(err, session->is_short ? SQLSTATE_OUT_OF_MEMORY : SQLSTATE_CONNECTION_FAILURE,
	        "TLS %serror: %s", session->has_opened ? "" : "handshake ", session->failure);
	if (session->is_short || verdict == X509_V_OK ||
	    SSL_get_verify_mode(session->ssl) == SSL_VERIFY_NONE)
		return;
	fail_as(err, SQLSTATE_CONNECTION_FAILURE, "%s: %s", err->text,
	        X509_verify_cert_error_string(verdict));
	if (verdict == X509_V_ERR_HOSTNAME_MISMATCH)
		fail_as(err, SQLSTATE_CONNECTION_FAILURE, "%s (it is not for \"%s\")", err->text,
		        session->host);
}

/* One connection's leftovers in the thread's queue of errors would fail another. */
static void begin_call(struct tls_session *session, struct span source, struct buffer *sink)
{
	openssl_begin();
	session->source = source;
	session->sink = sink;
}

static void note_failure(struct tls_session *session)
{
	if (session->sink->failed || session->is_short)
		errno = ENOMEM;

	struct openssl_failure failure = openssl_take_failure();

	session->is_short |= failure.is_shortage;
	tls_fail(session, failure.reason);
}

static void note_stop(struct tls_session *session, int result)
{
	int why = SSL_get_error(session->ssl, result);

	if (why == SSL_ERROR_ZERO_RETURN && session->has_opened)
		session->state = TLS_CLOSED_BY_PEER;
	else if (why != SSL_ERROR_WANT_READ)
		note_failure(session);
}

static bool has_chosen_protocol(const SSL *ssl)
{
	const uint8_t *name;
	unsigned length;

	SSL_get0_alpn_selected(ssl, &name, &length);
	return length > 0;
}

/* OpenSSL clears errno to send its alert, and this is called just before. */
static void on_handshake_message(int is_sent, int version, int type, const void *bytes,
                                 size_t length, SSL *ssl, void *unused)
{
	struct tls_session *session = SSL_get_app_data(ssl);

	(void)is_sent, (void)version, (void)type, (void)bytes, (void)length, (void)unused;
	session->is_short |= errno == ENOMEM;
}

size_t tls_shake(struct tls_session *session, struct span records, struct buffer *sink)
{
	begin_call(session, records, sink);
	SSL_set_msg_callback(session->ssl, on_handshake_message);

	int result = SSL_do_handshake(session->ssl);

	SSL_set_msg_callback(session->ssl, NULL);
	if (result != 1) {
		note_stop(session, result);
	} else if (session->needs_alpn && !has_chosen_protocol(session->ssl)) {
		tls_fail(session, "a direct TLS connection needs the ALPN protocol \"postgresql\"");
	} else {
		session->state = TLS_OPEN;
		session->has_opened = true;
		session->is_short = false;
	}
	return records.length - session->source.length;
}

size_t tls_unseal(struct tls_session *session, struct span records, uint8_t *plain,
                  struct buffer *sink)
{
	size_t room = records.length + STREAM_RECORD_SLACK;
	size_t total = 0;

	begin_call(session, records, sink);
	while (session->state == TLS_OPEN && session->source.length > 0) {
		size_t length;

		if (SSL_read_ex(session->ssl, plain + total, room - total, &length))
			total += length;
		else
			note_stop(session, 0);
	}
	return total;
}

void tls_seal(struct tls_session *session, struct span plain, struct buffer *sink)
{
	size_t records = plain.length / LARGEST_RECORD_TO_CLIENT + 1;
	size_t length;

	if (plain.length == 0)
		return;
	session->sink = sink;
	errno = 0;
	buffer_reserve(sink, plain.length + records * RECORD_OVERHEAD);
	if (!SSL_write_ex(session->ssl, plain.bytes, plain.length, &length))
		note_failure(session);
}

void tls_say_goodbye(struct tls_session *session, struct buffer *sink)
{
	if (SSL_get_shutdown(session->ssl) & SSL_SENT_SHUTDOWN)
		return;
	begin_call(session, (struct span){0}, sink);
	SSL_shutdown(session->ssl);
}

bool tls_is_mid_record(const struct tls_session *session)
{
	/* The first misses a header whose body has not begun. */
	return SSL_has_pending(session->ssl) || strcmp(SSL_rstate_string(session->ssl), "RB") == 0;
}
