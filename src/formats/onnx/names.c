#include "formats/onnx/names.h"

#include "base/text.h"

#include <stdlib.h>

typedef LIST(const Value *) ValueList;

static bool is_given(const char *name) {
    return name && name[0];
}

static void want(Namer *namer, const char *name) {
    void **slot = is_given(name) ? table_name_slot(&namer->wanted, name) : NULL;
    if (slot && !*slot)
        *slot = ARENA_NEW(namer->arena, int);
}

static ValueList values_of(const Graph *graph, Arena *arena) {
    ValueList values = {0};
    LIST_EACH (input, &graph->inputs)
        LIST_PUSH(arena, &values, *input);
    LIST_EACH (initializer, &graph->initializers)
        LIST_PUSH(arena, &values, *initializer);
    GRAPH_EACH_NODE (node, graph)
        for (int port = 0; port < node->output_count; port++)
            if (!node->outputs[port]->is_omitted || node->outputs[port]->uses)
                LIST_PUSH(arena, &values, node->outputs[port]);
    return values;
}

static void want_all(Namer *namer, const Graph *graph) {
    ValueList values = values_of(graph, namer->arena);
    LIST_EACH (value, &values)
        want(namer, (*value)->name);
    LIST_EACH (port, &graph->outputs)
        want(namer, port->name);
    GRAPH_EACH_NODE (node, graph) {
        want(namer, node->name);
        for (int position = 0; node_subgraph(node, position); position++)
            want_all(namer, node_subgraph(node, position));
    }
}

Namer namer_create(const Model *model, Arena *arena) {
    Namer namer = {arena, ARENA_ARRAY(arena, const char *, model->value_count), {.arena = arena}};
    want_all(&namer, model->graph);
    LIST_EACH (function, &model->functions)
        want_all(&namer, (*function)->body);
    return namer;
}

const char *namer_invent(Namer *namer, const char *stem) {
    want(namer, stem);
    int *suffix = table_get_name(&namer->wanted, stem);
    for (;;) {
        const char *name = string_format(namer->arena, "%s_%d", stem, ++*suffix);
        if (!table_get_name(&namer->wanted, name)) {
            want(namer, name);
            return name;
        }
    }
}

const char *namer_name(const Namer *namer, const Value *value) {
    return value && namer->names[value->id] ? namer->names[value->id] : "";
}

/* Takes `name` for the value if it is free, and else a new one. */
static const char *take(Namer *namer, NameScope *scope, const char *name, const Value *value) {
    bool is_free = is_given(name);
    for (const NameScope *around = scope; is_free && around; around = around->outer)
        is_free = !table_get_name(&around->taken, name);
    if (!is_free) {
        const char *stem = value->producer   ? value->producer->op_type
                           : value->is_input ? "input"
                                             : "constant";
        name = namer_invent(namer, is_given(name) ? name : stem);
    }
    *table_name_slot(&scope->taken, name) = (void *)value;
    return name;
}

static void name_port(Namer *namer, NameScope *scope, const Graph *graph, int position) {
    const Value *value = graph_output(graph, position);
    const char *name = graph->outputs.items[position].name;
    name = is_given(name) ? name : value->name;
    bool is_repeated = is_given(name) && table_get_name(&scope->taken, name) == value;
    scope->ports[position] = is_repeated ? name : take(namer, scope, name, value);
    if (value->graph == graph && !namer->names[value->id])
        namer->names[value->id] = scope->ports[position];
}

static int compare_age(const void *a, const void *b) {
    return (*(const Value *const *)a)->id - (*(const Value *const *)b)->id;
}

/* The interface comes first. Of two ports of one value, the one that has the value's name gets it;
 * of two values with one name, the older keeps it. */
NameScope namer_open_scope(Namer *namer, const Graph *graph, const NameScope *outer) {
    Arena *arena = namer->arena;
    NameScope scope = {
        outer, {.arena = arena}, ARENA_ARRAY(arena, const char *, graph->outputs.count)};
    LIST_EACH (input, &graph->inputs)
        namer->names[(*input)->id] = take(namer, &scope, (*input)->name, *input);
    for (int position = 0; position < graph->outputs.count; position++) {
        const char *port = graph->outputs.items[position].name;
        const char *own = graph_output(graph, position)->name;
        if (port && own && string_equal(port, own))
            name_port(namer, &scope, graph, position);
    }
    for (int position = 0; position < graph->outputs.count; position++)
        if (!scope.ports[position])
            name_port(namer, &scope, graph, position);
    ValueList values = values_of(graph, arena);
    if (values.count)
        qsort((void *)values.items, (size_t)values.count, sizeof *values.items, compare_age);
    LIST_EACH (value, &values)
        if (!namer->names[(*value)->id])
            namer->names[(*value)->id] = take(namer, &scope, (*value)->name, *value);
    return scope;
}
