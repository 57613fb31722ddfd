/* Computing nodes on constants ahead of time. */
#pragma once

#include "optimize/patch.h"

/* Whether the node would be folded once all its inputs are constant. */
bool node_may_fold(const Optimizer *optimizer, const Node *node);

/* The outputs of a node whose inputs are constant, in the model's arena; NULL if it fails. */
const Tensor **node_fold(Optimizer *optimizer, const Node *node, Error *error);

/* Whether it is a constant whose elements are there, or can be made. */
bool value_has_weights(const Value *value);

/* Gives a constant that has a maker its data. Any other value, or NULL, is left alone. */
void value_compute_weights(Optimizer *optimizer, Value *value);

/* The same for the inputs whose elements a rule may ask for: all but a layer's weights or table. */
void node_compute_weights(Optimizer *optimizer, const Node *node);
