/* A ScatterND whose indices are constant only chooses, for each row, where it comes from. */
#pragma once

#include "graph/builder.h"

/* Such a node's result as a Gather from the rows of its data and updates. NULL if the node is no
 * ScatterND of fixed shapes that overwrites rows at constant indices, all in range. */
Value *build_scatter_as_gather(Builder *builder, const Node *node);
