/* What running a node costs, from its index maps and types. */
#pragma once

#include "graph/operator.h"

/* With each symbol at its nominal size. Costs compare field by field, in this order. */
typedef struct Cost {
    int64_t multiply_adds, bytes, nodes;
} Cost;

/* Of a contraction; 0 for any other node. */
Dim node_multiply_adds(const Node *node, Arena *scratch);

/* The nominal size of a value; 0 if its shape is not known. */
int64_t value_bytes(const Value *value);

/* Subgraphs count once. */
Cost node_cost(const Node *node, Arena *scratch);

Cost cost_add(Cost a, Cost b);
bool cost_is_lower(Cost a, Cost b);
