/* The search for a nest's best mapping onto one core: its unrolling, then its loop order. */
#pragma once

#include "schedule/core_cost.h"
#include "schedule/objective.h"

/* What the hardware and mapping files have settled. A zeroed one leaves everything open. */
typedef struct CoreRules {
    unsigned given_axes;                         /* whose unrolling is the one below */
    int factors[MAX_ARRAY_AXES][MAX_NEST_LOOPS]; /* the most to unroll by; 0 for not at all */
    unsigned barred_loops[MAX_ARRAY_AXES];       /* that an open axis may not unroll */
    LoopOrder innermost;                         /* a size of 0 takes all of its loop's trips */
} CoreRules;

typedef struct CoreProblem {
    const Nest *nest;
    const Hierarchy *hierarchy;
    const CoreRules *rules;
    Objective objective;
    bool is_thorough; /* also tries every order of up to 8 factors */
} CoreProblem;

/* Writes up to `limit` unrollings, those that leave the fewest cycles first; returns how many. */
int unrollings_propose(const CoreProblem *problem, Unrolling *unrollings, int limit);

/* The cost of the best mapping found, or false if none fits. */
bool core_search(const CoreProblem *problem, CoreCost *cost);
