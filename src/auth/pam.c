/* pam.c - checks a password, and the account, with PAM. Threads: any that may block. */
#include "pgsluice/auth/outside.h"

#if WITH_PAM

#include <security/pam_appl.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/auth/crypto.h"

/* A prompt that shows what is typed wants something other than the password. */
static int answer(const struct pam_message *message, const char *password, char **text)
{
	if (message->msg_style == PAM_ERROR_MSG || message->msg_style == PAM_TEXT_INFO)
		return PAM_SUCCESS;
	if (message->msg_style != PAM_PROMPT_ECHO_OFF)
		return PAM_CONV_ERR;
	*text = strdup(password);
	return *text ? PAM_SUCCESS : PAM_BUF_ERR;
}

static int converse(int count, const struct pam_message **messages, struct pam_response **result,
                    void *password)
{
	struct pam_response *responses = calloc((size_t)count, sizeof(*responses));
	int status = responses ? PAM_SUCCESS : PAM_BUF_ERR;

	for (int i = 0; i < count && status == PAM_SUCCESS; i++)
		status = answer(messages[i], password, &responses[i].resp);
	if (status == PAM_SUCCESS) {
		*result = responses;
		return status;
	}
	for (int i = 0; responses && i < count; i++)
		crypto_free_text(responses[i].resp);
	free(responses);
	return status;
}

/* A few wrong passwords would otherwise put every thread of the lane to sleep. */
static void skip_delay(int status, unsigned microseconds, void *unused)
{
	(void)status;
	(void)microseconds;
	(void)unused;
}

/* Modules such as pam_access know a local client by its having no host. */
static int check(pam_handle_t *handle, const char *host)
{
	int status = host ? pam_set_item(handle, PAM_RHOST, host) : PAM_SUCCESS;

	if (status == PAM_SUCCESS)
		status = pam_set_item(handle, PAM_FAIL_DELAY, (const void *)skip_delay);
	if (status == PAM_SUCCESS)
		status = pam_authenticate(handle, PAM_SILENT | PAM_DISALLOW_NULL_AUTHTOK);
	return status == PAM_SUCCESS ? pam_acct_mgmt(handle, PAM_SILENT) : status;
}

bool outside_ask_pam(const char *service, const struct outside_question *question,
                     struct error *err)
{
	const struct pam_conv conversation = {converse, (void *)question->password};
	const char *slash = strrchr(service, '/');
	char *directory = slash ? strndup(service, (size_t)(slash + 1 - service)) : NULL;
	pam_handle_t *handle = NULL;

	if (slash && !directory)
		return fail_out_of_memory(err);

	int status = pam_start_confdir(slash ? slash + 1 : service, question->user, &conversation,
	                               directory, &handle);

	if (status == PAM_SUCCESS) {
		status = check(handle, question->host);
		pam_end(handle, status);
	}
	free(directory);
	return status == PAM_SUCCESS ||
	       fail(err, "PAM service \"%s\": %s", service, pam_strerror(NULL, status));
}

#else

bool outside_ask_pam(const char *service, const struct outside_question *question,
                     struct error *err)
{
	(void)service;
	(void)question;
	return fail(err, "this build has no PAM");
}

#endif
