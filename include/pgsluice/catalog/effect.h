/* effect.h - what a statement may do to the session that runs it. */
#pragma once

enum effect {
	EFFECT_SETTINGS = 1 << 0,       /* change a setting or the role beyond the transaction */
	EFFECT_TEMP = 1 << 1,           /* create temporary objects; any CREATE may */
	EFFECT_ADVISORY = 1 << 2,       /* take session advisory locks */
	EFFECT_CURSOR = 1 << 3,         /* declare a cursor WITH HOLD */
	EFFECT_LISTEN = 1 << 4,         /* begin to listen */
	EFFECT_PREPARE = 1 << 5,        /* create or drop prepared statements */
	EFFECT_SEQUENCE_READ = 1 << 6,  /* call currval() or lastval() */
	EFFECT_SEQUENCE_WRITE = 1 << 7, /* call nextval() or setval(); any write may */
	EFFECT_DDL = 1 << 8,            /* put the hazard list out of date */
	EFFECT_STICKY = 1 << 9,   /* leave state that nothing resets: LOAD, setseed(), dblink */
	EFFECT_UNKNOWN = 1 << 10, /* anything; the other bits tell only what could be seen */
	EFFECT_NEW_FUNCTION = 1 << 11, /* call a name that the list lacks; comes with UNKNOWN */
	EFFECT_COPY_IN = 1 << 12,      /* be COPY FROM STDIN */

	/* The text itself, if it succeeds, makes state that cannot move to another server. */
	EFFECT_PINS = 1 << 13,

	/* End such state: DROP, CLOSE, DISCARD, unlocking. Of interest only while the client is
	 * pinned. */
	EFFECT_UNPINS = 1 << 14,

	/* EXECUTE a prepared statement, and so do whatever that statement's own verdict says. */
	EFFECT_EXECUTE = 1 << 15,

	/* With SETTINGS: change a built-in setting that the verdict cannot name, or reset it
	 * unseen. */
	EFFECT_ANY_SETTING = 1 << 16,

	/* Stop listening, or ask which channels the session listens to. */
	EFFECT_UNLISTEN = 1 << 17,

	/* Open a transaction block. A verdict has this apart, as may_begin. */
	EFFECT_BEGIN = 1 << 18,

	/* With DDL: give some name a way to make state. A verdict has this apart, as adds_code. */
	EFFECT_NEW_CODE = 1 << 19,

	/* With UNKNOWN: that is only because plain DDL has put the hazard list out of date. */
	EFFECT_PRECAUTION = 1 << 20,

	/* Among the effects of several statements: the UNKNOWN of one was no mere precaution. */
	EFFECT_UNSEEN = 1 << 21,

	/* Change a setting of sql/context.h, if only for the transaction. */
	EFFECT_CONTEXT = 1 << 22,
	EFFECT_UNREPORTED_CONTEXT = 1 << 23,
};

/* A statement with none of these leaves nothing behind but the values of sequences. */
#define EFFECTS_OF_STATE                                                                           \
	(EFFECT_SETTINGS | EFFECT_TEMP | EFFECT_ADVISORY | EFFECT_CURSOR | EFFECT_LISTEN |         \
	 EFFECT_PREPARE | EFFECT_STICKY | EFFECT_UNKNOWN)
