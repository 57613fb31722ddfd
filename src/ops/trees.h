/* Tree ensembles, for whoever evaluates a node more than once. */
#pragma once

#include "graph/operator.h"

/* If the node is a valid tree ensemble, builds its trees in its model's arena, where evaluations on
 * any thread then find them. Its attributes must not change afterwards. */
void node_build_forest(Node *node);
