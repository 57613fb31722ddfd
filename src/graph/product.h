/* Sums of products whose loop nest holds a matrix product, for every numeric element type. */
#pragma once

#include "formula/number.h"
#include "graph/evaluation.h"
#include "index/index_map.h"

/* Whether the first two accesses are strided, hold everywhere, and have loops that serve as rows,
 * columns and depth, each long enough to be worth tiling. The map's sizes are constant. */
bool product_fits(const IndexMap *map);

/* Adds the product of those two accesses, at each point of the map, to the total of its output
 * element. False, with an error, if the user has asked to stop. */
bool product_add(Evaluation *evaluation, const IndexMap *map, const Tensor *const *inputs,
                 NumberKind kind, Number *totals);
