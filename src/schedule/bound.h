/* What no plan can beat: the work at the best rate that the cores' dataflows allow, and each input
 * and result through DRAM once. */
#pragma once

#include "schedule/problem.h"

Score bound_find(const Problem *problem, Arena *scratch);
