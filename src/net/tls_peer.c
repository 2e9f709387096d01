/*
 * tls_peer.c - what a session has learnt about its two ends.
 *
 * Threads: one at a time for each session.
 */
#include <arpa/inet.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/wire/reader.h"
#include "pgsluice/wire/writer.h"
#include "tls_internal.h"

const char *tls_host(const struct tls_session *session)
{
	return session->host;
}

bool tls_host_is_address(const char *host)
{
	struct in_addr unused;

	return strchr(host, ':') || inet_pton(AF_INET, host, &unused) == 1;
}

static bool lists_addresses(const X509 *certificate)
{
	GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
	bool found = false;

	for (int i = 0; i < sk_GENERAL_NAME_num(names); i++)
		found = found || sk_GENERAL_NAME_value(names, i)->type == GEN_IPADD;
	GENERAL_NAMES_free(names);
	return found;
}

/* As in libpq, an address may be spelt as a DNS name, or as the common name if none is listed. */
static bool is_for_host(X509 *certificate, const char *host)
{
	if (!tls_host_is_address(host))
		return X509_check_host(certificate, host, 0, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS,
		                       NULL) == 1;

	unsigned subject = lists_addresses(certificate) ? X509_CHECK_FLAG_NEVER_CHECK_SUBJECT
	                                                : X509_CHECK_FLAG_ALWAYS_CHECK_SUBJECT;

	return X509_check_ip_asc(certificate, host, 0) == 1 ||
	       X509_check_host(certificate, host, 0, X509_CHECK_FLAG_NO_WILDCARDS | subject,
	                       NULL) == 1;
}

int tls_verify(int is_trusted, X509_STORE_CTX *store)
{
	const SSL *ssl = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
	const struct tls_session *session = SSL_get_app_data(ssl);

	if (!is_trusted || !session->checks_host || X509_STORE_CTX_get_error_depth(store) > 0 ||
	    is_for_host(X509_STORE_CTX_get0_cert(store), session->host))
		return is_trusted;
	X509_STORE_CTX_set_error(store, X509_V_ERR_HOSTNAME_MISMATCH);
	return 0;
}

/* What a session with no `ssl` has in its `wire`. */
struct facts {
	const char *description;
	struct span binding;
	const char *names_failure; /* or "" */
	const char *common_name;
	const char *subject;
};

static struct facts facts_of(const struct tls_session *session)
{
	struct reader reader = reader_of(buffer_span(&session->wire));
	struct facts facts;

	facts.description = read_string(&reader);
	facts.binding = read_value(&reader);
	facts.names_failure = read_string(&reader);
	facts.common_name = read_string(&reader);
	facts.subject = read_string(&reader);
	if (!reader_done(&reader) || facts.binding.length > TLS_LONGEST_BINDING)
		return (struct facts){"TLS", span_of_text(""), "its certificate is unknown", "",
		                      ""};
	return facts;
}

const char *tls_describe(const struct tls_session *session, char text[TLS_DESCRIPTION_SIZE])
{
	*text = '\0';
	if (!session)
		return text;
	if (!session->ssl) {
		snprintf(text, TLS_DESCRIPTION_SIZE, "%s", facts_of(session).description);
		return text;
	}

	SSL *ssl = session->ssl;
	int exchange = SSL_CIPHER_get_kx_nid(SSL_get_current_cipher(ssl));
	int group = exchange == NID_kx_any || exchange == NID_kx_ecdhe
	                    ? (int)SSL_get_negotiated_group(ssl)
	                    : NID_undef;
	bool has_curve = group != NID_undef && !(group & TLSEXT_nid_unknown);

	snprintf(text, TLS_DESCRIPTION_SIZE, "%s/%s%s%s", SSL_get_version(ssl),
	         SSL_get_cipher_name(ssl), has_curve ? "/ECDH=" : "",
	         has_curve ? OBJ_nid2sn(group) : "");
	return text;
}

