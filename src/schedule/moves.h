/* Random changes to a plan. */
#pragma once

#include "base/random.h"
#include "schedule/problem.h"

typedef struct MoveHints {
    const double *burdens;    /* what each layer costs, by which it is drawn */
    LayerPlan *const *donors; /* other plans to take pieces from */
    int donor_count;
} MoveHints;

/* Changes `plan`, a copy of `original`, at or around one layer. The result obeys the rules, and may
 * equal the original. */
void moves_apply(const Problem *problem, const LayerPlan *original, LayerPlan *plan,
                 const MoveHints *hints, Random *random);
