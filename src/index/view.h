/* What kind of view a map is. Each answer holds for all sizes; false may also mean "not proven".
 * Each needs a view with a sole access. */
#pragma once

#include "index/index_map.h"

/* The access of a view that copies every element from one input, else NULL. */
const Access *view_sole_access(const IndexMap *map);

bool view_is_identity(const IndexMap *map);

/* Every element keeps its row-major position. */
bool view_is_reshape(const IndexMap *map);

/* Output axis k is input axis permutation[k]. Axes of size 1 stay in their order. */
bool view_is_permutation(const IndexMap *map, int *permutation);

/* Output axis k runs along input axis k from starts[k], by steps[k], which is not 0. */
bool view_is_slice(const IndexMap *map, Dim *starts, int64_t *steps);

/* The input is broadcast to the output's shape, as NumPy does. */
bool view_is_broadcast(const IndexMap *map);
