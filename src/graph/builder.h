/* Adding nodes to a graph, each inferred as it is made:
 *
 *     Value *t = build_with(builder, "Transpose", VALUES(x), ATTRIBUTES(attribute_ints(...)));
 *     Value *y = build(builder, "MatMul", VALUES(t, w));
 *
 * Failure is sticky. After it every call returns a float scalar that belongs to no graph, so code
 * runs on to its end and the caller checks once. */
#pragma once

#include "graph/operator.h"

struct Builder {
    Graph *graph;
    Node *before; /* where nodes go; NULL for the end */
    Error *error;
    LIST(Node *) created;
};

typedef struct Values {
    Value *const *items; /* NULL for an omitted input */
    int count;
} Values;

typedef struct Attributes {
    const Attribute *items;
    int count;
} Attributes;

#define VALUES(...) ((Values){(Value *[]){__VA_ARGS__}, COUNT_OF(((Value *[]){__VA_ARGS__}))})
#define ATTRIBUTES(...)                                                                            \
    ((Attributes){(Attribute[]){__VA_ARGS__}, COUNT_OF(((Attribute[]){__VA_ARGS__}))})
#define NO_ATTRIBUTES ((Attributes){NULL, 0})

static inline Arena *builder_arena(const Builder *builder) {
    return builder->graph->model->arena;
}

/* `name` is an operator with its newest meaning, as "Add" or "com.microsoft.Gelu". */
Value *build(Builder *builder, const char *name, Values inputs);
Value *build_with(Builder *builder, const char *name, Values inputs, Attributes attributes);

/* The same for several outputs, which are returned. */
Value **build_outputs(Builder *builder, const char *name, Values inputs, Attributes attributes,
                      int output_count);

/* A node like `pattern` on other inputs, with `changed` replacing attributes of the same names.
 * Subgraphs are copied. */
Value **build_like(Builder *builder, const Node *pattern, Values inputs, Attributes changed);

/* Copies the nodes of `graph`, which may read values that the builder can see, on these inputs,
 * and stores what stands for its outputs. */
void build_inline(Builder *builder, const Graph *graph, Values inputs, Value **outputs);

/* Builds the node's expansion from its own inputs; the operator must have one. */
Value **build_expansion(Builder *builder, const Node *node);

/* Constants. The tensor must live as long as the model. */
Value *build_constant(Builder *builder, const Tensor *tensor);
Value *build_scalar(Builder *builder, ElementType element, double number);
Value *build_integer(Builder *builder, int64_t integer);
Value *build_integers(Builder *builder, const int64_t *integers, int count);

/* The sizes of the axes in [begin, end) as an int64 vector, a constant if they all are. */
Value *build_sizes(Builder *builder, Value *value, int begin, int end);

/* Each returns the value itself where there is nothing to do. */
Value *build_cast(Builder *builder, Value *value, ElementType element);
Value *build_transpose(Builder *builder, Value *value, const int64_t *permutation, int rank);
Value *build_concat(Builder *builder, Values parts, int axis);

/* Reshapes to the joined int64 vectors, in which 0 is a size and -1 is inferred. */
Value *build_reshape(Builder *builder, Value *value, Values sizes);

/* [begin, end) of one axis, counted as Slice counts. */
Value *build_slice(Builder *builder, Value *value, int axis, int64_t begin, int64_t end);

/* The node's inputs, in a new array. */
Values node_inputs(const Node *node, Arena *arena);

static inline Attributes node_attributes(const Node *node) {
    return (Attributes){node->attributes.items, node->attributes.count};
}

/* Fails the builder, and returns the value that stands in for results from then on. */
PRINTF_LIKE(2) Value *builder_fail(Builder *builder, const char *format, ...);

/* Removes the nodes that the builder made. */
void builder_undo(Builder *builder);
