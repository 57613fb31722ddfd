/* A model: its main graph, functions and opsets. All of it lives in `arena`. */
#pragma once

#include "base/table.h"
#include "graph/graph.h"

/* The opsets of the default domain whose meaning we know. */
enum { OLDEST_OPSET = 7, NEWEST_OPSET = 29 };

/* The operators that a model's nodes may resolve to. */
typedef struct Vocabulary {
    Table by_name;
    LIST(const Operator *) operators;
} Vocabulary;

typedef struct Opset {
    const char *domain; /* "" for the default one, however the file spells it */
    int version;
} Opset;

typedef LIST(Opset) Opsets;

struct Function {
    const char *name, *domain, *overload;
    Opsets opsets;
    LIST(Attribute) defaults;
    Graph *body; /* its nodes stay as the file has them, and are resolved when it is inlined */
    const void *origin;
};

typedef struct Streaming Streaming; /* graph/streaming.h */

struct Model {
    Arena *arena;
    Symbols *symbols;
    const Vocabulary *vocabulary;
    const char *source; /* the file's name, for messages */
    int ir_version;
    Opsets opsets;
    Graph *graph;
    LIST(Function *) functions;
    Table functions_by_name;
    const Streaming *streaming; /* or NULL */
    int value_count, node_count;
    const void *origin; /* set only by the ONNX reader, as are the origins of all parts */
};

/* An empty model that imports no opset yet. */
Model *model_create(Arena *arena, const Vocabulary *vocabulary, const char *source);

/* Puts the file's name before the error. Returns false. */
bool model_locate(const Model *model, Error *error);

/* The version at which the domain is imported, or 0. */
int opsets_version(const Opsets *opsets, const char *domain);
void model_set_opset(Model *model, const char *domain, int version);

/* Replaces any function with the same domain, name and overload. */
void model_add_function(Model *model, Function *function);
const Function *model_find_function(const Model *model, const Node *call);

/* What a reader does last: puts the nodes of every graph in running order, refusing cycles, and
 * gives each node outside function definitions its operator, in the newest opset's terms. */
bool model_resolve(Model *model, Error *error);

/* Drops nodes, initializers and functions that no output needs. */
void model_remove_dead(Model *model);

/* A model that can be changed, and used on another thread, without touching the original. It
 * shares tensors and origins, so the original must outlive it. Types are copied, not inferred. */
Model *model_clone(const Model *model, Arena *arena);
