/* Reading a node's operands. */
#pragma once

#include "base/integer.h"
#include "graph/inference.h"
#include "graph/numbers.h"

static inline int value_rank(const Value *value) {
    return value->type.shape.rank;
}

static inline ElementType node_element(const Node *node, int input) {
    return node_input(node, input)->type.element;
}

static inline Dim input_dim(const Node *node, int input, int axis) {
    return node_input_shape(node, input)->dims[axis];
}

/* Unknown if the input is omitted. */
static inline Type input_type(const Node *node, int input) {
    return node_input(node, input) ? node_input(node, input)->type : type_unknown();
}

/* Whether the node has this output and the file named it. */
static inline bool node_gives(const Node *node, int output) {
    return output < node->output_count && !node->outputs[output]->is_omitted;
}

/* A bit for each axis in [begin, end). */
static inline unsigned axes_between(int begin, int end) {
    return begin < end ? (1U << end) - (1U << begin) : 0;
}

/* Stands for a pointer to the shape with these Dims. */
#define SHAPE(...) (&(Shape){COUNT_OF(((Dim[]){__VA_ARGS__})), {__VA_ARGS__}})

/* The one number that a known input holds, or `absent` if it is omitted. */
double input_real(const Node *node, int input, double absent);
int64_t input_integer(const Node *node, int input, int64_t absent);
/* The elements of a known input, or NULL if it is omitted. */
double *input_reals(const Node *node, int input, Arena *arena);

/* The axes that an attribute lists, or all if it is NULL or empty. False, with an error, if they
 * are invalid. */
bool axes_from_list(const Attribute *listed, int rank, Axes *axes, Error *error);
/* The same for the node's "axes". */
bool axes_from_attribute(const Node *node, int rank, Axes *axes, Error *error);
