/* Executes a map whose sizes are all constant, a run of consecutive points at a time:
 *
 *     for (Run run = walk_start(walk, 0, walk->point_count, 256); walk_next(&run);) {
 *         Track x = run_track(&run, 0, buffer);
 *         ...
 *     }
 *
 * Points come in the row-major order of the loops. Loops are split and merged until runs are long
 * and positions affine wherever they can be. Only walk_create allocates, and threads may share a
 * Walk. */
#pragma once

#include "index/index_map.h"

/* One integer for each point of a walk: `offset`, plus a step for each level, plus the parts that
 * are not affine. */
typedef struct Form {
    int64_t offset;
    int64_t *steps;
    const int64_t **tables; /* what each level adds at each position, where not NULL */
    Dim rest;               /* over the levels, as loops */
    bool is_affine;
    bool is_listed; /* not affine in the innermost level */
} Form;

int64_t form_value(const Form *form, const int64_t *positions, int level_count);

typedef struct WalkAccess {
    Form position;
    int bound_count;
    Form *bounds;
    int64_t *limits;
} WalkAccess;

typedef struct Walk {
    int64_t point_count;
    int level_count; /* at least 1; runs follow the last */
    int64_t extents[MAX_LOOPS];
    WalkAccess output;
    WalkAccess *accesses; /* as the map's */
} Walk;

/* `order` lists the map's loops from the outermost in, or is NULL for their own order. Returns
 * NULL if the map holds a symbol. */
Walk *walk_create(const IndexMap *map, const int *order, Arena *arena);

typedef struct Run {
    int64_t first, count; /* its points are those numbered [first, first + count) */
    const Walk *walk;
    int64_t end, longest;
    int64_t positions[MAX_LOOPS]; /* of its first point, by level */
} Run;

/* Prepares to visit the points [begin, end) in runs of at most `longest`. */
Run walk_start(const Walk *walk, int64_t begin, int64_t end, int64_t longest);

/* Moves to the next run, or at first to the first; false after the last. */
bool walk_next(Run *run);

/* The row-major positions that one access reads along a run. If `offsets` is NULL, point k reads
 * offset + k * step when begin <= k < end, and lies outside the domain otherwise. If not, it reads
 * offsets[k], which is -1 outside the domain. */
typedef struct Track {
    int64_t offset, step;
    int64_t begin, end;
    const int64_t *offsets;
} Track;

/* For the map's access number `access`. `buffer` has room for the run's count. */
Track run_track(const Run *run, int access, int64_t *buffer);

/* The positions in the output: always affine and inside, with step 0 along a reduction. */
Track run_output(const Run *run);

/* Narrows [begin, end) to the k with 0 <= value + k * step < limit; it may leave end < begin. */
void track_clip(Track *track, int64_t value, int64_t step, int64_t limit);

/* What point k of the run reads, or -1. */
static inline int64_t track_position(const Track *track, int64_t k) {
    if (track->offsets)
        return track->offsets[k];
    return k >= track->begin && k < track->end ? track->offset + k * track->step : -1;
}
