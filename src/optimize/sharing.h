/* Keeping one of each equal constant. */
#pragma once

#include "optimize/patch.h"

/* Has no `propose`, since it lowers no node's cost: the driver calls the function below. */
extern const Rule rule_share_constants;

/* Replaces each initializer that the node reads by an equal one that was met before. */
void share_constant_inputs(Optimizer *optimizer, Node *node);
