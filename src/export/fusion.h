/* Which values are written to memory. Each of the others is computed where it is read: a view as
 * an index, an element-wise node inside its reader's loops, a contraction ahead of its tail. */
#pragma once

#include "export/library.h"

typedef struct Storage {
    bool is_stored;
    bool is_plain;   /* alone in its array, with the axes in their own order */
    const Use *home; /* the input of a Concat in whose result it is stored, or NULL */
} Storage;

/* An entry for each value of the lowered graph, by id. With `shares_joins`, a part of a Concat that
 * has other readers too lies in the result, which saves a copy but keeps the whole alive longer. */
Storage *graph_choose_storage(const Graph *graph, const Library *library, bool shares_joins,
                              Arena *arena);
