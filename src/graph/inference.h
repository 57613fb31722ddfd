/* Inference gives each value its type and symbolic shape, and small values their contents.
 *
 * A shape rule refuses only what is certain to fail, and where it cannot tell a size it makes a
 * fresh one. It runs only when every input has a known type and rank, unless the operator is
 * OPERATOR_UNRANKED, and only after the inputs have been checked against the descriptor. */
#pragma once

#include "graph/operator.h"

/* Results up to this many elements are computed where all inputs are constant, and integer and
 * bool tensors up to this many have symbolic contents. */
enum { MAX_INFERRED_CONSTANT = 1024, MAX_CONTENTS = 64 };

struct Inference {
    const Node *node;
    Arena *arena; /* lives as long as the node */
    Symbols *symbols;
    Error *error;
};

/* Each replaces what was inferred before. An error names the node. */
bool node_infer(Node *node, Error *error);
bool graph_infer(Graph *graph, Error *error);

/* Only the checks and the shape rule: no constant is computed and the error names no node. */
bool infer_shapes(Inference *inference);

/* Fails unless the sizes can be those of a tensor within the limits. */
bool shape_check_limits(const Shape *shape, Arena *arena, Error *error);

/* For shape rules. An output that the node does not have is ignored. Both return true. */
bool infer_output(Inference *inference, int output, ElementType element, const Shape *shape);
bool infer_type(Inference *inference, int output, Type type);

/* Gives an output that has its type its symbolic elements, which are copied. */
void infer_contents(Inference *inference, int output, const Dim *contents);

/* Returns false. */
PRINTF_LIKE(2) bool infer_fail(Inference *inference, const char *format, ...);

/* Fails if the two sizes are certain to differ; `what` completes "WHAT: 3 is not 4". Otherwise
 * leaves in `*size` the better known of them. */
bool infer_same(Inference *inference, Dim *size, Dim other, const char *what);

/* Fails unless the input, if given, has a rank in [lowest, highest]. */
bool infer_rank(Inference *inference, int input, int lowest, int highest);

/* Fails if the input, if given, is certain not to hold exactly `count` elements. */
bool infer_count(Inference *inference, int input, Dim count);

/* Counts `axis` from the front, or fails if it is outside [-rank, rank). */
bool infer_axis(Inference *inference, int64_t axis, int rank, int *result);

/* Broadcasts `*shape` with another, or fails naming both. */
bool infer_broadcast(Inference *inference, Shape *shape, const Shape *other);

/* The shape of input 0 gives an inferred output; for operators that keep type and shape. */
bool infer_like_input(Inference *inference, const Node *node);

/* The elements of a small integer or bool tensor. */
typedef struct Contents {
    int count; /* -1 if the value is omitted, large or of unknown length */
    Dim items[MAX_CONTENTS];
} Contents;

/* Elements that are not known come as unknown integers, the same ones each time. */
Contents value_contents(Value *value);

/* Whether inference knows the elements, as constants or symbolically. */
bool value_has_contents(const Value *value);

/* Computes the small constants and symbolic contents of a node whose outputs have their types. */
void infer_values(Inference *inference);

/* The size that an entry of a shape tensor names: itself, or a fresh size for an unknown one. */
Dim infer_size(Inference *inference, Dim entry);

/* The shape that an input lists, of unknown rank if its length is not known. */
bool infer_shape_input(Inference *inference, int input, Shape *shape);

/* The distinct axes that a constant input lists, counted from the front. */
typedef struct Axes {
    int count;
    int items[MAX_RANK];
    unsigned mask; /* a bit for each */
} Axes;

/* False if one is out of range or repeated. `error` may be NULL once the node has been inferred. */
bool axes_read(const Tensor *tensor, int rank, Axes *axes, Error *error);
