/* switches.c - what lasts of each database through a live upgrade. Threads: the control thread. */
#include "pgsluice/daemon/switches.h"

#include "pgsluice/admin/console.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/catalog/hazards.h"
#include "pgsluice/config/database.h"
#include "pgsluice/daemon/settings.h"
#include "pgsluice/pool/adoption.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/pool/registry.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/hazard_watch.h"
#include "pgsluice/proxy/slots.h"

/* No server opens while they are being sent. Those that do not fit are read from the catalogs. */
#define MOST_LIST_BYTES ((size_t)8 * 1024 * 1024)

struct dated_list {
	struct hazards *list;
	int64_t good_until;
};

static void copy_list(struct database *database, void *context)
{
	struct dated_list *copy = context;

	copy->list = hazard_watch_export(database, &copy->good_until);
}

static void send_database(const struct database_row *row, size_t *list_bytes)
{
	struct dated_list copy = {0};
	struct buffer bytes = {0};

	if (row->servers > 0 && *list_bytes < MOST_LIST_BYTES)
		database_visit(row->name, copy_list, &copy, clock_now());
	if (copy.list)
		hazards_write(copy.list, &bytes);
	*list_bytes += buffer_length(&bytes);

	struct record record = {
		.type = RECORD_DATABASE,
		.pool = {.database = row->name,
	                 .target = slots_target(settings_current(), row->name)},
		.database = {.is_paused = row->paused,
	                     .resumes_at = console_pause_due(row->name),
	                     .is_disabled = row->disabled,
	                     .hazards = bytes.failed ? (struct span){0} : buffer_span(&bytes),
	                     .hazards_good_until = copy.good_until},
	};

	if (copy.list || row->paused || row->disabled)
		courier_tell(TO_SUCCESSOR, &record);
	buffer_free(&bytes);
	hazards_unref(copy.list);
}

bool switches_send(struct error *err)
{
	struct database_table table;
	size_t list_bytes = 0;

	if (!database_table_read(&table, err))
		return false;
	for (size_t i = 0; i < table.count; i++)
		send_database(&table.rows[i], &list_bytes);
	database_table_free(&table);
	if (pools_are_paused())
		courier_tell(TO_SUCCESSOR,
		             &(struct record){.type = RECORD_DATABASE,
		                              .database.is_paused = true,
		                              .database.resumes_at = console_pause_due(NULL)});
	return true;
}

static void adopt_list(struct database *database, void *context)
{
	const struct dated_list *copy = context;
	const char *name = database_name(database);
	const struct database_config *entry = config_find_database(settings_current(), name);

	hazard_watch_import(database, entry->port, database_config_dbname(entry, name), copy->list,
	                    copy->good_until);
}

static bool take_list(const struct record *record, struct error *err)
{
	const char *name = record->pool.database;

	if (!record->database.hazards.bytes ||
	    record->pool.target != slots_target(settings_current(), name))
		return true;

	struct hazards *list = hazards_read(record->database.hazards);

	if (!list)
		return fail(
			err,
			"could not read the hazard list of %s: it is malformed, or out of memory",
			name);
	database_visit(name, adopt_list,
	               &(struct dated_list){list, record->database.hazards_good_until},
	               clock_now());
	hazards_unref(list);
	return true;
}

bool switches_take(const struct record *record, struct error *err)
{
	const struct database_part *part = &record->database;
	const char *name = *record->pool.database ? record->pool.database : NULL;

	if (name && !config_find_database(settings_current(), name))
		return true;
	if (part->is_paused &&
	    !(pools_pause(name, clock_now(), err) &&
	      (console_set_pause_due(name, part->resumes_at) || fail_out_of_memory(err))))
		return false;
	return !name || ((!part->is_disabled || pools_set_disabled(name, true, clock_now(), err)) &&
	                 take_list(record, err));
}
