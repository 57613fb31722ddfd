/* Giving each of many blocks of memory an offset, so that those alive at once do not overlap. */
#pragma once

#include "base/list.h"

typedef struct Lodger {
    size_t size;                      /* a multiple of the alignment */
    int first, last;                  /* the steps at which it is alive */
    const struct Lodger *may_replace; /* one that its first step can overwrite, or NULL */
    size_t place;

    /* One that `trails` may overlap the one that `is_trailed` and ends in its first step, if it
     * starts `lag` bytes lower or more. */
    bool trails, is_trailed;
    size_t lag;
} Lodger;

typedef LIST(Lodger *) Lodgers;

/* Each takes the lowest gap that it fits when its first step comes, so that the memory in use is
 * small and was touched a moment ago. They must be in that order. Returns the size needed. */
size_t lodgers_place_in_turn(const Lodgers *lodgers, Arena *scratch);

/* The same, and then a search for a tighter fit, which ends once `enough` is reached. */
size_t lodgers_place_tightly(const Lodgers *lodgers, size_t enough, Arena *scratch);
