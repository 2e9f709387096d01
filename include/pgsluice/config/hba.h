/* hba.h - the rules of auth_hba_file. The first that matches decides. Threads: any may ask. */
#pragma once

#include "pgsluice/config/method.h"
#include "pgsluice/net/address.h"

/* What is known of a client before it authenticates. */
struct login_facts {
	struct address address;
	bool has_tls;
	bool is_physical_replication;
	const char *database;
	const char *user;
	bool user_is_folded; /* by spelling_fold(): then a rule for any of its spellings matches */
};

/* Whatever the outcome, the caller frees *rules. `maps` are the ident file's. */
bool hba_read(struct hba_rule **rules, const char *path, const char *named_in,
              const struct name_set *maps, struct error *err);
void hba_free(struct hba_rule *rules);

/* NULL if no rule matches. */
const struct login_method *hba_find(const struct hba_rule *rules, const struct login_facts *facts);

/* The first method of that type, of the rules that cover `user`. NULL stands for any user. */
const struct login_method *hba_find_type(const struct hba_rule *rules, enum auth_type type,
                                         const char *user);
