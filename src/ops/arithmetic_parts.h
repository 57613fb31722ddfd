/* What the shape rules, maps and expansions of the arithmetic operators share. */
#pragma once

#include "graph/arithmetic.h"
#include "graph/builder.h"
#include "graph/inference.h"
#include "ops/element_opsets.h"

static inline int value_rank(const Value *value) {
    return value->type.shape.rank;
}

static inline ElementType node_element(const Node *node, int input) {
    return node_input(node, input)->type.element;
}

/* A bit for each axis in [begin, end). */
static inline unsigned axes_between(int begin, int end) {
    return begin < end ? (1U << end) - (1U << begin) : 0;
}

/* Whether the node has this output and the file named it. */
static inline bool node_gives(const Node *node, int output) {
    return output < node->output_count && !node->outputs[output]->is_omitted;
}

/* The shape without the axes in `mask`, or with size 1 on them. */
Shape shape_reduce(const Shape *shape, unsigned mask, bool keep);

/* Fails unless the input, if given, broadcasts to `shape` and leaves it as it is. */
bool infer_fits(Inference *inference, int input, const Shape *shape);

/* Reads an attribute that names an element type of these classes, or fails. If it is 0, the type
 * is `absent`. */
bool infer_element(Inference *inference, const char *attribute, ElementType absent,
                   unsigned classes, ElementType *element);

/* Adds an access that spans the axes in `mask` with new loops, and follows the output on the
 * others. The output has the input's rank, or else lacks just those axes. NULL, and no access, if
 * the input is omitted. */
Access *index_across(IndexMap *map, const Node *node, int input, unsigned mask, LoopKind kind);

/* Adds an access, if the input is given, whose axes follow those of the output from axis 1 on. */
void index_per_channel(IndexMap *map, const Node *node, int input);

/* Adds an access, if the input is given, that broadcasts it against the output. */
void index_if_given(IndexMap *map, const Node *node, int input);

/* An `index` hook for an operator whose elements depend only on the same ones of input 0. */
bool index_like_input(const Node *node, int output, IndexMap *map);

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

/* Gemm's attributes, for SPECS. */
#define GEMM_SPECS                                                                                 \
    {"alpha", .type = ATTRIBUTE_REAL, .number = 1}, {"beta", .type = ATTRIBUTE_REAL, .number = 1}, \
        {"transA", .type = ATTRIBUTE_INT}, {                                                       \
        "transB", .type = ATTRIBUTE_INT                                                            \
    }
