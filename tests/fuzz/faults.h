/* faults.h - makes the product's allocations and system calls fail, while it runs on the rig. */
#pragma once

#include "fuzz.h"

/* After `spared` more calls, one fails, and then `run` more allocations. */
void faults_plan(unsigned spared, unsigned run);

/* The first call fails that comes from a place where none has yet. */
void faults_plan_at_new_place(void);

/* No call is counted before this is set, or after faults_end(). */
extern bool faults_are_allowed;
void faults_end(void);

/* Counts a system call. If it is to fail, sets errno. */
bool fault_is_due(int error);

/* How many calls have failed so far. */
extern unsigned fault_count;
