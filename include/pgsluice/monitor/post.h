/*
 * post.h - the monitor's connection to one address. For monitor/ alone.
 *
 * Of the addresses at which one server answers, only one stays connected, and the
 * others are its twins. Threads: the control thread.
 */
#pragma once

#include "pgsluice/base/hash.h"
#include "pgsluice/monitor/activity.h"
#include "pgsluice/monitor/census.h"
#include "pgsluice/monitor/lag.h"
#include "pgsluice/monitor/line.h"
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

enum post_state {
	POST_DOWN,
	POST_OPENING,
	POST_IDLE,
	POST_ASKING,
	POST_TWIN,
};

struct post {
	char address[ADDRESS_TEXT_SIZE];
	struct address socket_address;
	bool is_wanted; /* monitor.c's mark */
	UT_hash_handle hh;

	/* How to log in. */
	const struct config *config;
	const struct database_config *entry;
	unsigned index; /* among the entry's hosts */

	enum post_state state;
	struct line *line;
	struct post *leader; /* of a twin */
	struct alarm alarm;
	int64_t deadline;  /* of a login or a question */
	int64_t next_at;   /* of a login or a round of questions */
	int64_t polled_at; /* the last round */
	unsigned failures; /* in a row */
	bool has_connected;
	bool is_locked_out;   /* for another reason than lack of room */
	bool has_guessed;     /* the count of instances */
	struct error failure; /* the last, until it is connected again */
	struct tally tally;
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

/* post.c */

/* By address. */
extern struct post *posts;

/* Makes it if need be, and marks it as wanted. It connects anew if its login has changed. */
void post_want(const struct address *address, const struct config *config,
               const struct database_config *entry, unsigned index);
void post_free(struct post *post);

/* The one that is connected to the server at that address, or NULL. */
struct post *post_find(const char *address);

static inline bool post_is_connected(const struct post *post)
{
	return post->state == POST_IDLE || post->state == POST_ASKING;
}

/* Of a login, and of each question. */
int64_t post_timeout(const struct post *post);

/* For one that is connected. It is asked later, however often this is called before then. */
void post_ask(struct post *post, enum question question);

/* Brings the next round of questions forward. */
void post_poll_by(struct post *post, int64_t due);

/* If another is connected to the same server, closes this one and returns true. */
bool post_yield_to_twin(struct post *post);

/* questions.c */

/* With a NUL. The caller frees it. */
struct buffer question_text(const struct post *post, enum question question);

/* False if the connection is of no use. */
bool question_answered(struct post *post, enum question question, const PGresult *result,
                       struct error *err);

/* activity.c */

extern const char activity_question[];
#define ACTIVITY_COLUMNS 8
#define ACTIVITY_PATIENCE (500 * MILLISECOND)

/* Copies what it needs. */
void activity_take(struct post *post, const PGresult *result);
void activity_forget(struct post *post);

/* status.c */

/* For its twins too, and to the hosts' health. */
void status_publish(const struct post *post, bool has_new_lag);
void status_publish_doors(const struct post *post, const struct census *census);
void status_withdraw(const struct post *post);
