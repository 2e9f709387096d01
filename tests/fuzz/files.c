/* files.c - stands in for every call by which a configuration reads a file. */
#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/ssl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *const names[FILE_COUNT] = {"ini", "users", "hba", "ident", "more"};

/* NULL between inputs, when libFuzzer has files of its own to open. */
static const struct span *files;

void files_begin(const struct span contents[FILE_COUNT])
{
	files = contents;
}

void files_end(void)
{
	files = NULL;
}

const struct config *files_load(const struct span contents[FILE_COUNT])
{
	struct error err;

	files_begin(contents);

	const struct config *config = config_load(names[FILE_INI], unexplained(&err));

	files_end();
	if (!config)
		check_explained(&err);
	if (!config && is_tracing)
		fprintf(stderr, "%s\n", err.text);
	return config;
}

static const struct span *find(const char *path)
{
	for (size_t i = 0; i < FILE_COUNT; i++) {
		if (files[i].bytes && strcmp(path, names[i]) == 0)
			return &files[i];
	}
	errno = ENOENT;
	return NULL;
}

static int open_in_memory(const char *path)
{
	const struct span *file = find(path);

	if (!file)
		return -1;

	int fd = memfd_create(path, MFD_CLOEXEC);

	CHECK(pwrite(fd, file->bytes, file->length, 0) == (ssize_t)file->length);
	return fd;
}

REPLACE(int, open, const char *path, int flags, ...)
{
	va_list rest;

	if (files)
		return open_in_memory(path);
	va_start(rest, flags);

	mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;

	va_end(rest);
	return __real_open(path, flags, mode);
}

REPLACE(FILE *, fopen, const char *path, const char *mode)
{
	if (!files)
		return __real_fopen(path, mode);

	int fd = open_in_memory(path);

	return fd < 0 ? NULL : fdopen(fd, "r");
}

REPLACE(int, access, const char *path, int mode)
{
	if (!files)
		return __real_access(path, mode);
	return find(path) ? 0 : -1;
}

/* OpenSSL would open these by itself. Their formats are not ours to parse. */

REPLACE(int, SSL_CTX_set_default_verify_paths, SSL_CTX *context)
{
	return context != NULL;
}

REPLACE(int, SSL_CTX_load_verify_file, SSL_CTX *context, const char *path)
{
	(void)context;
	(void)path;
	return 0;
}

REPLACE(int, SSL_CTX_use_certificate_chain_file, SSL_CTX *context, const char *path)
{
	(void)context;
	(void)path;
	return 0;
}

REPLACE(BIO *, BIO_new_file, const char *path, const char *mode)
{
	(void)path;
	(void)mode;
	return NULL;
}
