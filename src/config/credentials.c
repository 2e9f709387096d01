/* credentials.c - where a snapshot says that passwords come from. Threads: any. */
#include "pgsluice/config/credentials.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "pgsluice/config/draft.h"

#define SAMPLED_SECRETS 64
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Room for a mark, a line's end, and the byte that shows a file to be too long. */
#define PASSWORD_FILE_SIZE (CONFIG_SECRET_LIMIT + 8)

struct look_up_settings config_look_up_settings(const struct config *config,
                                                const struct database_config *entry)
{
	return (struct look_up_settings){
		.user = entry && entry->auth_user ? entry->auth_user : config->auth_user,
		.dbname = entry && entry->auth_dbname ? entry->auth_dbname : config->auth_dbname,
		.query = entry && entry->auth_query ? entry->auth_query : config->auth_query,
	};
}

const char *config_sample_secret(const struct config *config, unsigned draw)
{
	const char *samples[SAMPLED_SECRETS];
	const struct config_entry *entry = config->secrets;
	unsigned count = 0;

	for (size_t i = 0; entry && i < ARRAY_LENGTH(samples); i++, entry = entry->hh.next) {
		if (*entry->text)
			samples[count++] = entry->text;
	}
	return count > 0 ? samples[draw % count] : NULL;
}

static char *password_in(char *content, size_t length, struct error *err)
{
	char *text = content;
	bool is_text = !memchr(content, '\0', length);
	bool is_whole = length < PASSWORD_FILE_SIZE;
	char *copy = NULL;

	while (length > 0 && (content[length - 1] == '\n' || content[length - 1] == '\r'))
		length--;
	content[length] = '\0';
	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);

	if (!is_text || strpbrk(text, "\r\n"))
		fail(err, "expected the password alone, on one line of UTF-8 text");
	else if (!*text)
		fail(err, "the file is empty");
	else if (!is_whole || strlen(text) > CONFIG_SECRET_LIMIT)
		fail(err, "a secret may have at most %d bytes", CONFIG_SECRET_LIMIT);
	else if (!(copy = strdup(text)))
		fail_out_of_memory(err);
	return copy;
}

static char *read_password(const char *path, char *content, struct error *err)
{
	/* A FIFO must not stop a worker. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t length = fd < 0 ? -1 : read(fd, content, PASSWORD_FILE_SIZE);

	if (length < 0)
		fail_errno(err, "could not read it");
	if (fd >= 0)
		close(fd);
	return length < 0 ? NULL : password_in(content, (size_t)length, err);
}

char *config_read_password(const struct config *config, const struct database_config *entry,
                           struct error *err)
{
	char *path = config_locate(entry->password_file, config->conffile);
	char *content = malloc(PASSWORD_FILE_SIZE + 1);
	char *password = NULL;

	if (path && content) {
		password = read_password(path, content, err);
		explicit_bzero(content, PASSWORD_FILE_SIZE);
	} else {
		fail_out_of_memory(err);
	}
	if (!password)
		fail_within(err, "password_file \"%s\"", entry->password_file);
	free(content);
	free(path);
	return password;
}
