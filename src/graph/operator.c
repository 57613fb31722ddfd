#include "graph/operator.h"

#include "base/text.h"

/* Operators that share a name, newest entry first. */
typedef struct Namesake {
    const Operator *op;
    const struct Namesake *next;
} Namesake;

Vocabulary *vocabulary_create(Arena *arena) {
    Vocabulary *vocabulary = ARENA_NEW(arena, Vocabulary);
    vocabulary->by_name.arena = arena;
    return vocabulary;
}

void vocabulary_add(Vocabulary *vocabulary, const Operator *op) {
    Arena *arena = vocabulary->by_name.arena;
    Namesake *namesake = ARENA_NEW(arena, Namesake);
    void **slot = table_name_slot(&vocabulary->by_name, op->name);
    *namesake = (Namesake){op, *slot};
    *slot = namesake;
    LIST_PUSH(arena, &vocabulary->operators, op);
}

const Operator *vocabulary_find(const Vocabulary *vocabulary, const char *domain, const char *name,
                                int opset) {
    const Operator *found = NULL;
    for (const Namesake *at = table_get_name(&vocabulary->by_name, name); at; at = at->next) {
        const Operator *op = at->op;
        bool in_opset = !opset || (opset >= op->since && (!op->until || opset < op->until));
        if (in_opset && string_equal(operator_domain(op), domain) &&
            (!found || (!opset && op->since > found->since)))
            found = op;
    }
    return found;
}

const AttributeSpec *operator_find_spec(const Operator *op, const char *name) {
    for (const AttributeSpec *spec = op->attributes; spec && spec->name; spec++)
        if (string_equal(spec->name, name))
            return spec;
    return NULL;
}

bool node_is(const Node *node, const char *name) {
    return node && node->op && !node->op->domain && !node->op->until &&
           string_equal(node->op->name, name);
}

Attribute node_value(const Node *node, const char *name) {
    const Attribute *given = node_attribute(node, name);
    if (given)
        return *given;
    const AttributeSpec *spec = node->op ? operator_find_spec(node->op, name) : NULL;
    if (!spec)
        return (Attribute){.name = name};
    if (spec->type == ATTRIBUTE_INT)
        return attribute_int(name, (int64_t)spec->number);
    if (spec->type == ATTRIBUTE_REAL)
        return attribute_real(name, spec->number);
    if (spec->type == ATTRIBUTE_STRING)
        return attribute_string(name, spec->string ? spec->string : "");
    return (Attribute){.name = name, .type = spec->type};
}

bool node_has_default(const Node *node, const Attribute *attribute) {
    const AttributeSpec *spec = node->op ? operator_find_spec(node->op, attribute->name) : NULL;
    if (!spec || spec->has_no_default || spec->type == ATTRIBUTE_TENSOR)
        return false;
    Attribute fallback = node_value(&(Node){.op = node->op}, attribute->name);
    return attribute_equal(attribute, &fallback);
}

int64_t node_int(const Node *node, const char *name) {
    return node_value(node, name).integer;
}

double node_real(const Node *node, const char *name) {
    return node_value(node, name).real;
}

const char *node_string(const Node *node, const char *name) {
    Attribute attribute = node_value(node, name);
    return attribute.type == ATTRIBUTE_STRING ? attribute.string : "";
}

bool node_string_is(const Node *node, const char *name, const char *string) {
    return string_equal(node_string(node, name), string);
}

int64_t node_choice(const Node *node, const char *name) {
    Attribute value = node_value(node, name);
    return value.type == ATTRIBUTE_STRING
               ? string_position_among(value.string, operator_find_spec(node->op, name)->choices)
               : value.integer;
}

int node_axis(const Node *node, const char *name, int rank) {
    int64_t axis = node_int(node, name);
    return (int)(axis < 0 ? axis + rank : axis);
}

bool node_inputs_are_ranked(const Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        if (input && !type_is_ranked(&input->type) &&
            (input->type.container == CONTAINER_TENSOR ||
             input->type.container == CONTAINER_UNKNOWN))
            return false;
    }
    return true;
}

IndexMap *node_index_map(const Node *node, int output, Arena *arena) {
    const Operator *op = node->op;
    if (!op || (!op->index && op->kind != OPERATOR_ELEMENTWISE) || !node_inputs_are_ranked(node) ||
        !type_is_ranked(&node->outputs[output]->type))
        return NULL;
    IndexMap *map = index_map_create(arena, node->graph->model->symbols,
                                     &node->outputs[output]->type.shape, op->kind == OPERATOR_VIEW);
    if (op->index)
        return op->index(node, output, map) ? map : NULL;
    for (int i = 0; i < node->input_count; i++)
        if (node_input(node, i))
            index_map_add_broadcast(map, i, node_input_shape(node, i));
    return map;
}

static bool is_pure(const Node *node, const Opsets *opsets);

static bool graph_is_pure(const Graph *graph, const Opsets *opsets) {
    GRAPH_EACH_NODE (node, graph) {
        if (!is_pure(node, opsets))
            return false;
    }
    return true;
}

/* `opsets` are those of the function whose definition holds the node, or NULL outside one. */
static bool is_pure(const Node *node, const Opsets *opsets) {
    const Model *model = node->graph->model;
    const Function *function = opsets ? model_find_function(model, node) : node->function;
    const Operator *op = node->op;
    if (opsets)
        op = vocabulary_find(model->vocabulary, node->domain, node->op_type,
                             opsets_version(opsets, node->domain));
    if (function ? !graph_is_pure(function->body, &function->opsets)
                 : !op || op->flags & OPERATOR_RANDOM)
        return false;
    const Graph *subgraph = NULL;
    for (int i = 0; (subgraph = node_subgraph(node, i)); i++)
        if (!graph_is_pure(subgraph, opsets))
            return false;
    return true;
}

bool node_is_pure(const Node *node) {
    return is_pure(node, NULL);
}
