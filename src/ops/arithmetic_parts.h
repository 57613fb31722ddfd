/* Building the nodes that compute, reduce and measure, as expansions and lowerings do. */
#pragma once

#include "graph/arithmetic.h"
#include "graph/builder.h"
#include "ops/element_opsets.h"
#include "ops/operands.h"

/* Fails the builder unless the value has a rank in [lowest, highest]; `what` names it. */
bool build_check_rank(Builder *builder, const Value *value, int lowest, int highest,
                      const char *what);

/* A real narrower than float as a float, which is what sums are taken in. */
Value *build_widened(Builder *builder, Value *value);

/* A scalar with the element type of `pattern`. */
Value *build_number_like(Builder *builder, const Value *pattern, double number);

/* The axes in `mask` as an int64 vector. */
Value *build_axes(Builder *builder, unsigned mask);

/* One of the Reduce operators, or Unsqueeze. Each returns the value itself for an empty mask. */
Value *build_reduce(Builder *builder, const char *name, Value *value, unsigned mask, bool keep);
Value *build_unsqueeze(Builder *builder, Value *value, unsigned mask);

/* Gives a value whose first axis is the channel the axes that broadcast it along axis 1. */
Value *build_per_channel(Builder *builder, Value *value, int rank);

/* The int64 vector [number], and the same for the product of the sizes in [begin, end). */
Value *build_vector_of(Builder *builder, int64_t number);
Value *build_size_product(Builder *builder, Value *value, int begin, int end);

/* The size of one axis as an int64 scalar, and the positions 0, 1, ... along it. */
Value *build_size_scalar(Builder *builder, Value *value, int axis);
Value *build_positions(Builder *builder, Value *value, int axis);

Value *build_reshape_like(Builder *builder, Value *value, Value *pattern);

/* A tensor of zeros whose shape is the joined int64 vectors. */
Value *build_zeros(Builder *builder, ElementType element, Values sizes);

/* `value + addend`, or `value` if the addend is NULL. */
Value *build_sum_if_given(Builder *builder, Value *value, Value *addend);

/* The value with its last two axes exchanged. */
Value *build_matrix_transpose(Builder *builder, Value *value);

/* An `expand` hook: the standard operator that `data` names, or else that of the same name, on the
 * same inputs and attributes. */
void expand_as_standard(Builder *builder, const Node *node, Value **outputs);

/* Gemm's attributes, for SPECS. */
#define GEMM_SPECS                                                                                 \
    {"alpha", .type = ATTRIBUTE_REAL, .number = 1}, {"beta", .type = ATTRIBUTE_REAL, .number = 1}, \
        {"transA", .type = ATTRIBUTE_INT}, {                                                       \
        "transB", .type = ATTRIBUTE_INT                                                            \
    }
