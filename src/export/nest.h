/* A step's loops in the order and tiling in which they run:
 *
 *     for each outer loop
 *         for each reducing loop
 *             for each row, for each lane: total[row][lane] += term
 *         for each row, for each lane: target = value
 *
 * Rows and lanes are few, so that the totals stay in registers. Weights are packed to be read in
 * that order.
 *
 * Vector units multiply integers fastest as long dot products of 16-bit numbers. So a product of
 * integers and weights first gathers what each row reads:
 *
 *     for each outer loop
 *         for each row, for each reducing loop: patch[row][k] = data
 *         for each block of lanes
 *             for each k, for each row, for each lane: total[row][lane] += patch[row][k] * weight
 *             for each row, for each lane: target = value */
#pragma once

#include "export/program.h"

typedef enum LoopRole { ROLE_OUTER, ROLE_BLOCK, ROLE_REDUCING, ROLE_ROW, ROLE_LANE } LoopRole;

typedef struct NestLoop {
    LoopRole role;
    int64_t extent;
    int64_t unrolling; /* what to ask of the compiler; 0 for nothing */
} NestLoop;

/* Loops of one role are numbered from the outermost in, and loads are by position. */
typedef struct Nest {
    int count;
    NestLoop loops[MAX_LOOPS + 2];
    const Scalar *target, *value;
    const struct NestPatch *patch; /* or NULL */
} Nest;

typedef struct NestPatch {
    Nest nest;            /* that fills it, inside the same outer loops */
    const Scalar *domain; /* outside which it is zero */
    bool has_zeros;
} NestPatch;

/* `has_vectors` says whether to tile for a core with vector registers. */
Nest nest_of_step(Pool *pool, const Step *step, bool has_vectors);

/* Cuts out the rows and lanes of a nest that has only outer and reducing loops. With `is_exact`,
 * no element is computed twice. In tiling.c. */
void nest_tile(Pool *pool, Nest *nest, bool has_vectors, bool is_exact);

/* Replaces the loops. `values` gives each of the old ones in terms of the new. */
void nest_renumber(Pool *pool, Nest *nest, const NestLoop *loops, int count, const Dim *values);

/* What one step along the loop adds to the index; false if that is not always the same. */
bool index_step(Dim index, int loop, int64_t *step);
