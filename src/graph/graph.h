/* The one graph that every job works on: values, nodes and subgraphs.
 *
 * Nodes are kept in an order in which they can run. A subgraph's node reads an outer value
 * directly, and a graph's outputs are the inputs of a node of their own, so the uses of a value
 * are all its readers. The model's interface is named by ports, so a rewrite never minds names. */
#pragma once

#include "graph/attribute.h"

typedef struct Model Model;
typedef struct Node Node;
typedef struct Operator Operator;
typedef struct Function Function;

/* A name and type as a file declares them. Only those of the model's inputs are binding. */
typedef struct Port {
    const char *name;
    Type type;
    const void *origin; /* what the file said beyond this, private to its format */
} Port;

typedef struct Use {
    struct Value *value; /* NULL for an omitted input */
    Node *node;
    struct Use *previous, *next;
} Use;

/* The output of a node, an input of a graph, or else an initializer. */
typedef struct Value {
    const char *name; /* NULL for a new value; a writer supplies names and makes them unique */
    Graph *graph;
    Node *producer;
    int port; /* which of the producer's outputs */
    int id;   /* unique in the model, below its `value_count` */
    bool is_input;
    bool is_attribute; /* a constant that an older opset spelled as an attribute */
    bool is_omitted;   /* an optional output that the file left unnamed */
    Type type;
    const Tensor *constant; /* of an initializer, or a small result that inference computed */
    const Tensor *fallback; /* of an input that the caller may leave out */
    const Dim *contents;    /* the symbolic elements of a small integer or bool tensor */
    const Port *declared;   /* or NULL */
    Use *uses;
} Value;

struct Node {
    const char *name; /* "" if it has none */
    const char *op_type, *domain, *overload;
    const Operator *op;       /* NULL if unknown, and inside a function's definition */
    const char *unsupported;  /* why an operator that we know by name is treated as unknown */
    const Function *function; /* what a call of a model-local function calls */
    bool is_inferred;         /* its operator has checked it and typed its outputs */
    Use *inputs;
    Value **outputs;
    int input_count, input_capacity, output_count;
    LIST(Attribute) attributes;
    Graph *graph; /* NULL once removed */
    Node *previous, *next;
    int id; /* unique in the model, below its `node_count` */
    const void *origin;
};

struct Graph {
    const char *name;
    Model *model;
    Node *owner; /* the node that has it as a subgraph, or NULL */
    Node *first, *last;
    Node *sink; /* outside the list; its inputs are the graph's outputs */
    LIST(Value *) inputs;
    LIST(Port) outputs;
    LIST(Value *) initializers;
    const void *origin;
};

#define GRAPH_EACH_NODE(node, graph) for (Node *node = (graph)->first; node; node = node->next)
#define VALUE_EACH_USE(use, value) for (Use *use = (value)->uses; use; use = use->next)

Graph *graph_create(Model *model, const char *name);
Value *graph_add_input(Graph *graph, const char *name, Type type);
void graph_add_output(Graph *graph, Port port, Value *value);

/* Adds an initializer; `name` may be NULL. The tensor must live as long as the model. */
Value *graph_add_constant(Graph *graph, const char *name, const Tensor *tensor);

static inline Value *graph_output(const Graph *graph, int position) {
    return graph->sink->inputs[position].value;
}

/* Adds a node before `before`, or last if that is NULL. Its inputs start omitted, its outputs of
 * unknown type, and its operator unresolved. The default domain is "". */
Node *graph_add_node(Graph *graph, Node *before, const char *op_type, const char *domain,
                     int input_count, int output_count);

/* Moves a node before another of the same graph, or last. */
void node_move(Node *node, Node *before);

/* Removes a node, and the uses made by it and its subgraphs. Its `next` stays readable. */
void node_remove(Node *node);

/* The input, or NULL if it is omitted. */
static inline Value *node_input(const Node *node, int position) {
    return position < node->input_count ? node->inputs[position].value : NULL;
}

static inline const Shape *node_input_shape(const Node *node, int position) {
    return &node->inputs[position].value->type.shape;
}

/* The data of an input, or NULL if it is omitted or not known. Evaluation knows all. */
static inline const Tensor *node_tensor(const Node *node, int position) {
    const Value *value = node_input(node, position);
    return value && value->constant && !value->constant->missing ? value->constant : NULL;
}

/* Whether it has outputs and nothing reads any of them. */
bool node_is_dead(const Node *node);

/* Sets an input, adding omitted ones before it if need be. `value` may be NULL. */
void node_set_input(Node *node, int position, Value *value);

/* Replaces or adds the attribute, copying it. The node becomes the owner of its subgraphs. */
void node_set_attribute(Node *node, Attribute attribute);
void node_remove_attribute(Node *node, const char *name);

/* The attribute as the node has it, or NULL. graph/operator.h reads them with their defaults. */
const Attribute *node_attribute(const Node *node, const char *name);

/* The node's subgraph number `position`, or NULL past the last. */
Graph *node_subgraph(const Node *node, int position);

/* Calls `visit` for each input of the node, and each read of an outer value by its subgraphs. */
void node_visit_reads(const Node *node, void (*visit)(void *user, Value *value), void *user);

/* The node itself or the one around it that lies in `graph`; NULL if there is none. */
Node *node_within(Node *node, const Graph *graph);

/* Calls `visit` for the graph and each graph nested in it, outer ones first, until it fails. */
bool graph_visit(Graph *graph, bool (*visit)(void *user, Graph *graph), void *user);

/* Puts the nodes in running order, moving as few as need be; fails on a cycle. */
bool graph_sort(Graph *graph, Error *error);

/* Adds the node's label to an error, and returns false. */
bool node_locate(const Node *node, Error *error);

/* For messages: `node "head/MatMul"`, or `MatMul node making "y"` if it has no name. */
const char *node_label(const Node *node, Arena *arena);

static inline bool value_is_initializer(const Value *value) {
    return !value->producer && !value->is_input;
}

static inline int use_position(const Use *use) {
    return (int)(use - use->node->inputs);
}

bool value_is_output(const Value *value);

/* The node that makes the only use of the value, if it is a node of the same graph; else NULL. */
Node *value_only_reader(const Value *value);

void value_replace_uses(Value *value, Value *replacement);

/* For messages: the quoted name, or what makes the value if it has none. */
const char *value_label(const Value *value, Arena *arena);
