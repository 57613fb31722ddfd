/* Random changes to a plan. */
#pragma once

#include "base/random.h"
#include "schedule/problem.h"

/* Changes `plan`, a copy of `original`, at or around one layer. `donors` are other plans to take
 * pieces from. The result obeys the rules, and may equal the original. */
void moves_apply(const Problem *problem, const LayerPlan *original, LayerPlan *plan,
                 LayerPlan *const *donors, int donor_count, Random *random);
