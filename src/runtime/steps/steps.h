/* The ways to plan a node. Each either defines all its outputs that are read and returns true, or
 * returns false to leave the node to the interpreter. Except for views, no operand is empty. */
#pragma once

#include "kernels/gemm.h"
#include "ops/window.h"
#include "runtime/planner.h"

bool plan_view(Planner *planner, const Node *node);
bool plan_cast(Planner *planner, const Node *node);
bool plan_gather(Planner *planner, const Node *node);
bool plan_arithmetic(Planner *planner, const Node *node);
bool plan_reduction(Planner *planner, const Node *node);
bool plan_matrix_product(Planner *planner, const Node *node);
bool plan_gemm(Planner *planner, const Node *node);
bool plan_convolution(Planner *planner, const Node *node);
bool plan_pool(Planner *planner, const Node *node);
bool plan_softmax(Planner *planner, const Node *node);
bool plan_norm(Planner *planner, const Node *node);
bool plan_arg_extreme(Planner *planner, const Node *node);
bool plan_top(Planner *planner, const Node *node);
bool plan_gather_elements(Planner *planner, const Node *node);
bool plan_grid_sample(Planner *planner, const Node *node);
bool plan_resize(Planner *planner, const Node *node);
bool plan_recurrent(Planner *planner, const Node *node);
bool plan_group_norm(Planner *planner, const Node *node);

/* Given a Softmax, plans it together with the product that makes its input and the one that reads
 * its output, which must be the next node; prepare_attention sees to that. */
bool plan_attention(Planner *planner, const Node *softmax);
void prepare_attention(Planner *planner);

void plan_interpreted(Planner *planner, const Node *node);

/* Whether plan_arithmetic is for this node: an element-wise operator on floats and truth values. */
bool node_is_float_arithmetic(const Node *node);

/* Whether plan_reduction is for this node, which may have symbolic shapes. */
bool node_reduces_whole_axes(const Node *node);

/* Adds a step that copies between two views of one shape and type. */
void plan_copy(Planner *planner, const View *source, const View *target);

/* The same for the loops of any nest, from where the views begin. The nest is changed. */
void plan_copy_nest(Planner *planner, Nest nest, const View *source, const View *target);

typedef struct Copy {
    Nest nest; /* from operand 1 to operand 0 */
    size_t item_size;
} Copy;

/* The job of a step that either of those added, and else NULL. */
const Copy *step_as_copy(const Step *step);

/* A view of zeros, to be broadcast. */
View plan_zero(Planner *planner, ElementType element);

/* The numbers of a view in another type, or the view itself if it has that type. They are
 * to be `value`, unless that is NULL. */
View plan_conversion(Planner *planner, View view, ElementType element, const Value *value);

/* The factors of a matrix product as its producer keeps them: of one rank, with all but their last
 * two axes broadcast to the result's. */
typedef struct Factors {
    View left, right;
    View result; /* the layout, before any view of it */
} Factors;

/* A matrix, or a stack of them, broadcast over all but the last two axes of `result`. */
View factor_broadcast(const View *factor, const View *result);

/* The product of two stacks of matrices of one rank. The right's leading axes are the left's, or
 * have size 1. */
Expression *plan_product(Planner *planner, View left, View right);

/* The product of `left` with a matrix of `columns` that is already packed. */
Expression *plan_packed_product(Planner *planner, View left, const PackedMatrix *packed,
                                int64_t columns);

/* Reads a node's window as the kernels take it; false if they cannot. */
bool window_as_axes(const Node *node, Window *window, ConvolutionAxis *axes);
