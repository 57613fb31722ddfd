/* Evaluates a view over raw row-major buffers, of any item size and at any alignment. */
#pragma once

#include "index/index_map.h"

/* `inputs` has a buffer for each input number that the view reads. False if it holds a symbol. */
bool index_map_copy(const IndexMap *view, const void *const *inputs, void *output,
                    size_t item_size);
