/* Drawing the contents of an input, in view of what the graph does with it. */
#pragma once

#include "base/random.h"
#include "graph/model.h"

typedef struct Draw {
    Random random;
    double amplitude;  /* of normally distributed reals; 0 for uniform ones in (0.1, 1) */
    int64_t low, high; /* of integers that are neither indices nor masks */
    bool is_extreme;   /* indices may be negative, and integers that steer nothing are large */
    int round;         /* single bools are true and optionals full in round 0, and not in round 1 */
} Draw;

/* The input has constant sizes, as those of a sizer's probe have. NULL, with an error, for a type
 * or size that cannot be drawn. An input with a real fallback gets numbers near that. */
const Tensor *draw_input(const Value *input, Draw *draw, Arena *arena, Error *error);

/* A real tensor with each element moved by up to `fraction` of itself. Whole numbers stay, since
 * they are masks and counts and never the result of rounding. */
const Tensor *draw_near(const Tensor *tensor, double fraction, Random *random, Arena *arena);
