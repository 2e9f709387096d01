/*
 * survey.c - chooses the logins that `check --connect` tries, and judges them.
 *
 * A database that names a role must admit it. For the others, nothing says who
 * is meant to use which, so each must admit some user of auth_file, and each of
 * those users must get into one of them. That usually takes a login for each
 * database and user, not for each pair. Threads: the first.
 */
#include "pgsluice/cli/survey.h"

#include <stdlib.h>
#include <string.h>

#include "pgsluice/cli/print.h"
#include "pgsluice/cli/trial.h"
#include "pgsluice/config/roster.h"

static const char *const verdicts[] = {
	[OUTCOME_UNREACHABLE] = "FAILED",
	[OUTCOME_REFUSED] = "FAILED",
	[OUTCOME_UNPROVEN] = "reached",
	[OUTCOME_LOGGED_IN] = "ok",
};

struct site {
	struct target target;
	const char *admitted; /* the user of auth_file whom it let in first, or NULL */
};

struct survey {
	const struct config *config;
	const struct options *options;
	struct site *sites;
	size_t site_count;
	bool has_failed;
};

/* The best of some logins; of equals, the first. */
struct finding {
	const char *user; /* NULL before any */
	const char *database;
	enum outcome outcome;
	struct error reason;
};

static bool is_settled(const struct finding *finding)
{
	return finding->user && finding->outcome != OUTCOME_REFUSED;
}

static void attempt(struct finding *best, const struct target *target, const char *user)
{
	struct finding finding = {.user = user, .database = target->name};

	finding.outcome = trial_run(target, user, &finding.reason);
	if (!best->user || finding.outcome > best->outcome)
		*best = finding;
}

static void print_line(const char *verdict, const char *database, const char *user,
                       const char *remark)
{
	printf("%-8s", verdict);
	print_on_one_line(stdout, database);
	fputs(*user ? " as " : "", stdout);
	print_on_one_line(stdout, user);
	fputs(*remark ? ": " : "", stdout);
	print_on_one_line(stdout, remark);
	putchar('\n');
	fflush(stdout);
}

static void report(struct survey *survey, const struct finding *finding)
{
	print_line(verdicts[finding->outcome], finding->database, finding->user,
	           finding->outcome == OUTCOME_LOGGED_IN ? "" : finding->reason.text);
	survey->has_failed |= finding->outcome <= OUTCOME_REFUSED;
}

/* Such a user often has no role on the server. */
static bool is_console_user(const struct config *config, const char *user)
{
	return name_list_has(&config->admin_users, user) ||
	       name_list_has(&config->stats_users, user) || config_is_console_name(user);
}

/* The role that the database must admit, or NULL if any will do. */
static const char *role_of(const struct survey *survey, const struct target *target)
{
	return target->entry->user ? target->entry->user : survey->options->username;
}

/* The likeliest first, as each refusal is a line in the server's log. */
static void find_a_user(struct finding *finding, const struct target *target)
{
	const struct config *config = target->config;

	if (config_find_secret(config, target->name))
		attempt(finding, target, target->name);
	for (int console = false; console <= true; console++) {
		for (const char *user = NULL;
		     !is_settled(finding) && (user = config_next_listed_user(config, user));) {
			if (is_console_user(config, user) == console &&
			    strcmp(user, target->name) != 0)
				attempt(finding, target, user);
		}
	}
}

static void visit(struct survey *survey, struct site *site)
{
	const struct target *target = &site->target;
	const char *role = role_of(survey, target);
	struct finding finding = {0};

	if (strcmp(target->name, CONFIG_FALLBACK_NAME) == 0 && !target->entry->dbname) {
		print_line("skipped", target->name, "", "name a database with --dbname");
		return;
	}
	if (role)
		attempt(&finding, target, role);
	else
		find_a_user(&finding, target);
	if (!finding.user) {
		print_line("skipped", target->name, "", "there is no user to try");
		return;
	}
	report(survey, &finding);
	if (!role && finding.outcome > OUTCOME_REFUSED)
		site->admitted = finding.user;
}

static void find_a_database(struct survey *survey, const char *user)
{
	struct finding finding = {0};

	for (size_t i = 0; i < survey->site_count; i++) {
		if (survey->sites[i].admitted && strcmp(survey->sites[i].admitted, user) == 0)
			return;
	}
	for (size_t i = 0; i < survey->site_count && !is_settled(&finding); i++) {
		if (survey->sites[i].admitted)
			attempt(&finding, &survey->sites[i].target, user);
	}
	if (finding.user)
		report(survey, &finding);
}

static bool add_site(struct survey *survey, const struct database_config *entry, const char *name,
                     struct error *err)
{
	struct site *sites = reallocarray(survey->sites, survey->site_count + 1, sizeof(*sites));

	if (!sites)
		return fail_out_of_memory(err);
	survey->sites = sites;
	sites[survey->site_count++] = (struct site){.target = {survey->config, entry, name}};
	return true;
}

static bool list_sites(struct survey *survey, struct error *err)
{
	const char *only = survey->options->dbname;
	const struct database_config *entry = NULL;

	if (only) {
		entry = config_find_database(survey->config, only);
		return entry ? add_site(survey, entry, only, err)
		             : fail(err, "no such database: %s", only);
	}
	while ((entry = config_next_database(survey->config, entry))) {
		if (!add_site(survey, entry, entry->name, err))
			return false;
	}
	return true;
}

enum status survey_run(const struct config *config, const struct options *options)
{
	struct survey survey = {.config = config, .options = options};
	struct error err;

	if (!trials_prepare(&err) || !list_sites(&survey, &err)) {
		free(survey.sites);
		return print_failure(STATUS_INVALID, err.text);
	}
	for (size_t i = 0; i < survey.site_count; i++)
		visit(&survey, &survey.sites[i]);
	/* With --dbname, a user who is refused may belong to one of the other databases. */
	for (const char *user = NULL;
	     !options->dbname && (user = config_next_listed_user(config, user));) {
		if (!is_console_user(config, user))
			find_a_database(&survey, user);
	}
	free(survey.sites);
	return survey.has_failed ? STATUS_NO_CONNECTION : STATUS_OK;
}
