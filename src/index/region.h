/* Sets of a tensor's elements, as unions of strided boxes. Time follows the number of boxes, never
 * the number of elements. */
#pragma once

#include "base/list.h"
#include "index/shape.h"

/* begin, begin + step, ... : `count` positions. The step is positive, and 1 if the count is. */
typedef struct Range {
    int64_t begin, step, count;
} Range;

typedef struct Box {
    Range ranges[MAX_RANK];
} Box;

/* Its boxes are disjoint, and none is empty. `(Region){.rank = rank}` is empty. */
typedef struct Region {
    int rank;
    LIST(Box) boxes;
} Region;

/* [begin, end) */
static inline Range range_between(int64_t begin, int64_t end) {
    return (Range){begin, 1, end > begin ? end - begin : 0};
}

static inline int64_t range_last(Range range) {
    return range.begin + (range.count - 1) * range.step;
}

/* `count` positions from `first` on, with a step of any sign. */
Range range_of(int64_t first, int64_t step, int64_t count);

Range range_intersect(Range a, Range b);

/* All elements of a constant shape. */
Box box_whole(const Shape *shape);

int64_t box_count(const Box *box, int rank);

Region region_of_box(const Box *box, int rank, Arena *arena);

/* Adds a box that is not empty, as it is. */
void region_push(Region *region, const Box *box, Arena *arena);

/* Restores the invariant after boxes that may overlap were pushed, and joins neighbours. */
void region_normalize(Region *region, Arena *arena);

/* Only joins neighbours, of boxes that are known to be disjoint. */
void region_coalesce(Region *region);

Region region_unite(const Region *a, const Region *b, Arena *arena);
Region region_intersect(const Region *a, const Region *b, Arena *arena);
Region region_subtract(const Region *a, const Region *b, Arena *arena);

int64_t region_count(const Region *region);
