/* The kernels compute in float, so half-precision models do too. */
#pragma once

#include "graph/model.h"

static inline bool element_is_half(ElementType element) {
    return element == ELEMENT_FLOAT16 || element == ELEMENT_BFLOAT16;
}

/* Makes each node that has a kernel work on floats. Numbers are rounded to half precision only
 * where the graph casts to it, and where they go to an output or to a node without a kernel. */
void graph_widen_halves(Graph *graph);
