/*
 * status_files.c - the files of src/admin/page/, which the assembler copies into the program.
 *
 * No sockets. Threads: any.
 */
#include "pgsluice/admin/status.h"

#define HTML "text/html; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"

#define FILES(X)                                                                                   \
	X(index, html, HTML)                                                                       \
	X(style, css, "text/css; charset=utf-8")                                                   \
	X(icon, svg, "image/svg+xml")                                                              \
	X(main, js, SCRIPT)                                                                        \
	X(verdict, js, SCRIPT)                                                                     \
	X(charts, js, SCRIPT)                                                                      \
	X(tables, js, SCRIPT)                                                                      \
	X(format, js, SCRIPT)                                                                      \
	X(dom, js, SCRIPT)

/* Global, since link-time optimisation may put the text and its user in different objects. */
#define EMBED(name, extension, type)                                                               \
	extern const char status_file_##name[];                                                    \
	__asm__(".pushsection .rodata\n"                                                           \
	        ".globl status_file_" #name "\n"                                                   \
	        "status_file_" #name ":\n"                                                         \
	        ".incbin \"src/admin/page/" #name "." #extension "\"\n"                            \
	        ".byte 0\n"                                                                        \
	        ".popsection");

#define ROW(name, extension, type) {#name "." #extension, type, status_file_##name},

FILES(EMBED)

static const struct file {
	const char *name;
	const char *content_type;
	const char *text;
} files[] = {FILES(ROW)};

enum page_status status_serve_file(struct page *page)
{
	const char *name = *page->rest ? page->rest : "index.html";

	for (const struct file *file = files; file < files + ARRAY_LENGTH(files); file++) {
		if (strcmp(file->name, name) == 0) {
			page->content_type = file->content_type;
			buffer_append_text(&page->body, file->text);
			return PAGE_OK;
		}
	}
	fail(&page->error, "no such page");
	return PAGE_NOT_FOUND;
}
