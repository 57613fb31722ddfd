/* A good start for a problem that is too wide to be solved exactly. */
#pragma once

#include "adapt/solver.h"

/* Stores a value for each variable, found by passing messages along the pairs. Time is linear in
 * the size of the problem's tables. */
void choice_estimate(const ChoiceProblem *problem, int *chosen);
