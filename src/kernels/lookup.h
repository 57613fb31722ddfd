/* Kernels that find positions, or read at positions that the data gives. */
#pragma once

#include "kernels/convolution.h"

/* The `count` largest, or smallest, of each row, in order. Of equals the earlier comes first, and
 * NaN is above all numbers. */
typedef struct Ranking {
    int64_t rows, columns, count;
    bool smallest;
    Matrix x;      /* with contiguous rows, unless ranking_takes_any_strides */
    float *values; /* [rows, count]; may be NULL */
    int64_t *positions;
} Ranking;

/* An element may pass all others that are kept, so more would take too long. */
enum { RANKING_MOST_KEPT = 1024 };

/* To find the first of so few, each row has a lane of its own. */
enum { RANKING_FEW_COLUMNS = 160 };

static inline bool ranking_takes_any_strides(const Ranking *ranking) {
    return ranking->count == 1 && ranking->columns <= RANKING_FEW_COLUMNS;
}

void ranking_run(const Ranking *ranking, const Workers *workers);

/* Linear interpolation in images at the points of a grid, as GridSample does it. */
typedef struct Warp {
    int64_t batch, channels, height, width, points; /* at least 1 */
    bool aligns_corners;
    bool repeats_border; /* else there are zeros outside */
    const float *x;      /* [batch, height, width, channels] */
    const float *grid;   /* [batch, points, 2]: across, then down, from -1 to 1 */
    Destination y;       /* a row for each point */
} Warp;

void warp_run(const Warp *warp, const Workers *workers);

typedef struct LookupKernels {
    void (*rank)(const Ranking *ranking, int64_t begin, int64_t end);
    void (*warp)(const Warp *warp, int64_t image, int64_t begin, int64_t end);
} LookupKernels;

KERNEL_DECLARE(LookupKernels, lookup_kernels);
