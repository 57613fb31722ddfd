#include "graph/copy.h"

#include "base/text.h"
#include "graph/spelling.h"

/* Bound to a function's input that the call leaves out. */
static const char omitted;

Copier copier_start(Model *target, Arena *scratch) {
    return (Copier){.target = target, .values.arena = scratch, .symbols.arena = scratch};
}

void copier_bind(Copier *copier, const Value *value, Value *copy) {
    *table_pointer_slot(&copier->values, value) = copy ? (void *)copy : (void *)&omitted;
}

Value *copier_find(const Copier *copier, Value *value) {
    void *copy = value ? table_get_pointer(&copier->values, value) : NULL;
    return copy == &omitted ? NULL : copy ? copy : value;
}

static Dim translate_symbol(void *user, Dim symbol) {
    Copier *copier = user;
    Symbols *symbols = copier->target->symbols;
    if (dim_name(symbol))
        return dim_symbol(symbols, dim_name(symbol));
    void **slot = table_pointer_slot(&copier->symbols, symbol.terms);
    if (!*slot) {
        Dim fresh = dim_lowest(symbol) < 0 ? dim_fresh_integer(symbols) : dim_fresh_size(symbols);
        *slot = ARENA_COPY(copier->symbols.arena, Dim, &fresh, 1);
    }
    return *(Dim *)*slot;
}

static bool is_foreign(const Copier *copier, const Graph *graph) {
    return graph->model->symbols != copier->target->symbols;
}

static Port copy_port(Copier *copier, const Graph *source, Port port) {
    if (is_foreign(copier, source))
        port.type = type_substitute(&port.type, translate_symbol, copier, copier->target->arena);
    return port;
}

static void copy_value(Copier *copier, const Value *value, Value *copy) {
    Arena *arena = copier->target->arena;
    Value place = *copy;
    *copy = *value;
    copy->graph = place.graph;
    copy->producer = place.producer;
    copy->id = place.id;
    copy->uses = NULL;
    copier_bind(copier, value, copy);
    /* A function's declarations hold for no call in particular. */
    if (copier->call && !value->is_input)
        copy->declared = NULL;
    if (!is_foreign(copier, value->graph))
        return;
    copy->type = type_substitute(&value->type, translate_symbol, copier, arena);
    if (copy->declared) {
        Port port = copy_port(copier, value->graph, *value->declared);
        copy->declared = ARENA_COPY(arena, Port, &port, 1);
    }
    if (value->contents) {
        int64_t count = shape_count(&value->type.shape).constant;
        Dim *contents = ARENA_ARRAY(arena, Dim, count);
        for (int64_t i = 0; i < count; i++)
            contents[i] = dim_substitute(value->contents[i], translate_symbol, copier);
        copy->contents = contents;
    }
}

Value *copier_add_initializer(Copier *copier, const Value *initializer, Graph *graph) {
    Value *copy = graph_add_constant(graph, NULL, initializer->constant);
    copy_value(copier, initializer, copy);
    return copy;
}

/* The value that the call, or else the function's default, gives an attribute; NULL for none. */
static const Attribute *find_argument(const Node *call, const char *name) {
    const Attribute *given = node_attribute(call, name);
    LIST_EACH (fallback, &call->function->defaults) {
        if (!given && string_equal(fallback->name, name))
            given = fallback;
    }
    return given;
}

static void copy_attribute(Copier *copier, const Attribute *attribute, Node *node) {
    Attribute copy = *attribute;
    if (attribute->reference && copier->call) {
        const Attribute *argument = find_argument(copier->call, attribute->reference);
        if (!argument)
            return;
        copy = *argument;
        copy.name = attribute->name;
    }
    Graph *const *graphs = NULL;
    int count = attribute_subgraphs(&copy, &graphs);
    if (count) {
        Graph **copies = ARENA_ARRAY(copier->values.arena, Graph *, count);
        for (int i = 0; i < count; i++)
            copies[i] = copier_add_graph(copier, graphs[i]);
        if (copy.type == ATTRIBUTE_GRAPH)
            copy.graph = copies[0];
        else
            copy.graphs = copies;
    }
    node_set_attribute(node, copy);
}

