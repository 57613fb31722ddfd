/* Indices as strides: the linear form of an index, and the splitting of loops that gives one. */
#pragma once

#include "index/index_map.h"

/* offset + steps[0] * i0 + steps[1] * i1 + ... + rest. The offset and the steps hold no loop, and
 * `rest` is what is not linear. */
typedef struct Linear {
    Dim offset, rest;
    Dim steps[MAX_LOOPS];
} Linear;

/* Returns whether `rest` is 0. */
bool index_linear_form(Dim index, Linear *linear);

/* A map's loops cut into the digits of a mixed radix. Digit k is itself loop k, and the digits of
 * a loop are consecutive, the most significant first. Loops of extent 1 have none. */
typedef struct Digits {
    int count;
    Dim extents[MAX_LOOPS];
    int loops[MAX_LOOPS];  /* that each digit is cut from */
    Dim values[MAX_LOOPS]; /* each of the map's loops in terms of the digits */
} Digits;

/* Cuts loops wherever that removes a division or modulo from one of the indices, which are then
 * rewritten in terms of the digits. `order` is as for walk_create. */
void index_map_split_loops(const IndexMap *map, const int *order, Dim *indices, int index_count,
                           Digits *digits);
