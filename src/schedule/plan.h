/* One point of the search space: how each layer is cut, where its pieces run, and which layers
 * are fused. A plan is an array with an entry for each layer. */
#pragma once

#include "schedule/grid.h"
#include "schedule/workload.h"

enum { MAX_SPLITS = 64, MAX_STEPS = 1 << 16 };

/* An axis has splits * steps parts. Each split is a run of consecutive parts that one core works
 * through, a step at a time; every other run goes backwards, so that neighbours reach their common
 * edge in the same step. Unused entries are 1 for counts and 0 for cores, so that equal plans have
 * equal bytes. */
typedef struct Cuts {
    int steps[MAX_RANK];
    int splits[MAX_RANK];
} Cuts;

typedef struct LayerPlan {
    Cuts cuts;
    int16_t cores[MAX_SPLITS]; /* of each split, in row-major order */
    int is_fused;              /* its steps interleave with those of the layer before it */
} LayerPlan;

/* One tile, on core 0. */
LayerPlan layer_plan_whole(void);

/* The product of `steps` or `splits`, which saturates. */
int64_t cuts_count(const int counts[MAX_RANK]);

Grid cuts_grid(const Cuts *cuts, const Layer *layer);
