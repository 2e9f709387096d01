/* doctor.c - prints SHOW ADVICE, and the incidents that are over, as a report. Threads: the first.
 */
#include <string.h>

#include "pgsluice/advice/advice.h"
#include "pgsluice/cli/ctl.h"
#include "pgsluice/cli/print.h"

#define WIDTH 100
#define INDENT 13
#define MOST_INCIDENTS 3

/* "" for NULL. */
static const char *field(const PGresult *rows, int row, const char *name)
{
	int column = PQfnumber(rows, name);

	return column < 0 ? "" : PQgetvalue(rows, row, column);
}

static bool is_healthy(const PGresult *advice)
{
	return PQntuples(advice) == 1 && strcmp(field(advice, 0, "finding"), FINDING_HEALTHY) == 0;
}

/* Text */

static void print_part(const char *label, const char *text)
{
	if (!*text)
		return;
	printf("   %-*s", INDENT - 3, label);
	print_paragraph(text, INDENT, WIDTH);
}

/* After `before`, unless it is empty. */
static void print_name(const char *before, const char *name)
{
	if (*name) {
		fputs(before, stdout);
		print_on_one_line(stdout, name);
	}
}

static void print_finding(const PGresult *advice, int row)
{
	printf("%s%d.", row > 0 ? "\n" : "", row + 1);
	print_name(" ", field(advice, row, "finding"));
	print_name(" (", field(advice, row, "severity"));
	print_name("): database ", field(advice, row, "database"));
	print_name(", user ", field(advice, row, "user"));
	print_name(", application ", field(advice, row, "application"));
	putchar('\n');
	print_part("What:", field(advice, row, "summary"));
	print_part("Evidence:", field(advice, row, "evidence"));
	print_part("Cure:", field(advice, row, "cure"));
}

static void print_incident(const PGresult *incidents, int row)
{
	print_name("\nOver now: ", field(incidents, row, "kind"));
	print_name(" in ", field(incidents, row, "database"));
	print_name("/", field(incidents, row, "user"));
	print_name(", from ", field(incidents, row, "began"));
	print_name(" to ", field(incidents, row, "ended"));
	putchar('\n');
	print_part("Holders:", field(incidents, row, "holders"));
}

static void print_report(const PGresult *advice, const PGresult *incidents)
{
	if (is_healthy(advice)) {
		print_paragraph(field(advice, 0, "summary"), 0, WIDTH);
		print_paragraph(field(advice, 0, "evidence"), 0, WIDTH);
	}
	for (int row = 0; !is_healthy(advice) && row < PQntuples(advice); row++)
		print_finding(advice, row);
	for (int row = 0, count = 0; row < PQntuples(incidents) && count < MOST_INCIDENTS; row++) {
		if (*field(incidents, row, "ended")) {
			print_incident(incidents, row);
			count++;
		}
	}
}

/* JSON */

static bool print_report_as_json(const PGresult *advice, const PGresult *incidents)
{
	return print_json(json_pack("{s:b, s:o, s:o}", "healthy", is_healthy(advice), "findings",
	                            json_of_rows(advice), "incidents", json_of_rows(incidents)));
}

static enum status ask(PGconn *console, const char *command, PGresult **rows)
{
	*rows = PQexec(console, command);
	return PQresultStatus(*rows) == PGRES_TUPLES_OK ? STATUS_OK
	                                                : ctl_report_error(console, *rows);
}

static enum status consult(PGconn *console, const struct options *options)
{
	PGresult *advice = NULL, *incidents = NULL;
	enum status status = ask(console, "SHOW ADVICE", &advice);

	if (status == STATUS_OK)
		status = ask(console, "SHOW INCIDENTS", &incidents);
	if (status == STATUS_OK) {
		status = is_healthy(advice) ? STATUS_OK : STATUS_UNWELL;
		if (!options->json)
			print_report(advice, incidents);
		else if (!print_report_as_json(advice, incidents))
			status = print_failure(STATUS_INVALID, "out of memory");
	}
	PQclear(advice);
	PQclear(incidents);
	return status;
}

enum status cli_doctor(const struct options *options)
{
	return ctl_visit_console(options, consult);
}
