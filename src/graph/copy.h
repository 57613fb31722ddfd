/* Copying nodes and graphs, within a model or into another: cloning, inlining and expanding. */
#pragma once

#include "graph/builder.h"

typedef struct Copier {
    Model *target;
    Table values; /* from each original to its copy */
    Table symbols;
    const Node *call; /* set while a function's body is instantiated for this call */
    Error *error;     /* needed only then */
} Copier;

Copier copier_start(Model *target, Arena *scratch);

/* Makes copies read `copy`, which may be NULL, for `value`. What is not bound is read as it is. */
void copier_bind(Copier *copier, const Value *value, Value *copy);
Value *copier_find(const Copier *copier, Value *value);

/* Adds a copy of an initializer or node to `graph`, and binds what it defines. */
Value *copier_add_initializer(Copier *copier, const Value *initializer, Graph *graph);
Node *copier_add_node(Copier *copier, const Node *node, Graph *graph, Node *before);

/* A copy that no node owns yet. */
Graph *copier_add_graph(Copier *copier, const Graph *graph);

/* An empty graph in a model of its own that has the same vocabulary, opsets and functions, so that
 * building in it changes nothing in `model`. */
Graph *graph_create_aside(const Model *model, Symbols *symbols, Arena *arena);

/* A copy of a node in such a graph, whose inputs stand in for the values that the node reads. */
typedef struct Aside {
    Graph *graph;
    Node *node;
    LIST(const Value *) reads; /* one for each input of the graph */
} Aside;

Aside node_copy_aside(const Node *node, Symbols *symbols, Arena *arena);
