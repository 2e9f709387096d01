/* describe.c - the tables as SHOW CONFIG rows and as the manual page. Threads: any. */
#include "pgsluice/config/describe.h"

#include <string.h>

#include "pgsluice/config/setting.h"

bool config_describe_next(const struct config *config, struct setting_description *setting)
{
	const char *previous = setting->key ? setting->key : "";
	const struct setting *next = NULL;

	for (const struct setting *row = global_settings.rows; row < global_settings.end; row++) {
		if (setting_has_field(row) && strcmp(row->name, previous) > 0 &&
		    (!next || strcmp(row->name, next->name) < 0))
			next = row;
	}
	if (!next)
		return false;
	setting->key = next->name;
	setting->value = setting_format(next, config, setting->scratch);
	setting->default_value = next->default_text;
	setting->changeable = !next->needs_restart;
	return true;
}

void config_write_changeable_names(FILE *out)
{
	for (const struct setting *row = global_settings.rows; row < global_settings.end; row++) {
		if (setting_has_field(row) && !row->needs_restart)
			fprintf(out, "%s\n", row->name);
	}
}

static const char introduction[] =
	".TH PGSLUICE.INI 5 \"\" pgsluice \"File Formats Manual\"\n"
	".nh\n"
	".ad l\n"
	".SH NAME\n"
	"pgsluice.ini \\- configuration file of the pgsluice connection pooler\n"
	".SH SYNOPSIS\n"
	".EX\n"
	"[databases]\n"
	"shop = host=db.example.com pool_size=30\n"
	"\n"
	"[pgsluice]\n"
	"listen_addr = 127.0.0.1\n"
	"pool_mode = transaction\n"
	"auth_type = scram\\-sha\\-256\n"
	"auth_file = userlist.txt\n"
	".EE\n"
	".SH DESCRIPTION\n"
	"The format is PgBouncer's. The file is UTF\\-8 text, with lines of up to 1 MiB.\n"
	"It is applied only if all of it is valid, at the start and at each reload.\n"
	".PP\n"
	"The names of sections, settings and keys may be in any letter case.\n"
	"Those of databases and users are case\\-sensitive, and need single quotes if they\n"
	"hold anything but ASCII letters, digits and \\fB_.\\-*\\fR.\n"
	"If something is given twice, the last counts.\n"
	"Unlike in PgBouncer, repeating a section's header does not reset its settings.\n"
	".PP\n"
	"A line that begins with \\fB;\\fR or \\fB#\\fR is a comment.\n"
	"A comment may also follow any value but a text,\n"
	"which runs to the end of the line, quotes and all.\n"
	".PP\n"
	"A boolean is on, off, true, false, yes, no, 1 or 0.\n"
	"A time may have a unit: us, ms, s, min, h or d.\n"
	"A number with a leading 0 is octal. A list is separated by commas or blanks.\n"
	".PP\n"
	"\\fB%include\\fR \\fIfile\\fR reads another file in place of that line, up to 10 deep.\n"
	"A relative path there, in \\fBauth_file\\fR or to a TLS file is looked for\n"
	"in the working directory,\n"
	"then beside the file that gives it.\n"
	"An hba, ident or password file is looked for in the working directory,\n"
	"then beside the main file.\n";

static const struct chapter {
	const char *opening;
	const struct setting_table *table;
} chapters[] = {
	{".SH SETTINGS\n"
         "These go in the section \\fB[pgsluice]\\fR, which may also be called\n"
         "\\fB[pgbouncer]\\fR. The file must have it.\n",
         &global_settings},
	{".SH DATABASES\n"
         "Each line of \\fB[databases]\\fR is \\fIname\\fR = \\fIkey\\fR=\\fIvalue\\fR ...,\n"
         "where \\fIname\\fR is what clients ask for.\n"
         "A value with blanks goes in single quotes, and a quote within it is doubled.\n"
         "A postgresql:// URI may come before the keys, or in place of them.\n"
         "The entry \\fB*\\fR serves every name that is not listed.\n"
         "The names \\fBpgsluice\\fR and \\fBpgbouncer\\fR are reserved for the console.\n",
         &database_keys},
	{".SH USERS\n"
         "Each line of \\fB[users]\\fR is \\fIname\\fR = \\fIkey\\fR=\\fIvalue\\fR ...\n"
         "A user's keys win over a database's. An entry does not let the user log in.\n",
         &user_keys},
	{".SH WORKLOADS\n"
         "Each line of \\fB[workloads]\\fR is \\fIname\\fR = \\fIkey\\fR=\\fIvalue\\fR ...\n"
         "A client belongs to the first whose \\fBuser\\fR and \\fBapplication_name\\fR match,\n"
         "of which an entry needs at least one, or else to the workload \\fBdefault\\fR.\n"
         "A workload's keys win over a user's. There may be 15 entries.\n",
         &workload_keys},
	{".SH PEERS\n"
         "Each line of \\fB[peers]\\fR is \\fIpeer_id\\fR = \\fIkey\\fR=\\fIvalue\\fR ...\n"
         "A cancel request for another peer's client is forwarded to it, without TLS.\n"
         "A process may list itself, so that all can share one list.\n",
         &peer_keys},
};

