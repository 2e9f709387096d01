/*
 * tls_context.c - turns TLS options and their files into an OpenSSL context.
 *
 * Whatever can be wrong with them is found here, not at the first handshake.
 * As in PostgreSQL there is no resumption, renegotiation or compression.
 *
 * Threads: any. A finished context never changes.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tls_internal.h"

/* Debian's bundle of every public authority has 0.2 MB. */
#define LARGEST_FILE ((off_t)16 * 1024 * 1024)

#define ALPN_LIST "\012postgresql"

#define SECURE_PROTOCOLS (SSL_OP_NO_TLSv1_2 | SSL_OP_NO_TLSv1_3)
#define ALL_PROTOCOLS (SSL_OP_NO_TLSv1 | SSL_OP_NO_TLSv1_1 | SECURE_PROTOCOLS)
#define PROTOCOL_SEPARATORS ",: \t"

/* A set of protocols is written as the options that would turn them off. Oldest first. */
static const struct protocol {
	const char *name;
	uint64_t set;
	int version; /* 0 for a group */
} protocols[] = {
	{"tlsv1.0", SSL_OP_NO_TLSv1, TLS1_VERSION},
	{"tlsv1.1", SSL_OP_NO_TLSv1_1, TLS1_1_VERSION},
	{"tlsv1.2", SSL_OP_NO_TLSv1_2, TLS1_2_VERSION},
	{"tlsv1.3", SSL_OP_NO_TLSv1_3, TLS1_3_VERSION},
	{"secure", SECURE_PROTOCOLS, 0},
	{"default", SECURE_PROTOCOLS, 0},
	{"tlsv1", ALL_PROTOCOLS, 0},
	{"all", ALL_PROTOCOLS, 0},
	{"legacy", ALL_PROTOCOLS, 0},
};

static const char *tls_take_reason(void)
{
	return openssl_take_failure().reason;
}

/* Algorithms */

static uint64_t protocols_named(const char *name, size_t length)
{
	for (size_t i = 0; i < ARRAY_LENGTH(protocols); i++) {
		if (strlen(protocols[i].name) == length &&
		    strncasecmp(protocols[i].name, name, length) == 0)
			return protocols[i].set;
	}
	return 0;
}

static bool parse_protocols(const char *text, uint64_t *chosen, struct error *err)
{
	*chosen = *text ? 0 : SECURE_PROTOCOLS;
	while (*(text += strspn(text, PROTOCOL_SEPARATORS))) {
		bool excludes = *text == '!';
		size_t length = strcspn(text, PROTOCOL_SEPARATORS);
		uint64_t named = protocols_named(text + excludes, length - excludes);

		if (!named)
			return fail(err,
			            "unknown protocol \"%.*s\"; expected tlsv1.0 to tlsv1.3, "
			            "secure or all",
			            (int)length, text);
		*chosen = excludes ? (*chosen ? *chosen : ALL_PROTOCOLS) & ~named : *chosen | named;
		text += length;
	}
	return *chosen || fail(err, "the list of protocols leaves none");
}

static bool set_protocols(SSL_CTX *openssl, const char *text, struct error *err)
{
	const struct protocol *oldest = protocols;
	uint64_t chosen;

	if (!parse_protocols(text, &chosen, err))
		return false;
	while (!(oldest->set & chosen))
		oldest++;
	SSL_CTX_set_options(openssl, ALL_PROTOCOLS & ~chosen);
	return SSL_CTX_set_min_proto_version(openssl, oldest->version) == 1 ||
	       fail(err, "could not allow %s: %s", oldest->name, tls_take_reason());
}

/* With an anonymous cipher there is no certificate, and OpenSSL then skips the check of it. */
static bool set_ciphers(SSL_CTX *openssl, const char *list, struct error *err)
{
	static const char *const defaults[] = {"", "default", "secure", "normal", "fast"};
	char *whole;

	for (size_t i = 0; i < ARRAY_LENGTH(defaults); i++) {
		if (strcasecmp(list, defaults[i]) == 0)
			return true;
	}
	if (asprintf(&whole, "%s:!aNULL", strcmp(list, "all") == 0 ? "ALL" : list) < 0)
		return fail_out_of_memory(err);

	bool ok = SSL_CTX_set_cipher_list(openssl, whole) == 1;

	free(whole);
	return ok || fail(err, "failed to set the ciphers \"%s\": %s", list, tls_take_reason());
}

