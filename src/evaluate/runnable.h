/* What is checked before anything runs. */
#pragma once

#include "graph/operator.h"

/* Fails if the model has absent weights or operators that cannot be evaluated, and lists all such
 * operators with their nodes, those in subgraphs and called functions too. */
bool model_check_runnable(const Model *model, Error *error);

/* Checks one tensor for each input of the graph (NULL for one left out) against its type: element
 * type, rank, constant sizes, and that sizes with one name are equal. Changes nothing. */
bool graph_check_inputs(const Graph *graph, const Tensor *const *inputs, Arena *arena,
                        Error *error);
