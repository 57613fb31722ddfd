/* What the evaluations of several families share. */
#pragma once

#include "graph/evaluation.h"
#include "ops/operands.h"

/* The output that evaluation allocated, or NULL if the node does not have it. */
Tensor *evaluation_output(const Evaluation *evaluation, const Node *node, int output);
/* Fills an output, if the node has it, with as many reals as it holds. Returns true. */
bool evaluation_store(Evaluation *evaluation, const Node *node, int output, const double *reals);
/* Makes a zeroed output of a shape whose sizes are all constant; NULL as evaluation_allocate. */
Tensor *evaluation_allocate_shape(Evaluation *evaluation, int output, ElementType element,
                                  const Shape *shape);

/* Sets every element to the first of `source`. */
void tensor_fill(Tensor *target, const Tensor *source);

/* Steps a position through `dims` in row-major order; false once it wraps around to zeros. */
bool position_next(int64_t *position, const int64_t *dims, int rank);

/* The products of a tensor's sizes before and after one axis. */
typedef struct Slices {
    int64_t outer, inner;
} Slices;

Slices slices_along(const Tensor *tensor, int axis);
/* Copies `count` slices along an axis, between tensors that agree on those products. */
void slices_move(Slices slices, Tensor *target, int64_t to, const Tensor *source, int64_t from,
                 int64_t count);

/* Numbers that order as the elements of a numeric or bool tensor do, with NaN above all. */
uint64_t *tensor_order_keys(const Tensor *tensor, Arena *arena);
#define NAN_ORDER_KEY UINT64_MAX

static inline Bytes *tensor_strings(const Tensor *tensor) {
    return tensor->data;
}