static bool set_algorithms(SSL_CTX *openssl, const struct tls_options *options, struct error *err)
{
	if (!set_protocols(openssl, options->protocols, err) ||
	    !set_ciphers(openssl, options->ciphers, err))
		return false;
	if (*options->tls13_ciphers &&
	    SSL_CTX_set_ciphersuites(openssl, options->tls13_ciphers) != 1)
		return fail(err, "failed to set the TLSv1.3 cipher suites \"%s\": %s",
		            options->tls13_ciphers, tls_take_reason());
	if (*options->curves && SSL_CTX_set1_groups_list(openssl, options->curves) != 1)
		return fail(err, "unknown or repeated curve in \"%s\"", options->curves);
	SSL_CTX_set_dh_auto(openssl, options->allows_dhe);
	return true;
}

/* The fingerprint. It is taken first, so a file that changes meanwhile counts as changed later. */

static bool digest_content(EVP_MD_CTX *digest, int fd, const char *path, struct error *err)
{
	uint8_t piece[4096];
	struct stat status;
	ssize_t got;

	if (fstat(fd, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_size > LARGEST_FILE))
		return fail(err, "\"%s\" is not a regular file of at most 16 MiB", path);
	do
		got = read(fd, piece, sizeof(piece));
	while (got > 0 && EVP_DigestUpdate(digest, piece, (size_t)got));
	explicit_bzero(piece, sizeof(piece));
	return got == 0 || fail_errno(err, "could not read \"%s\"", path);
}

static bool digest_file(EVP_MD_CTX *digest, const char *kind, const char *path, struct error *err)
{
	if (!*path)
		return true;

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		return fail_errno(err, "could not open the %s file \"%s\"", kind, path);

	bool ok = digest_content(digest, fd, path, err);

	close(fd);
	return ok;
}

static bool digest_options(EVP_MD_CTX *digest, const struct tls_options *options)
{
	const uint8_t choices[] = {options->accepts, options->check, options->allows_dhe};
	const char *const texts[] = {options->ca_file,   options->cert_file, options->key_file,
	                             options->protocols, options->ciphers,   options->tls13_ciphers,
	                             options->curves};
	bool ok = EVP_DigestUpdate(digest, choices, sizeof(choices));

	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		ok = ok && EVP_DigestUpdate(digest, texts[i], strlen(texts[i]) + 1);
	return ok;
}

static bool take_fingerprint(struct tls_context *context, const struct tls_options *options,
                             struct error *err)
{
	EVP_MD_CTX *digest = EVP_MD_CTX_new();
	bool ok = digest && EVP_DigestInit(digest, EVP_sha256()) && digest_options(digest, options);

	ok = (ok || fail_out_of_memory(err)) && digest_file(digest, "CA", options->ca_file, err) &&
	     digest_file(digest, "certificate", options->cert_file, err) &&
	     digest_file(digest, "key", options->key_file, err) &&
	     (EVP_DigestFinal(digest, context->fingerprint, NULL) || fail_out_of_memory(err));
	EVP_MD_CTX_free(digest);
	return ok;
}

/* Certificates */

/* OpenSSL's own callback would ask at the terminal. */
static int refuse_passphrase(char *space, int size, int is_writing, void *was_asked)
{
	(void)is_writing;
	memset(space, 0, (size_t)size);
	*(bool *)was_asked = true;
	return -1;
}

static EVP_PKEY *read_key(const char *path, struct error *err)
{
	BIO *file = BIO_new_file(path, "r");
	bool is_encrypted = false;
	EVP_PKEY *key =
		file ? PEM_read_bio_PrivateKey(file, NULL, refuse_passphrase, &is_encrypted) : NULL;

	BIO_free(file);
	if (!key && is_encrypted)
		fail(err,
		     "the key in \"%s\" is encrypted; take the passphrase off with: "
		     "openssl pkey -in KEY -out NEW_KEY",
		     path);
	else if (!key)
		fail(err, "\"%s\" holds no private key in PEM form", path);
	return key;
}

static bool set_identity(SSL_CTX *openssl, const struct tls_options *options, struct error *err)
{
	if (!*options->cert_file && !*options->key_file)
		return true;
	if (!*options->cert_file || !*options->key_file)
		return fail(err, "a certificate file and a key file go together; one is missing");
	if (SSL_CTX_use_certificate_chain_file(openssl, options->cert_file) != 1)
		return fail(err, "\"%s\" holds no usable certificate in PEM form: %s",
		            options->cert_file, tls_take_reason());

	EVP_PKEY *key = read_key(options->key_file, err);
	bool ok = key != NULL;

	if (ok && (X509_check_private_key(SSL_CTX_get0_certificate(openssl), key) != 1 ||
	           SSL_CTX_use_PrivateKey(openssl, key) != 1))
		ok = fail(err, "the key in \"%s\" is not that of the first certificate in \"%s\"",
		          options->key_file, options->cert_file);
	EVP_PKEY_free(key);
	return ok;
}

