/* Symbolic shapes, passed by value. */
#pragma once

#include "base/limits.h"
#include "index/dim.h"

enum { RANK_UNKNOWN = -1 };

typedef struct Shape {
    int rank; /* or RANK_UNKNOWN */
    Dim dims[MAX_RANK];
} Shape;

Shape shape_of_sizes(const int64_t *sizes, int rank);

/* A shape of this rank whose sizes equal nothing else. */
Shape shape_fresh(Symbols *symbols, int rank);

/* Past MAX_RANK only the rank grows, to MAX_RANK + 1, so that whoever receives the shape refuses
 * it and shape rules need no check of their own. */
void shape_append(Shape *shape, Dim dim);
/* The shape with one more axis, which past MAX_RANK is as after shape_append. */
Shape shape_insert(const Shape *shape, int axis, Dim dim);
/* The shape without the axes in `mask`, or with size 1 on them. */
Shape shape_reduce(const Shape *shape, unsigned mask, bool keep);

/* The product of the sizes of the axes in [begin, end), and of all axes. */
Dim shape_product(const Shape *shape, int begin, int end);
Dim shape_count(const Shape *shape);

bool shape_is_constant(const Shape *shape);

/* Both ranks are known and all sizes have the same form. */
bool shape_equal(const Shape *a, const Shape *b);

/* NumPy's broadcast of two shapes of known rank; false if it is certain to fail. `result` may be
 * either of them. */
bool shape_broadcast(const Shape *a, const Shape *b, Shape *result);

/* Such as "[batch,3,224,224]". */
const char *shape_text(const Shape *shape, Arena *arena);
