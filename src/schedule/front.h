/* The best plans found: those that no other beats in both cycles and energy. */
#pragma once

#include "schedule/objective.h"
#include "schedule/plan.h"

enum { FRONT_SIZE = 12 };

typedef struct Point {
    Score score;
    LayerPlan *plan;
} Point;

/* `(Front){arena, layer_count, objective}` is empty. Points run from the fastest to the thriftiest.
 */
typedef struct Front {
    Arena *arena;
    int layer_count;
    Objective objective;
    int count;
    Point points[FRONT_SIZE + 1]; /* those past the count keep their memory */
} Front;

/* Whether a point is at least as good in both. */
bool front_covers(const Front *front, Score score);

/* Copies the plan in unless it is covered. A full front loses the point that adds least. */
void front_offer(Front *front, Score score, const LayerPlan *plan);

/* The best for the objective, of a front that is not empty. */
const Point *front_best(const Front *front);