struct span tls_binding(const struct tls_session *session, uint8_t space[TLS_LONGEST_BINDING])
{
	struct span none = {space, 0};
	int algorithm;
	unsigned length;

	if (!session)
		return none;
	if (!session->ssl)
		return facts_of(session).binding;

	X509 *certificate = SSL_is_server(session->ssl) ? SSL_get_certificate(session->ssl)
	                                                : SSL_get0_peer_certificate(session->ssl);

	if (!certificate || !X509_get_signature_info(certificate, &algorithm, NULL, NULL, NULL))
		return none;
	if (algorithm == NID_md5 || algorithm == NID_sha1)
		algorithm = NID_sha256;

	/* Ed25519 signs without a digest, and so cannot be bound. */
	const EVP_MD *digest = algorithm == NID_undef ? NULL : EVP_get_digestbynid(algorithm);

	if (!digest || !X509_digest(certificate, digest, space, &length))
		return none;
	return (struct span){space, length};
}

static bool copy_name(char *space, size_t size, const void *name, long length)
{
	if (length < 0 || (size_t)length >= size || (length > 0 && memchr(name, 0, (size_t)length)))
		return false;
	snprintf(space, size, "%.*s", (int)length, length > 0 ? (const char *)name : "");
	return true;
}

static bool copy_common_name(const X509_NAME *subject, struct tls_names *names)
{
	int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
	uint8_t *text = NULL;
	int length = 0;

	if (index >= 0)
		length = ASN1_STRING_to_UTF8(
			&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));

	bool ok = copy_name(names->common_name, sizeof(names->common_name), text, length);

	OPENSSL_free(text);
	return ok;
}

static bool copy_subject(const X509_NAME *subject, struct tls_names *names)
{
	BIO *memory = BIO_new(BIO_s_mem());
	char *text = NULL;
	long length = memory && X509_NAME_print_ex(memory, subject, 0, XN_FLAG_RFC2253) >= 0
	                      ? BIO_get_mem_data(memory, &text)
	                      : -1;
	bool ok = copy_name(names->subject, sizeof(names->subject), text, length);

	BIO_free(memory);
	return ok;
}

bool tls_peer_names(const struct tls_session *session, struct tls_names *names, struct error *err)
{
	if (!session)
		return fail(err, "TLS connection required");
	if (!session->ssl) {
		struct facts facts = facts_of(session);

		snprintf(names->common_name, sizeof(names->common_name), "%s", facts.common_name);
		snprintf(names->subject, sizeof(names->subject), "%s", facts.subject);
		return !*facts.names_failure || fail(err, "%s", facts.names_failure);
	}

	const X509 *certificate = SSL_get0_peer_certificate(session->ssl);

	if (!certificate || SSL_get_verify_result(session->ssl) != X509_V_OK)
		return fail(err, "TLS client certificate required");

	const X509_NAME *subject = X509_get_subject_name(certificate);

	return (copy_common_name(subject, names) && copy_subject(subject, names)) ||
	       fail(err, "the name in the TLS certificate is too long, or malformed");
}

void tls_write_facts(const struct tls_session *session, struct buffer *out)
{
	char description[TLS_DESCRIPTION_SIZE];
	uint8_t binding[TLS_LONGEST_BINDING];
	struct tls_names names;
	struct error err;

	if (!session)
		return;

	bool has_names = tls_peer_names(session, &names, &err);

	write_string(out, tls_describe(session, description));
	write_value(out, tls_binding(session, binding));
	write_string(out, has_names ? "" : err.text);
	write_string(out, has_names ? names.common_name : "");
	write_string(out, has_names ? names.subject : "");
}

struct tls_session *tls_of_facts(struct span facts)
{
	struct tls_session *session = calloc(1, sizeof(*session) + 1);

	if (!session)
		return NULL;
	write_bytes(&session->wire, facts);
	if (!session->wire.failed)
		return session;
	tls_session_free(session);
	return NULL;
}
