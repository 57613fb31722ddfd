/* What the operators with subgraphs share. */
#pragma once

#include "ops/operands.h"

/* Fails unless the graph in the attribute has this many inputs and at least this many outputs. */
bool subgraph_check(const Node *node, const char *attribute, int inputs, int outputs, Error *error);

/* Infers a body from the types of its inputs. If that fails, nothing stays known inside it. */
bool subgraph_infer(Graph *body, const Type *inputs, Error *error);

/* The same for a body whose outputs from `first_output` on feed its inputs from `first_input` on,
 * `count` of each. Widens their types, in `inputs`, until they hold in every iteration. */
bool subgraph_infer_carried(Inference *inference, Graph *body, Type *inputs, int first_input,
                            int first_output, int count);

/* The inferred type of a graph's output, or the declared one where inference found no rank. */
const Type *subgraph_output_type(const Graph *graph, int output);

/* The type of `count` values of type `item`, stacked along a new axis. */
bool infer_stacked(Inference *inference, const Type *item, Dim count, int64_t axis, Type *stacked);

/* Runs a subgraph unless the user has asked to stop. Returns its outputs, or NULL. */
const Tensor **subgraph_run(Evaluation *evaluation, const Graph *graph, const Tensor *const *inputs,
                            Arena *arena);

typedef LIST(const Tensor *) Tensors;

/* Makes an output by stacking tensors of one shape along a new axis. If there are none, `item`
 * gives their type, with 0 for each size that is not constant. */
bool evaluation_stack(Evaluation *evaluation, int output, const Tensors *tensors, const Type *item,
                      int64_t axis);

/* A value that outlives each iteration's memory. */
typedef struct Carried {
    const Tensor *tensor;
    Arena *arena; /* NULL until the first update */
    size_t held;  /* bytes in the arena, in use or not */
} Carried;

/* Takes over `next`, copying only what is new. What it lets go of stays until `iteration` is
 * reset, since other results of the iteration may point into it. */
void carried_update(Carried *carried, const Tensor *next, Arena *iteration, Arena *parent);