static const char conclusion[] =
	".SH AUTH FILE\n"
	"Each line of \\fBauth_file\\fR is a user and a secret, each in double quotes.\n"
	"A quote within either is doubled, and the rest of the line is disregarded.\n"
	"A line that begins with \\fB;\\fR or \\fB#\\fR is a comment.\n"
	"The secret is a plain password, or an md5 hash or SCRAM verifier as in PostgreSQL's\n"
	"pg_authid.rolpassword. A missing or broken file is an error.\n"
	".PP\n"
	".EX\n"
	"\"app\" \"SCRAM\\-SHA\\-256$4096:\\fIsalt\\fR$\\fIStoredKey\\fR:\\fIServerKey\\fR\"\n"
	".EE\n"
	".SH SEE ALSO\n"
	".BR pgsluice (1)\n";

static void put(FILE *out, const char *roff)
{
	fputs(roff, out);
}

/* Writes roff, and then text that roff must not interpret. */
static void put_text(FILE *out, const char *roff, const char *text)
{
	put(out, roff);
	if (*text == '.' || *text == '\'')
		put(out, "\\&");
	for (; *text; text++) {
		if (*text == '\\')
			put(out, "\\e");
		else if (*text == '-')
			put(out, "\\-");
		else
			fputc(*text, out);
	}
}

static void put_working(FILE *out, const struct setting *setting)
{
	const char *const *choices = setting->type->choices;

	if (!choices)
		put_text(out, " = \\fI", setting->type->name);
	for (size_t i = 0; choices && choices[i]; i++)
		put_text(out, i == 0 ? " = " : " | ", choices[i]);
	put_text(out, "\\fR\n", setting->help);
	if (setting->alias) {
		put_text(out, "\nAlso called ", setting->alias);
		put(out, ".");
	}
	if (setting->needs_restart)
		put(out, "\nA change needs a restart.");
	if (setting->default_text)
		put_text(out, "\n.br\nDefault: ",
		         *setting->default_text ? setting->default_text : "empty");
}

static void put_reason(FILE *out, const struct setting *setting)
{
	put_text(out, "\n", setting->help);
}

static const struct group {
	enum setting_support support;
	const char *heading;
	void (*put_body)(FILE *out, const struct setting *setting);
} groups[] = {
	{SETTING_WORKS, "", put_working},
	{SETTING_READ_ONLY, ".SS Shown by SHOW CONFIG, but not set here\n", put_reason},
	{SETTING_NO_EFFECT, ".SS Accepted with a warning, to no effect\n", put_reason},
};

static void put_group(FILE *out, const struct setting_table *table, const struct group *group)
{
	const char *heading = group->heading;

	for (const struct setting *setting = table->rows; setting < table->end; setting++) {
		if (setting->support != group->support)
			continue;
		put(out, heading);
		heading = "";
		put_text(out, ".TP\n\\fB", setting->name);
		put(out, "\\fR");
		group->put_body(out, setting);
		put(out, "\n");
	}
}

void config_write_manual(FILE *out)
{
	put(out, introduction);
	for (size_t i = 0; i < ARRAY_LENGTH(chapters); i++) {
		put(out, chapters[i].opening);
		for (size_t j = 0; j < ARRAY_LENGTH(groups); j++)
			put_group(out, chapters[i].table, &groups[j]);
	}
	put(out, conclusion);
}
