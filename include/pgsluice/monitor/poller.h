/*
 * poller.h - the monitor's connection to one address. For monitor/ alone.
 *
 * Of the addresses at which one server answers, only one stays connected, and the
 * others are its twins. Threads: the control thread.
 */
#pragma once

#include "pgsluice/base/hash.h"
#include "pgsluice/monitor/activity.h"
#include "pgsluice/monitor/census.h"
#include "pgsluice/monitor/connection.h"
#include "pgsluice/monitor/lag.h"
#include "pgsluice/net/alarm.h"
#include "pgsluice/pool/host.h"

/* Those that are due are asked in this order. */
enum question {
	QUESTION_SET_UP,
	QUESTION_LINEAGE,
	QUESTION_STATE,
	QUESTION_ANNOUNCE,
	QUESTION_ACTIVITY,
	QUESTION_POSITION,
	QUESTION_REPLAY,
	QUESTIONS,
};

enum poller_state {
	POLLER_DOWN,
	POLLER_OPENING,
	POLLER_IDLE,
	POLLER_ASKING,
	POLLER_TWIN,
};

struct poller {
	char address[ADDRESS_TEXT_SIZE];
	struct address socket_address;
	bool is_wanted; /* monitor.c's mark */
	UT_hash_handle hh;

	/* How to log in. */
	const struct config *config;
	const struct database_config *entry;
	unsigned index; /* among the entry's hosts */

	enum poller_state state;
	struct connection *connection;
	struct poller *leader; /* of a twin */
	struct alarm alarm;
	int64_t deadline;  /* of a login or a question */
	int64_t next_at;   /* of a login or a round of questions */
	int64_t polled_at; /* the last round */
	unsigned failures; /* in a row */
	bool has_connected;
	bool is_locked_out;   /* for another reason than lack of room */
	bool has_guessed;     /* the count of instances */
	struct error failure; /* the last, until it is connected again */
	struct headcount headcount;
	bool has_warned_of_privileges;
	bool has_warned_of_rival;

	/* Zeroed with each connection. The sets have a bit for each question. */
	struct findings {
		unsigned due;
		unsigned failing;
		enum question asked;
		int64_t asked_at;
		int64_t opened_at;

		struct badge badge;
		struct host_report report;
		bool has_announced;
		struct host_status status;
		uint64_t lineage;  /* its system identifier, or 0 */
		uint64_t position; /* a primary's */
		int64_t position_at;
		struct lag lag;

		PGresult *backends; /* `activities`, by pid, point into it */
		struct activity *activities;
		int64_t looked_at;
	} findings;
};

/* poller.c */

/* By address. */
extern struct poller *pollers;

/* Makes it if need be, and marks it as wanted. It connects anew if its login has changed. */
void poller_want(const struct address *address, const struct config *config,
                 const struct database_config *entry, unsigned index);
void poller_free(struct poller *poller);

/* The one that is connected to the server at that address, or NULL. */
struct poller *poller_find(const char *address);

static inline bool poller_is_connected(const struct poller *poller)
{
	return poller->state == POLLER_IDLE || poller->state == POLLER_ASKING;
}

/* Of a login, and of each question. */
int64_t poller_timeout(const struct poller *poller);

/* For one that is connected. It is asked later, however often this is called before then. */
void poller_ask(struct poller *poller, enum question question);

/* Brings the next round of questions forward. */
void poller_poll_by(struct poller *poller, int64_t due);

/* If another is connected to the same server, closes this one and returns true. */
bool poller_yield_to_twin(struct poller *poller);

/* questions.c */

/* With a NUL. The caller frees it. */
struct buffer question_text(const struct poller *poller, enum question question);

/* False if the connection is of no use. */
bool question_answered(struct poller *poller, enum question question, const PGresult *result,
                       struct error *err);

/* activity.c */

extern const char activity_question[];
#define ACTIVITY_COLUMNS 8
#define ACTIVITY_PATIENCE (500 * MILLISECOND)

/* Copies what it needs. */
void activity_take(struct poller *poller, const PGresult *result);
void activity_forget(struct poller *poller);

/* status.c */

/* For its twins too, and to the hosts' health. */
void status_publish(const struct poller *poller, bool has_new_lag);
void status_publish_doors(const struct poller *poller, const struct census *census);
void status_withdraw(const struct poller *poller);