/* A standard node that we cannot read would take on another meaning in the caller's opset. */
static void resolve_in_function(const Copier *copier, Node *node) {
    const Opsets *opsets = &copier->call->function->opsets;
    int own = opsets_version(opsets, ""), outer = opsets_version(&copier->target->opsets, "");
    if (node_resolve(node, opsets, copier->error) && node->unsupported && !*node->domain &&
        (own < OLDEST_OPSET || own > NEWEST_OPSET) && outer && outer != own)
        error_set(copier->error, "the function's %s", node->unsupported);
}

Node *copier_add_node(Copier *copier, const Node *node, Graph *graph, Node *before) {
    Node *copy = graph_add_node(graph, before, node->op_type, node->domain, node->input_count,
                                node->output_count);
    copy->name = node->name;
    copy->overload = node->overload;
    copy->op = node->op;
    copy->unsupported = node->unsupported;
    copy->function = node->function ? model_find_function(copier->target, node) : NULL;
    copy->is_inferred = node->is_inferred;
    copy->origin = node->origin;
    for (int i = 0; i < node->input_count; i++)
        node_set_input(copy, i, copier_find(copier, node_input(node, i)));
    LIST_EACH (attribute, &node->attributes) {
        copy_attribute(copier, attribute, copy);
    }
    for (int i = 0; i < node->output_count; i++)
        copy_value(copier, node->outputs[i], copy->outputs[i]);
    if (copier->call && !copy->op)
        resolve_in_function(copier, copy);
    return copy;
}

Graph *copier_add_graph(Copier *copier, const Graph *graph) {
    Graph *copy = graph_create(copier->target, graph->name);
    copy->origin = graph->origin;
    LIST_EACH (input, &graph->inputs) {
        copy_value(copier, *input, graph_add_input(copy, NULL, type_unknown()));
    }
    LIST_EACH (initializer, &graph->initializers) {
        copier_add_initializer(copier, *initializer, copy);
    }
    GRAPH_EACH_NODE (node, graph) {
        copier_add_node(copier, node, copy, NULL);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        Value *output = copier_find(copier, graph_output(graph, i));
        if (!output)
            error_set(copier->error, "a subgraph returns an input that the call leaves out");
        graph_add_output(copy, copy_port(copier, graph, graph->outputs.items[i]), output);
    }
    return copy;
}

Graph *graph_create_aside(const Model *model, Symbols *symbols, Arena *arena) {
    Model *aside = ARENA_COPY(arena, Model, model, 1);
    aside->arena = arena;
    aside->symbols = symbols;
    aside->value_count = aside->node_count = 0;
    aside->graph = graph_create(aside, "");
    return aside->graph;
}

typedef struct StandIns {
    Copier copier;
    Aside aside;
} StandIns;

static void add_stand_in(void *user, Value *value) {
    StandIns *stand_ins = user;
    if (copier_find(&stand_ins->copier, value) != value)
        return;
    Graph *graph = stand_ins->aside.graph;
    Value *copy = graph_add_input(graph, value->name, value->type);
    copy->constant = value->constant;
    copy->contents = value->contents;
    copier_bind(&stand_ins->copier, value, copy);
    LIST_PUSH(graph->model->arena, &stand_ins->aside.reads, value);
}

Aside node_copy_aside(const Node *node, Symbols *symbols, Arena *arena) {
    Graph *graph = graph_create_aside(node->graph->model, symbols, arena);
    StandIns stand_ins = {copier_start(graph->model, arena), {.graph = graph}};
    node_visit_reads(node, add_stand_in, &stand_ins);
    stand_ins.aside.node = copier_add_node(&stand_ins.copier, node, graph, NULL);
    return stand_ins.aside;
}

Model *model_clone(const Model *model, Arena *arena) {
    Model *clone = model_create(arena, model->vocabulary, model->source);
    clone->ir_version = model->ir_version;
    clone->origin = model->origin;
    clone->streaming = model->streaming;
    LIST_EACH (opset, &model->opsets) {
        LIST_PUSH(arena, &clone->opsets, *opset);
    }
    Arena *scratch = arena_create(arena);
    Copier copier = copier_start(clone, scratch);
    LIST_EACH (function, &model->functions) {
        Function *copy = ARENA_COPY(arena, Function, *function, 1);
        copy->body = copier_add_graph(&copier, copy->body);
        model_add_function(clone, copy);
    }
    clone->graph = copier_add_graph(&copier, model->graph);
    arena_destroy(scratch);
    return clone;
}
