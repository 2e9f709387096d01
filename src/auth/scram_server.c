/* scram_server.c - the syntax of SCRAM's messages, on the side that checks a proof. */
#include "pgsluice/auth/scram_server.h"

#include "pgsluice/wire/writer.h"

static bool read_binding_flag(struct scram_channel *channel, struct reader *message,
                              struct error *err)
{
	bool asks_to_bind = scram_next_is(message, 'p');
	struct span flag = scram_read_until(message, ',');

	if (channel->flag == SCRAM_BOUND)
		return span_equals(flag, span_of_text("p=tls-server-end-point")) ||
		       fail(err, "malformed SCRAM message: " SCRAM_BOUND_MECHANISM
		                 " needs the channel binding tls-server-end-point");
	if (asks_to_bind && channel->length == 0)
		return fail(err, "the client requires SCRAM channel binding, which needs TLS");
	if (span_equals(flag, span_of_text("n")))
		return true;
	if (!span_equals(flag, span_of_text("y")))
		return fail(err, "malformed SCRAM message: unexpected channel-binding flag");

	/* If we made an offer that the client did not see, someone on the path has removed it. */
	channel->flag = SCRAM_NOT_OFFERED;
	return channel->length == 0 || fail(err, "SCRAM channel binding negotiation error");
}

static bool read_gs2_header(struct scram_channel *channel, struct reader *message,
                            struct error *err)
{
	if (!read_binding_flag(channel, message, err))
		return false;
	if (scram_read_until(message, ',').length > 0)
		return fail_as(err, SQLSTATE_NOT_SUPPORTED,
		               "a SCRAM authorization identity is not supported");
	return true;
}

bool scram_read_client_first(struct exchange *exchange, struct reader *message, struct span *nonce,
                             struct error *err)
{
	struct buffer *text = &exchange->transcript.text;

	if (!read_gs2_header(&exchange->channel, message, err))
		return false;
	if (scram_next_is(message, 'm'))
		return fail_as(err, SQLSTATE_NOT_SUPPORTED,
		               "the client requires an unsupported SCRAM extension");
	buffer_append(text, message->next, message->left);
	write_u8(text, ',');

	/* The start-up packet's name counts. Extensions after the nonce are optional. */
	scram_read_attribute(message, 'n');
	*nonce = scram_read_attribute(message, 'r');

	if (!scram_nonce_is_valid(*nonce))
		return fail(err, "malformed SCRAM message: expected a user name and a nonce");
	return true;
}

bool scram_make_server_first(struct exchange *exchange, struct span client_nonce,
                             struct span *message, struct error *err)
{
	const struct scram_salting *salting = &exchange->secret.salting;
	struct buffer *text = &exchange->transcript.text;
	size_t start = buffer_length(text);

	if (!scram_append_nonce(&exchange->transcript, client_nonce, err))
		return false;
	buffer_append_text(text, ",s=");
	base64_append(text, scram_salt(salting));
	buffer_printf(text, ",i=%d", salting->iterations);
	if (text->failed)
		return fail_out_of_memory(err);
	*message = (struct span){buffer_bytes(text) + start, buffer_length(text) - start};
	return true;
}

static bool check_channel(const struct scram_channel *channel, struct span given, struct error *err)
{
	struct buffer right = {0};
	bool ok = true;

	scram_append_channel(&right, channel);
	if (right.failed)
		ok = fail_out_of_memory(err);
	else if (!span_equals(given, buffer_span(&right)))
		ok = fail(err, "%s",
		          channel->flag == SCRAM_BOUND
		                  ? "SCRAM channel binding check failed"
		                  : "unexpected SCRAM channel-binding attribute");
	buffer_free(&right);
	return ok;
}

bool scram_read_client_final(struct exchange *exchange, struct reader *message,
                             struct digest *proof, struct error *err)
{
	struct span whole = {message->next, message->left};
	struct span binding = scram_read_attribute(message, 'c');
	struct span nonce = scram_read_attribute(message, 'r');

	while (!message->failed && message->left > 0 && !scram_next_is(message, 'p'))
		scram_read_until(message, ',');

	size_t proof_length = message->left;

	read_bytes(message, strlen("p="));
	if (!base64_decode_digest(read_rest(message), proof))
		return fail(err,
		            "malformed SCRAM message: expected a binding, a nonce and a proof");
	if (!check_channel(&exchange->channel, binding, err))
		return false;
	if (!span_equals(nonce, scram_nonce(&exchange->transcript)))
		return fail(err, "invalid SCRAM response: the nonce does not match");

	write_u8(&exchange->transcript.text, ',');
	buffer_append(&exchange->transcript.text, whole.bytes,
	              whole.length - proof_length - strlen(","));
	return true;
}
