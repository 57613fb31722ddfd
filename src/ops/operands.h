/* Small helpers that operator families share to read a node's operands. */
#pragma once

#include "base/integer.h"
#include "graph/evaluation.h"
#include "graph/numbers.h"
#include "ops/arithmetic_parts.h"

static inline Dim input_dim(const Node *node, int input, int axis) {
    return node_input_shape(node, input)->dims[axis];
}

/* Stands for a pointer to the shape with these Dims. */
#define SHAPE(...) (&(Shape){COUNT_OF(((Dim[]){__VA_ARGS__})), {__VA_ARGS__}})

/* The one number that a known input holds, or `absent` if it is omitted. */
double input_real(const Node *node, int input, double absent);
int64_t input_integer(const Node *node, int input, int64_t absent);

/* The elements of a known input, or NULL if it is omitted. */
double *input_reals(const Node *node, int input, Arena *arena);

/* Reads the size that an input of one element names; fails if it is negative. */
bool infer_scalar_size(Inference *inference, int input, Dim *size);

/* Fails unless the input, if given, can have this shape. `name` is the input's in the standard. */
bool infer_input_shape(Inference *inference, int input, const Shape *shape, const char *name);

/* The axes that the "axes" attribute lists, or all. False, with an error, if they are invalid. */
bool axes_from_attribute(const Node *node, int rank, Axes *axes, Error *error);

/* Adds an access to all of the input, if it is given. */
void index_whole(IndexMap *map, const Node *node, int input);

/* The output that evaluation allocated, or NULL if the node does not have it. */
Tensor *evaluation_output(const Evaluation *evaluation, const Node *node, int output);

/* Fills an output, if the node has it, with as many reals as it holds. Returns true. */
bool evaluation_store(Evaluation *evaluation, const Node *node, int output, const double *reals);

/* Makes a zeroed output of a shape whose sizes are all constant; NULL as evaluation_allocate. */
Tensor *evaluation_allocate_shape(Evaluation *evaluation, int output, ElementType element,
                                  const Shape *shape);

/* Steps a position through `dims` in row-major order; false once it wraps around to zeros. */
bool position_next(int64_t *position, const int64_t *dims, int rank);

/* Copies `count` slices along an axis, between tensors that agree on the products of the sizes
 * before and after it. `outer` and `inner` are those products. */
typedef struct Slices {
    int64_t outer, inner;
} Slices;

Slices slices_along(const Tensor *tensor, int axis);
void slices_move(Slices slices, Tensor *target, int64_t to, const Tensor *source, int64_t from,
                 int64_t count);

/* Rounds half to even and clamps to an integer type's range; NaN becomes 0. */
double round_saturating(double real, ElementType element);

/* Numbers that order as the elements of a numeric or bool tensor do, with NaN above all. */
uint64_t *tensor_order_keys(const Tensor *tensor, Arena *arena);

static inline Bytes *tensor_strings(const Tensor *tensor) {
    return tensor->data;
}

/* Orders as memcmp does, and a prefix first. */
int bytes_compare(Bytes a, Bytes b);

/* The shape with one more axis (as shape_append past MAX_RANK). */
Shape shape_insert(const Shape *shape, int axis, Dim dim);
