/* Joins copies that follow each other, as those of a roll and a partition into windows do, so that
 * each element moves once. */
#pragma once

#include "runtime/plan.h"

/* Removes each buffer that only copies touch, if they all move long runs of elements, and
 * each copy that nothing reads. */
void plan_compose_copies(Plan *plan, Arena *arena, Arena *scratch);
