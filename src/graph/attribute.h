/* A node's attributes, and how an operator declares the ones that it takes. */
#pragma once

#include "graph/type.h"

typedef struct Graph Graph;

typedef enum AttributeType {
    ATTRIBUTE_OPAQUE, /* a kind that no operator reads: only `origin` holds it */
    ATTRIBUTE_INT,
    ATTRIBUTE_REAL,
    ATTRIBUTE_STRING,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_GRAPH,
    ATTRIBUTE_TYPE,
    ATTRIBUTE_INTS,
    ATTRIBUTE_REALS,
    ATTRIBUTE_STRINGS,
    ATTRIBUTE_GRAPHS,
} AttributeType;

typedef struct Attribute {
    const char *name;
    AttributeType type;
    int count; /* of a list's items, or a string's bytes */
    union {
        int64_t integer;
        double real;
        const char *string; /* followed by a zero byte */
        const Tensor *tensor;
        Graph *graph;
        const Type *value_type;
        const int64_t *integers;
        const float *reals;
        const Bytes *strings; /* each followed by a zero byte */
        Graph **graphs;
    };
    const char *reference; /* inside a function: the caller's attribute that gives the value */
    const void *origin;    /* what the file said beyond this, private to its format */
} Attribute;

/* Stands for the two arguments `items, count`. */
#define INTEGERS(...) (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__}))

/* These borrow their arguments; a node copies lists and strings when it takes the attribute. */
Attribute attribute_int(const char *name, int64_t integer);
Attribute attribute_real(const char *name, double real);
Attribute attribute_string(const char *name, const char *string);
Attribute attribute_ints(const char *name, const int64_t *integers, int count);
Attribute attribute_reals(const char *name, const float *reals, int count);
Attribute attribute_tensor(const char *name, const Tensor *tensor);
Attribute attribute_graph(const char *name, Graph *graph);

/* Copies lists and strings; tensors and graphs are shared. */
Attribute attribute_copy(const Attribute *attribute, Arena *arena);

/* Numbers, strings and lists of them as a scalar or vector, which shares the lists. */
Tensor *attribute_to_tensor(const Attribute *attribute, Arena *arena);

/* The same value. Graphs, types and opaque attributes equal only themselves. */
bool attribute_equal(const Attribute *a, const Attribute *b);

/* The subgraphs that the attribute holds, and how many. */
int attribute_subgraphs(const Attribute *attribute, Graph *const **graphs);

typedef struct AttributeSpec {
    const char *name;
    AttributeType type;
    bool required;
    bool has_no_default; /* leaving it out means something that no value says */
    double number;       /* the default of an int or real */
    const char *string;  /* the default of a string */
    const char *choices; /* the only strings allowed, as "constant|reflect|edge" */
    int since;           /* the first opset that has it */

    /* Set for an attribute that became input number `input` in opset `until`. A node always has
     * the input; the attribute exists only in files of older opsets. */
    int input, until;
    bool as_vector;  /* a single number becomes a tensor of one axis */
    bool like_input; /* the tensor has the element type of input 0 */
} AttributeSpec;

/* For a descriptor: `.attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .number = -1}, ...)` */
#define SPECS(...) ((const AttributeSpec[]){__VA_ARGS__, {0}})
