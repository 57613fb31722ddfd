/* Evaluating one node on concrete tensors, plainly and for every element type. */
#pragma once

#include "base/monitor.h"
#include "base/random.h"
#include "graph/operator.h"

/* What runs the graph around a node, and so can run the graphs inside it. */
typedef struct Host {
    /* Runs a subgraph or an expansion. The outputs are in `arena`, or share data with the inputs,
     * with constants or with the outer values that the graph reads. */
    bool (*run_graph)(const struct Host *host, const Graph *graph, const Tensor *const *inputs,
                      const Tensor **outputs, Arena *arena, Error *error);
    /* The tensor of a value that the node's subgraphs read from outside. */
    const Tensor *(*outer)(const struct Host *host, const Value *value);
    const Monitor *monitor;
    Random *random; /* for operators that draw and have no seed of their own */
    void *user;
} Host;

struct Evaluation {
    /* Zeroed tensors of the inferred shapes. Where the shape rule could not tell, or the output
     * is not a plain tensor, the entry is NULL for the operator to set. A node with subgraphs
     * skips the shape rule, and so sets all. Writing stops at the node's `output_count`. The
     * strings of a plain tensor may lie anywhere: they are copied afterwards. */
    Tensor **outputs;
    Arena *results; /* for outputs */
    Arena *scratch; /* freed when the node is done */
    Symbols *symbols;
    const Host *host;
    Error *error;
};

/* Computes the node's outputs, in `arena`, from `inputs` (NULL where omitted). Reads the node and
 * its model only, so threads may share them. `host` may be NULL for an operator that neither
 * expands, draws nor has subgraphs. An error names the node. */
bool node_evaluate(const Node *node, const Tensor *const *inputs, const Tensor **outputs,
                   const Host *host, Arena *arena, Error *error);

/* For operators: makes a zeroed output whose shape depends on data. NULL, with an error, if it
 * is past the limits. */
Tensor *evaluation_allocate(Evaluation *evaluation, int output, ElementType element,
                            const int64_t *dims, int rank);

/* For OPERATOR_SHARES operators: makes `tensor` an output, if the node has it. Returns true. */
bool evaluation_share(Evaluation *evaluation, const Node *node, int output, const Tensor *tensor);

/* False, with an error, once the user has asked to stop. */
bool evaluation_continue(Evaluation *evaluation);
/* Returns false. */
PRINTF_LIKE(2) bool evaluation_fail(Evaluation *evaluation, const char *format, ...);

/* Counts an index from the front, or fails if it is outside [-size, size). */
bool evaluation_index(Evaluation *evaluation, int64_t index, int64_t size, int64_t *result);

/* Evaluates a node whose maps are views. */
bool view_evaluate(Evaluation *evaluation, const Node *node);

/* Whether the operator is evaluated by running its expansion. */
bool operator_runs_expanded(const Operator *op);
