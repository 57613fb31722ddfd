/* Evaluates a view over raw row-major buffers, of any item size and at any alignment. */
#pragma once

#include "index/index_map.h"

typedef struct CopyPlan CopyPlan;

/* NULL if the view holds a symbol. The plan lives no longer than the map's Symbols. */
CopyPlan *copy_plan_create(const IndexMap *view, size_t item_size, Arena *arena);

/* Writes share number `part` of `part_count` near-equal shares of the output. `inputs` has a
 * buffer for each input number that the view reads. It allocates nothing, and threads may write
 * different shares at once. */
void copy_plan_run(const CopyPlan *plan, const void *const *inputs, void *output, int part,
                   int part_count);

/* Both steps at once; false if the view holds a symbol. */
bool index_map_copy(const IndexMap *view, const void *const *inputs, void *output,
                    size_t item_size);
