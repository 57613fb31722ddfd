/* The search over stacks, tile sizes, splits and cores: a few seeds, then annealing in which
 * several chains change one plan side by side and pool what they gain.
 *
 * Without a time budget the effort follows from the size of the model, and the result depends on
 * the seed alone, not on the threads or the machine. */
#pragma once

#include "base/monitor.h"
#include "schedule/front.h"
#include "schedule/problem.h"

typedef struct SearchOptions {
    uint64_t seed;
    int threads;    /* 0 for one on each core */
    double seconds; /* negative for no budget */
    const Monitor *monitor;
} SearchOptions;

typedef struct SearchResult {
    Front front;
    int64_t plan_count; /* how many were simulated */
    bool was_interrupted;
} SearchResult;

/* An interruption ends the search, and is no failure. */
bool search_run(const Problem *problem, const SearchOptions *options, SearchResult *result,
                Arena *arena, Error *error);
