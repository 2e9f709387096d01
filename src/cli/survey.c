/*
 * survey.c - chooses the logins that `check --connect` tries, and judges them.
 *
 * A database that names a role must admit it, and auth_query must run. For the
 * other databases, nothing says who is meant to use which. So each must admit
 * some user of auth_file, unless its users are looked up, and each of those
 * users must get into one of them. That usually takes a login for each database
 * and user, not for each pair. Threads: the first.
 */
#include "pgsluice/cli/survey.h"

#include <stdlib.h>
#include <string.h>

#include "pgsluice/cli/print.h"
#include "pgsluice/cli/trial.h"
#include "pgsluice/config/credentials.h"
#include "pgsluice/config/roster.h"
#include "pgsluice/monitor/conninfo.h"

static const char *const verdicts[] = {
	[OUTCOME_UNREACHABLE] = "FAILED",
	[OUTCOME_REFUSED] = "FAILED",
	[OUTCOME_UNPROVEN] = "reached",
	[OUTCOME_LOGGED_IN] = "ok",
};

struct site {
	struct target target;
	struct look_up_settings look_up;
	bool is_open;         /* whether users of auth_file are worth trying here */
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

	finding.outcome = trial_run(&(struct trial){*target, user, NULL}, &finding.reason);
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

/* Whether it says which database to open, as "*" alone does not. */
static bool is_definite(const struct target *target)
{
	return strcmp(target->name, CONFIG_FALLBACK_NAME) != 0 || target->entry->dbname;
}

static bool looks_up(const struct site *site)
{
	return *site->look_up.user && site->target.config->auth_type != AUTH_TYPE_ANY;
}

static const char *look_up_database(const struct site *site)
{
	return *site->look_up.dbname ? site->look_up.dbname : site->target.name;
}

static bool repeats_a_look_up(const struct survey *survey, const struct site *site)
{
	for (const struct site *earlier = survey->sites; earlier < site; earlier++) {
		if (strcmp(look_up_database(earlier), look_up_database(site)) == 0 &&
		    strcmp(earlier->look_up.user, site->look_up.user) == 0 &&
		    strcmp(earlier->look_up.query, site->look_up.query) == 0)
			return true;
	}
	return false;
}

static void try_look_up(struct survey *survey, const struct site *site)
{
	const char *name = look_up_database(site);
	struct target target = {survey->config, config_find_database(survey->config, name), name};
	struct finding finding = {
		.user = site->look_up.user, .database = name, .outcome = OUTCOME_REFUSED};

	if (!target.entry) {
		fail(&finding.reason, "auth_dbname is not in [databases]");
	} else if (is_definite(&target)) {
		finding.user = target.entry->user ? target.entry->user : finding.user;
		finding.outcome =
			trial_run(&(struct trial){target, finding.user, site->look_up.query},
		                  &finding.reason);
	} else {
		return;
	}
	if (finding.outcome == OUTCOME_LOGGED_IN)
		print_line(verdicts[finding.outcome], name, finding.user, "auth_query runs");
	else
		report(survey, &finding);
}

static void try_users(struct survey *survey, struct site *site)
{
	struct finding finding = {0};

	find_a_user(&finding, &site->target);
	if (!finding.user || (finding.outcome == OUTCOME_REFUSED && looks_up(site))) {
		print_line("skipped", site->target.name, "",
		           finding.user ? finding.reason.text : "there is no user to try");
		site->is_open = true;
		return;
	}
	report(survey, &finding);
	site->is_open = finding.outcome > OUTCOME_REFUSED;
	site->admitted = site->is_open ? finding.user : NULL;
}

static void visit(struct survey *survey, struct site *site)
{
	const char *role = role_of(survey, &site->target);
	struct finding finding = {0};

	if (looks_up(site) && !repeats_a_look_up(survey, site))
		try_look_up(survey, site);
	if (!is_definite(&site->target)) {
		print_line("skipped", site->target.name, "", "name a database with --dbname");
	} else if (role) {
		attempt(&finding, &site->target, role);
		report(survey, &finding);
	} else {
		try_users(survey, site);
	}
}

static bool is_same(const char *name, const char *user)
{
	return name && strcmp(name, user) == 0;
}

static bool has_been_tried(const struct survey *survey, const char *user)
{
	for (size_t i = 0; i < survey->site_count; i++) {
		const struct site *site = &survey->sites[i];

		if (is_same(site->admitted, user) || is_same(site->look_up.user, user) ||
		    is_same(site->target.entry->user, user))
			return true;
	}
	return false;
}

static void find_a_database(struct survey *survey, const char *user)
{
	struct finding finding = {0};

	for (size_t i = 0; i < survey->site_count && !is_settled(&finding); i++) {
		if (survey->sites[i].is_open)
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
	sites[survey->site_count++] =
		(struct site){.target = {survey->config, entry, name},
	                      .look_up = config_look_up_settings(survey->config, entry)};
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

	if (!conninfo_clear_environment(&err) || !list_sites(&survey, &err)) {
		free(survey.sites);
		return print_failure(STATUS_INVALID, err.text);
	}
	for (size_t i = 0; i < survey.site_count; i++)
		visit(&survey, &survey.sites[i]);
	/* With --dbname, a user who is refused may belong to one of the other databases. */
	for (const char *user = NULL;
	     !options->dbname && (user = config_next_listed_user(config, user));) {
		if (!is_console_user(config, user) && !has_been_tried(&survey, user))
			find_a_database(&survey, user);
	}
	free(survey.sites);
	return survey.has_failed ? STATUS_NO_CONNECTION : STATUS_OK;
}
