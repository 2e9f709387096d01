/* setting.c - what can be done with any row of any table. Threads: any. */
#include "pgsluice/config/setting.h"

#include <string.h>
#include <strings.h>

#include "pgsluice/config/suggest.h"

const struct setting *setting_find(const struct setting_table *table, const char *name)
{
	for (const struct setting *setting = table->rows; setting < table->end; setting++) {
		if (strcasecmp(setting->name, name) == 0 ||
		    (setting->alias && strcasecmp(setting->alias, name) == 0))
			return setting;
	}
	return NULL;
}

bool setting_suggest(const struct setting_table *table, const char *typed, struct error *err)
{
	struct suggestion suggestion = {.typed = typed};

	for (const struct setting *setting = table->rows; setting < table->end; setting++)
		suggestion_offer(&suggestion, setting->name);
	return suggestion_append(&suggestion, err);
}

bool setting_has_field(const struct setting *setting)
{
	return setting->support == SETTING_WORKS || setting->support == SETTING_READ_ONLY;
}

bool setting_parse(const struct setting *setting, void *object, const char *text, struct error *err)
{
	return setting->type->parse(setting, text, (char *)object + setting->offset, err);
}

const char *setting_format(const struct setting *setting, const void *object,
                           char scratch[SETTING_TEXT_SIZE])
{
	return setting->type->format(setting, (const char *)object + setting->offset, scratch);
}

bool settings_set_defaults(const struct setting_table *table, void *object, struct error *err)
{
	for (const struct setting *setting = table->rows; setting < table->end; setting++) {
		if (setting_has_field(setting) && setting->default_text &&
		    !setting_parse(setting, object, setting->default_text, err))
			return false;
	}
	return true;
}

void settings_release(const struct setting_table *table, void *object)
{
	for (const struct setting *setting = table->rows; setting < table->end; setting++) {
		if (setting_has_field(setting) && setting->type->release)
			setting->type->release((char *)object + setting->offset);
	}
}
