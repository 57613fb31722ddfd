#include "graph/graph.h"

#include "base/text.h"
#include "graph/model.h"

static Value *create_value(Graph *graph, const char *name, Type type) {
    Model *model = graph->model;
    Value *value = ARENA_NEW(model->arena, Value);
    value->name = name ? string_copy(model->arena, name) : NULL;
    value->graph = graph;
    value->id = model->value_count++;
    value->type = type;
    return value;
}

static Node *create_node(Graph *graph) {
    Node *node = ARENA_NEW(graph->model->arena, Node);
    node->name = node->op_type = node->domain = node->overload = "";
    node->graph = graph;
    node->id = graph->model->node_count++;
    return node;
}

Graph *graph_create(Model *model, const char *name) {
    Graph *graph = ARENA_NEW(model->arena, Graph);
    graph->name = string_copy(model->arena, name);
    graph->model = model;
    graph->sink = create_node(graph);
    return graph;
}

Value *graph_add_input(Graph *graph, const char *name, Type type) {
    Value *value = create_value(graph, name, type);
    value->is_input = true;
    LIST_PUSH(graph->model->arena, &graph->inputs, value);
    return value;
}

void graph_add_output(Graph *graph, Port port, Value *value) {
    node_set_input(graph->sink, graph->outputs.count, value);
    LIST_PUSH(graph->model->arena, &graph->outputs, port);
}

Value *graph_add_constant(Graph *graph, const char *name, const Tensor *tensor) {
    Value *value = create_value(graph, name, type_of_tensor(tensor, graph->model->arena));
    value->constant = tensor;
    LIST_PUSH(graph->model->arena, &graph->initializers, value);
    return value;
}

static void link_node(Node *node, Node *before) {
    Graph *graph = node->graph;
    before = before == graph->sink ? NULL : before;
    node->next = before;
    node->previous = before ? before->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(before ? &before->previous : &graph->last) = node;
}

static void unlink_node(Node *node) {
    *(node->previous ? &node->previous->next : &node->graph->first) = node->next;
    *(node->next ? &node->next->previous : &node->graph->last) = node->previous;
}

static void link_use(Use *use, Value *value) {
    use->value = value;
    if (!value)
        return;
    use->previous = NULL;
    use->next = value->uses;
    if (value->uses)
        value->uses->previous = use;
    value->uses = use;
}

static void unlink_use(Use *use) {
    if (!use->value)
        return;
    *(use->previous ? &use->previous->next : &use->value->uses) = use->next;
    if (use->next)
        use->next->previous = use->previous;
    use->value = NULL;
}

static void reserve_inputs(Node *node, int capacity) {
    Use *inputs = ARENA_ARRAY(node->graph->model->arena, Use, capacity);
    for (int i = 0; i < capacity; i++) {
        Value *value = node_input(node, i);
        if (value)
            unlink_use(&node->inputs[i]);
        inputs[i].node = node;
        link_use(&inputs[i], value);
    }
    node->inputs = inputs;
    node->input_capacity = capacity;
}

Node *graph_add_node(Graph *graph, Node *before, const char *op_type, const char *domain,
                     int input_count, int output_count) {
    Arena *arena = graph->model->arena;
    Node *node = create_node(graph);
    node->op_type = string_copy(arena, op_type);
    node->domain = *domain ? string_copy(arena, domain) : "";
    reserve_inputs(node, input_count);
    node->input_count = input_count;
    node->outputs = ARENA_ARRAY(arena, Value *, output_count);
    node->output_count = output_count;
    for (int i = 0; i < output_count; i++) {
        node->outputs[i] = create_value(graph, NULL, type_unknown());
        node->outputs[i]->producer = node;
        node->outputs[i]->port = i;
    }
    link_node(node, before);
    return node;
}

void node_move(Node *node, Node *before) {
    if (node == before)
        return;
    unlink_node(node);
    link_node(node, before);
}

void node_remove(Node *node) {
    for (int i = 0; i < node->input_count; i++)
        unlink_use(&node->inputs[i]);
    Graph *subgraph = NULL;
    for (int i = 0; (subgraph = node_subgraph(node, i)); i++) {
        for (int output = 0; output < subgraph->sink->input_count; output++)
            unlink_use(&subgraph->sink->inputs[output]);
        while (subgraph->last)
            node_remove(subgraph->last);
    }
    unlink_node(node);
    node->graph = NULL;
}

void node_set_input(Node *node, int position, Value *value) {
    if (position >= node->input_capacity)
        reserve_inputs(node, 2 * position + 1);
    if (position >= node->input_count)
        node->input_count = position + 1;
    unlink_use(&node->inputs[position]);
    link_use(&node->inputs[position], value);
}

