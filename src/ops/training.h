/* What a scheduler needs to know of the operators that onnxruntime's training graphs hold. */
#pragma once

#include "graph/operator.h"

/* Whether the node, which may be NULL, adds the gradient in input 1 to the buffer in input 0. */
bool node_accumulates(const Node *node);

/* The name of the weights whose gradient such a node gathers. */
const char *accumulator_weights_name(const Node *node, Arena *arena);

enum { MAX_MOMENTS = 2 };

/* How many tensors of state an optimizer keeps for each weight; -1 for any other node. */
int optimizer_moment_count(const Node *node);
