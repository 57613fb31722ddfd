/* Computing a node on values that are transposed or reshaped. */
#pragma once

#include "graph/builder.h"
#include "index/order.h"

/* A Transpose or Reshape, from the old shape to the new. An axis that it keeps whole may have any
 * size, so one Relayout serves values of several shapes. */
typedef struct Relayout {
    Shape old, new;
    int moved[MAX_RANK]; /* the new place of each old axis that is kept whole, else -1 */
    bool permutes;
} Relayout;

Relayout relayout_permuting(const Shape *old, Order order);

/* What the node does, or what undoes it; false unless it is a Transpose or a reshaping. */
bool relayout_of(const Node *node, bool undoes, Relayout *relayout);

/* The new shape of a value that has the old rank or is broadcast to it; false if it has none. */
bool relayout_shape(const Relayout *relayout, const Shape *shape, Shape *result);

/* Whether the node can compute the new form of its outputs from the new form of its inputs. */
bool relayout_accepts(const Relayout *relayout, const Node *node);

/* The axes that such a node works along, a bit for each. A result of lower rank lacks them. */
unsigned relayout_named_axes(const Node *node);

/* Whether an input of such a node takes the new form, and is no parameter or weight. */
bool relayout_moves_input(const Node *node, int input);

/* Whether a result of such a node is in the new form, as all are but a reduction's that drops axes.
 */
bool relayout_moves_output(const Relayout *relayout, const Value *output);

/* The node on inputs that are in the new form where they take it. */
Value **relayout_build(Builder *builder, const Relayout *relayout, const Node *node,
                       Value *const *given);

/* For a MatMul or Gemm of rows with a matrix, the matrix's contracted axis; else -1. */
int product_weight_axis(const Node *node);

/* Sees one axis of a value of constant shape as `parts`, at most MAX_RANK - 2 of them, and moves
 * its entries as reordering those would. */
Value *build_reordered_within(Builder *builder, Value *value, int axis, const Shape *parts,
                              Order order);

/* The view that gives a value its new form, and the one that gives `result`, which relayout_build
 * made for `output`, the old form again. */
IndexMap *relayout_view(const Relayout *relayout, const Value *value, Arena *arena);
IndexMap *relayout_view_back(const Relayout *relayout, const Value *output, const Value *result,
                             Arena *arena);