void node_set_attribute(Node *node, Attribute attribute) {
    Arena *arena = node->graph->model->arena;
    Attribute copy = attribute_copy(&attribute, arena);
    Attribute *present = (Attribute *)node_attribute(node, copy.name);
    if (present)
        *present = copy;
    else
        LIST_PUSH(arena, &node->attributes, copy);
    Graph *const *graphs = NULL;
    for (int i = attribute_subgraphs(&copy, &graphs) - 1; i >= 0; i--)
        graphs[i]->owner = node;
}

void node_remove_attribute(Node *node, const char *name) {
    int kept = 0;
    LIST_EACH (attribute, &node->attributes) {
        if (!string_equal(attribute->name, name))
            node->attributes.items[kept++] = *attribute;
    }
    node->attributes.count = kept;
}

const Attribute *node_attribute(const Node *node, const char *name) {
    LIST_EACH (attribute, &node->attributes) {
        if (string_equal(attribute->name, name))
            return attribute;
    }
    return NULL;
}

Graph *node_subgraph(const Node *node, int position) {
    LIST_EACH (attribute, &node->attributes) {
        Graph *const *graphs = NULL;
        int count = attribute_subgraphs(attribute, &graphs);
        if (position < count)
            return graphs[position];
        position -= count;
    }
    return NULL;
}

static bool graph_encloses(const Graph *outer, const Graph *graph) {
    while (graph && graph != outer)
        graph = graph->owner ? graph->owner->graph : NULL;
    return graph;
}

/* Visits what `node` reads from outside `scope`, which is NULL for the outermost node. */
static void visit_reads(const Node *node, const Graph *scope, void (*visit)(void *, Value *),
                        void *user) {
    for (int i = 0; i < node->input_count; i++) {
        Value *value = node->inputs[i].value;
        if (value && !(scope && graph_encloses(scope, value->graph)))
            visit(user, value);
    }
    const Graph *subgraph = NULL;
    for (int i = 0; (subgraph = node_subgraph(node, i)); i++) {
        GRAPH_EACH_NODE (inner, subgraph) {
            visit_reads(inner, scope ? scope : subgraph, visit, user);
        }
        visit_reads(subgraph->sink, scope ? scope : subgraph, visit, user);
    }
}

void node_visit_reads(const Node *node, void (*visit)(void *user, Value *value), void *user) {
    visit_reads(node, NULL, visit, user);
}

Node *node_within(Node *node, const Graph *graph) {
    while (node && node->graph != graph)
        node = node->graph ? node->graph->owner : NULL;
    return node;
}

bool graph_visit(Graph *graph, bool (*visit)(void *user, Graph *graph), void *user) {
    if (!visit(user, graph))
        return false;
    GRAPH_EACH_NODE (node, graph) {
        Graph *subgraph = NULL;
        for (int i = 0; (subgraph = node_subgraph(node, i)); i++)
            if (!graph_visit(subgraph, visit, user))
                return false;
    }
    return true;
}

const char *node_label(const Node *node, Arena *arena) {
    if (*node->name)
        return string_format(arena, "node %s", string_quote(arena, node->name));
    const char *kind = string_printable(arena, node->op_type);
    for (int i = 0; i < node->output_count; i++) {
        const char *output = node->outputs[i]->name;
        if (output && *output)
            return string_format(arena, "%s node making %s", kind, string_quote(arena, output));
    }
    return string_format(arena, "%s node", kind);
}

bool node_locate(const Node *node, Error *error) {
    Arena *arena = arena_create(NULL);
    error_locate(error, "%s", node_label(node, arena));
    arena_destroy(arena);
    return false;
}

bool value_is_output(const Value *value) {
    VALUE_EACH_USE (use, value) {
        if (use->node == use->node->graph->sink)
            return true;
    }
    return false;
}

Node *value_only_reader(const Value *value) {
    if (!value->uses || value->uses->next)
        return NULL;
    Node *reader = value->uses->node;
    return reader->graph == value->graph && reader != reader->graph->sink ? reader : NULL;
}

void value_replace_uses(Value *value, Value *replacement) {
    while (value != replacement && value->uses) {
        Use *use = value->uses;
        unlink_use(use);
        link_use(use, replacement);
    }
}

const char *value_label(const Value *value, Arena *arena) {
    if (value->name)
        return string_quote(arena, value->name);
    if (!value->producer)
        return "a constant";
    return string_format(arena, "the result of %s", node_label(value->producer, arena));
}
