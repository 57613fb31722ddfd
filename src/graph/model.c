#include "graph/model.h"

#include "base/integer.h"
#include "base/text.h"
#include "graph/spelling.h"

#include <string.h>
#include <xxhash.h>

Model *model_create(Arena *arena, const Vocabulary *vocabulary, const char *source) {
    Model *model = ARENA_NEW(arena, Model);
    model->arena = arena;
    model->symbols = symbols_create(arena);
    model->vocabulary = vocabulary;
    model->source = string_copy(arena, source);
    model->functions_by_name.arena = arena;
    model->graph = graph_create(model, "main");
    return model;
}

bool model_locate(const Model *model, Error *error) {
    Arena *arena = arena_create(NULL);
    error_locate(error, "%s", string_printable(arena, model->source));
    arena_destroy(arena);
    return false;
}

int opsets_version(const Opsets *opsets, const char *domain) {
    LIST_EACH (opset, opsets) {
        if (string_equal(opset->domain, domain))
            return opset->version;
    }
    return 0;
}

void model_set_opset(Model *model, const char *domain, int version) {
    LIST_EACH (opset, &model->opsets) {
        if (string_equal(opset->domain, domain)) {
            opset->version = version;
            return;
        }
    }
    LIST_PUSH(model->arena, &model->opsets, (Opset){string_copy(model->arena, domain), version});
}

static uint64_t name_hash(const char *name) {
    return XXH3_64bits(name, strlen(name));
}

/* Hashes stand for the three names, so that a look-up allocates nothing. */
typedef struct FunctionKey {
    uint64_t domain, name, overload;
} FunctionKey;

static FunctionKey function_key(const char *domain, const char *name, const char *overload) {
    return (FunctionKey){name_hash(domain), name_hash(name), name_hash(overload ? overload : "")};
}

void model_add_function(Model *model, Function *function) {
    FunctionKey key = function_key(function->domain, function->name, function->overload);
    void **slot = table_slot(&model->functions_by_name, &key, sizeof key);
    if (!*slot)
        LIST_PUSH(model->arena, &model->functions, function);
    for (int i = 0; *slot && i < model->functions.count; i++)
        if (model->functions.items[i] == *slot)
            model->functions.items[i] = function;
    *slot = function;
}

const Function *model_find_function(const Model *model, const Node *call) {
    if (!model->functions.count)
        return NULL;
    FunctionKey key = function_key(call->domain, call->op_type, call->overload);
    return table_get(&model->functions_by_name, &key, sizeof key);
}

/* What a graph comes to with every call replaced by its body. */
typedef struct Extent {
    int64_t added_nodes, nodes;
    int depth;
} Extent;

/* `known` holds the extent of each function met so far. Recursion shows as nesting without end. */
static bool measure(const Graph *graph, int depth, Table *known, Extent *extent, Error *error);

static bool measure_call(const Function *function, int depth, Table *known, Extent *extent,
                         Error *error) {
    const Extent *measured = table_get_pointer(known, function);
    if (measured)
        *extent = *measured;
    else if (measure(function->body, depth, known, extent, error))
        *table_pointer_slot(known, function) = ARENA_COPY(known->arena, Extent, extent, 1);
    extent->added_nodes = extent->nodes;
    return !error->failed;
}

static void add_inner(Extent *extent, const Extent *inner) {
    extent->nodes = integer_add(extent->nodes, inner->nodes);
    extent->added_nodes = integer_add(extent->added_nodes, inner->added_nodes);
    extent->depth = (int)integer_max(extent->depth, inner->depth + 1);
}

static bool measure(const Graph *graph, int depth, Table *known, Extent *extent, Error *error) {
    *extent = (Extent){0};
    for (Node *node = graph->first; node && depth <= MAX_NESTING; node = node->next) {
        const Function *function = model_find_function(graph->model, node);
        const Graph *subgraph = NULL;
        Extent inner = {0};
        extent->nodes = integer_add(extent->nodes, 1);
        if (function && !measure_call(function, depth + 1, known, &inner, error))
            return false;
        if (function)
            add_inner(extent, &inner);
        for (int i = 0; (subgraph = node_subgraph(node, i)); i++) {
            if (!measure(subgraph, depth + 1, known, &inner, error))
                return false;
            add_inner(extent, &inner);
        }
    }
    if (depth + extent->depth > MAX_NESTING)
        return error_set(error,
                         "a function calls itself, or subgraphs and calls nest deeper than "
                         "the limit of %d",
                         MAX_NESTING);
    if (extent->added_nodes > MAX_EXPANDED_NODES)
        return error_set(error, "function calls expand to more than the limit of %d nodes",
                         MAX_EXPANDED_NODES);
    return true;
}

static bool check_extent(const Model *model, Error *error) {
    Table known = {.arena = arena_create(model->arena)};
    Extent extent;
    bool within = measure(model->graph, 0, &known, &extent, error);
    arena_destroy(known.arena);
    return within;
}

static bool sort_graph(void *error, Graph *graph) {
    return graph_sort(graph, error);
}

static bool resolve_graph(void *error, Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        if (!node_resolve(node, &graph->model->opsets, error))
            return false;
    }
    return true;
}

bool model_resolve(Model *model, Error *error) {
    if (!check_extent(model, error))
        return false;
    LIST_EACH (function, &model->functions) {
        if (!graph_visit((*function)->body, sort_graph, error))
            return error_locate(error, "function %s",
                                string_quote(model->arena, (*function)->name));
    }
    return graph_visit(model->graph, sort_graph, error) &&
           graph_visit(model->graph, resolve_graph, error);
}
