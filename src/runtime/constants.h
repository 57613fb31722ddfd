/* Computing ahead of the run what no input can change. */
#pragma once

#include "evaluate/interpreter.h"
#include "kernels/workers.h"

/* If the node reads only constants, makes its outputs constants in `arena`. False on an error. */
bool node_compute_constants(Node *node, const Monitor *monitor, Arena *arena, Error *error);

/* Lets the readers of each constant that a node computes read an initializer. */
void graph_detach_constants(Graph *graph);

/* Whether the node is a view of a constant that only matrix products read. They pack their weights
 * through it, so computing it would only cost time and memory. */
bool node_views_weights(const Node *node);

/* tensor_convert_into, by a vector kernel where there is one. */
void convert_tensor(Tensor *target, const Tensor *source, const Workers *workers);
