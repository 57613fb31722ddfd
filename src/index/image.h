/* The image of a box of loop positions under some indices. The box is cut until every index and
 * condition is affine on each cell, so the work follows the cells and not the points. Only
 * src/index uses it. */
#pragma once

#include "index/index_map.h"
#include "index/region.h"

/* Holds where the value lies in the range. */
typedef struct Condition {
    Dim value;
    Range range;
} Condition;

typedef struct Projection {
    uint64_t loops; /* all that the indices and conditions depend on */
    int rank;
    const Dim *indices;
    const Range *clips; /* each index is dropped outside its own */
    int condition_count;
    const Condition *conditions;
} Projection;

/* Pushes boxes, which may overlap, that hold the indices at each point that meets the conditions.
 * `ranges` gives the positions of each loop. */
void image_push(const Projection *projection, const Range *ranges, Region *image, Arena *arena);

/* Whether the values of an index over these loops are plainly one range. */
bool image_as_range(Dim index, const Range *ranges, Range *image);
