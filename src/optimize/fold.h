/* Computing nodes on constants ahead of time. */
#pragma once

#include "optimize/patch.h"

/* Whether the node would be folded once all its inputs are constant. */
bool node_may_fold(const Optimizer *optimizer, const Node *node);

/* The outputs of a node whose inputs are constant, in the model's arena; NULL if it fails. */
const Tensor **node_fold(Optimizer *optimizer, const Node *node, Error *error);