static bool set_trust(SSL_CTX *openssl, const struct tls_options *options, struct error *err)
{
	const char *path = options->ca_file;
	int demand = options->check == TLS_CHECK_IF_SHOWN ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT;

	if (*path && SSL_CTX_load_verify_file(openssl, path) != 1)
		return fail(err, "\"%s\" holds no usable CA certificate in PEM form: %s", path,
		            tls_take_reason());
	if (options->check == TLS_CHECK_NOTHING)
		return true;
	if (!*path && SSL_CTX_set_default_verify_paths(openssl) != 1)
		return fail(err, "could not load the system's CAs: %s", tls_take_reason());
	/* Java's clients choose their certificate by these names. */
	if (*path && options->accepts)
		SSL_CTX_set_client_CA_list(openssl, SSL_load_client_CA_file(path));
	SSL_CTX_set_verify(openssl, SSL_VERIFY_PEER | demand, tls_verify);
	return true;
}

/* The context */

/* A client that names only other protocols was meant for another service. */
static int choose_protocol(SSL *ssl, const uint8_t **chosen, uint8_t *chosen_length,
                           const uint8_t *offered, unsigned offered_length, void *unused)
{
	(void)ssl;
	(void)unused;
	return SSL_select_next_proto((uint8_t **)chosen, chosen_length, (const uint8_t *)ALPN_LIST,
	                             strlen(ALPN_LIST), offered,
	                             offered_length) == OPENSSL_NPN_NEGOTIATED
	               ? SSL_TLSEXT_ERR_OK
	               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool open_context(struct tls_context *context, bool accepts, struct error *err)
{
	SSL_CTX *openssl = SSL_CTX_new(accepts ? TLS_server_method() : TLS_client_method());

	context->openssl = openssl;
	if (!openssl)
		return fail(err, "could not start OpenSSL: %s", tls_take_reason());
	SSL_CTX_set_options(openssl, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION |
	                                     SSL_OP_NO_COMPRESSION |
	                                     SSL_OP_CIPHER_SERVER_PREFERENCE);
	SSL_CTX_set_num_tickets(openssl, 0);
	SSL_CTX_set_session_cache_mode(openssl, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_mode(openssl, SSL_MODE_RELEASE_BUFFERS);
	if (accepts) {
		SSL_CTX_set_alpn_select_cb(openssl, choose_protocol, NULL);
		return true;
	}
	return SSL_CTX_set_alpn_protos(openssl, (const uint8_t *)ALPN_LIST, strlen(ALPN_LIST)) ==
	               0 ||
	       fail_out_of_memory(err);
}

struct tls_context *tls_context_new(const struct tls_options *options, struct error *err)
{
	struct tls_context *context = calloc(1, sizeof(*context));

	if (!context) {
		fail_out_of_memory(err);
		return NULL;
	}
	context->checks_host = options->check == TLS_CHECK_HOST;
	openssl_begin();

	bool ok = take_fingerprint(context, options, err) &&
	          open_context(context, options->accepts, err) &&
	          set_algorithms(context->openssl, options, err) &&
	          set_identity(context->openssl, options, err) &&
	          set_trust(context->openssl, options, err);
	bool is_shortage = openssl_take_failure().is_shortage;

	if (ok)
		return context;

	/* Or a good file would be blamed. */
	if (is_shortage)
		fail_out_of_memory(err);
	tls_context_free(context);
	return NULL;
}

void tls_context_free(struct tls_context *context)
{
	if (context)
		SSL_CTX_free(context->openssl);
	free(context);
}

bool tls_context_equals(const struct tls_context *a, const struct tls_context *b)
{
	return a && b ? memcmp(a->fingerprint, b->fingerprint, sizeof(a->fingerprint)) == 0
	              : a == b;
}

bool tls_context_is_out_of_date(const struct tls_context *context)
{
	const X509 *own = SSL_CTX_get0_certificate(context->openssl);

	return own && X509_cmp_timeframe(NULL, X509_get0_notBefore(own), X509_get0_notAfter(own));
}
