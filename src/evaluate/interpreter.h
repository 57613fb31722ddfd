/* A plain interpreter: node after node, each by its operator's own evaluation. */
#pragma once

#include "graph/evaluation.h"

typedef struct Interpreter {
    const Monitor *monitor;
    uint64_t seed; /* a random node's draws depend only on this and on its output's name */

    /* Optional: the tensor of a value that the graph reads from the graphs around it. */
    const Tensor *(*outer)(void *user, const Value *value);

    /* Optional: sees each node of the outermost graph with its results, which it must copy to
     * keep. Returning false, with an error, stops the run. */
    bool (*observe)(void *user, const Node *node, const Tensor *const *outputs, Error *error);
    void *user;
} Interpreter;

/* Runs a graph on one tensor for each input (NULL for one with a fallback). The outputs are in
 * `arena`, or share data with the inputs or the model. Each intermediate result is freed after its
 * last reader. Threads may share the graph. */
bool interpret_graph(const Interpreter *interpreter, const Graph *graph,
                     const Tensor *const *inputs, const Tensor **outputs, Arena *arena,
                     Error *error);

/* node_evaluate for any node, including those that expand or have subgraphs. */
bool interpret_node(const Interpreter *interpreter, const Node *node, const Tensor *const *inputs,
                    const Tensor **outputs, Arena *arena, Error *error);
