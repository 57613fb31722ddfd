/* Depth-first execution. Where the results between consecutive steps would outgrow the cache, the
 * steps take turns on bands of rows, and those results only ever exist a band at a time. Each
 * thread takes its own part of the rows through the whole chain, without waiting for the others. */
#pragma once

#include "runtime/plan.h"

/* One step of a chain. Rows are counted within one image. */
typedef struct Link {
    const Step *step;
    int64_t rows;     /* in each image */
    int64_t row_size; /* of its result, in bytes */
    /* For each operand, the link whose result it is, or -1. */
    int sources[MOST_BAND_OPERANDS];
} Link;

enum { MOST_LINKS = 16 };

/* Only the last link's result is read after the chain. */
typedef struct Chain {
    Link links[MOST_LINKS];
    int count;
    int64_t images;
    int64_t unit;      /* a band of the last link is a multiple of this many rows */
    int64_t band_rows; /* of the last link */
    int tasks;
} Chain;

/* Replaces each run of steps that gains from it by one step. */
void plan_form_chains(Plan *plan, const Workers *workers, Arena *arena, Arena *scratch);

/* The step that runs the chain: for each task, a list of steps on bands, made now. */
Step chain_schedule(const Chain *chain, const Workers *workers, Arena *arena);
