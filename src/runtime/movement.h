/* What a view operator does, read off its index map in terms of boxes and strides. */
#pragma once

#include "runtime/planner.h"

/* A box of the output that one access fills. */
typedef struct Patch {
    const Access *access;
    int64_t begin[MAX_RANK], size[MAX_RANK];
} Patch;

struct Movement {
    const IndexMap *map;    /* NULL if there is none, or its domains are not boxes */
    LIST(Patch) patches;    /* they tile the output */
    const Patch **by_input; /* the patch of each input that has just one; else NULL */
};

/* For an output of a view. */
const Movement *movement_of(Planner *planner, const Value *output);

/* The position in `source`, which has the shape of the access's input, in terms of the loops. */
Dim access_offset(const Access *access, const View *source);

/* The elements of `source` that the patch takes, as a view of its shape; false if they do not lie
 * at fixed strides. */
bool patch_read(const Patch *patch, int rank, const View *source, View *result);

/* The patch's part of a view of the whole output. */
View patch_within(const Patch *patch, const View *whole);

/* Where the output of a view with several patches is put together. `like` gives the order of its
 * axes, if that is still open. */
View movement_target(Planner *planner, const Value *output, const View *like);

/* If the view lays this input unchanged beside others, as Concat does, its place among them. */
View movement_place_input(Planner *planner, const Use *use, const View *layout);
