/* What a Slice or Pad does along each axis, whatever way the node spells it. */
#pragma once

#include "graph/operator.h"

/* Output position i along an axis is input position start + i * step. */
typedef struct SliceRange {
    bool is_known;
    Dim start, length;
    int64_t step;
} SliceRange;

/* A range for each axis of the input. `error` is set only if the node is wrong. */
bool slice_ranges(const Node *node, SliceRange *ranges, Error *error);

/* What is added before and after each axis; a negative amount removes. */
typedef struct Padding {
    Dim before[MAX_RANK], after[MAX_RANK];
} Padding;

/* False if the amounts or axes are not known, or, with an error, if the node is wrong. */
bool pad_amounts(const Node *node, Padding *padding, Error *error);
