/* What no plan can beat: the work at the best rate that the cores' dataflows allow, and each input
 * and result through DRAM once. */
#pragma once

#include "schedule/problem.h"

typedef struct Bounds {
    Score mapped, open; /* under the mapping, and as if there were none */
} Bounds;

Bounds bounds_find(const Problem *problem, Arena *scratch);
