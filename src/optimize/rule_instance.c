#include "optimize/rule_instance.h"

#include "base/text.h"
#include "graph/copy.h"
#include "graph/inference.h"
#include "graph/numbers.h"
#include "graph/signature.h"

#include <string.h>

#define PICK(choices, ...)                                                                         \
    ((int64_t[]){__VA_ARGS__}[choose(choices, COUNT_OF(((int64_t[]){__VA_ARGS__})))])

typedef struct Chooser {
    const UserRule *rule;
    Choices *choices;
    Instance *instance;
    Copier copier;
    Table sizes; /* from a declared symbol to its Dim */
    Arena *arena;
} Chooser;

static int64_t choose_integer(Choices *choices) {
    return PICK(choices, 0, 1, -1, 2, -2, 3, -3);
}

static Dim choose_size(Chooser *chooser, Dim declared) {
    if (dim_is_constant(declared))
        return declared;
    void **slot = table_pointer_slot(&chooser->sizes, declared.terms);
    if (!*slot) {
        Dim size = dim_of(PICK(chooser->choices, 1, 2, 0, 3));
        *slot = ARENA_COPY(chooser->arena, Dim, &size, 1);
    }
    return *(Dim *)*slot;
}

static Shape choose_shape(Chooser *chooser, Shape shape) {
    if (shape.rank == RANK_UNKNOWN)
        shape = shape_fresh(chooser->copier.target->symbols,
                            (int)PICK(chooser->choices, 1, 2, 3, 4, 0));
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = choose_size(chooser, shape.dims[axis]);
    return shape;
}

/* Nearly all lists are no valid target of a Reshape, so these are made from the input's size. */
static void choose_target(Choices *choices, const Shape *input, int64_t *entries, int count) {
    int64_t rest = shape_count(input).constant;
    for (int i = 0; i < count; i++) {
        int64_t divisors[64];
        int options = 0;
        for (int64_t divisor = 1; divisor <= rest && options < COUNT_OF(divisors); divisor++)
            if (rest % divisor == 0)
                divisors[options++] = divisor;
        entries[i] = !rest           ? PICK(choices, 0, 1, 2)
                     : i + 1 < count ? divisors[choose(choices, options)]
                                     : rest;
        rest /= entries[i] ? entries[i] : 1;
    }
    int special = count ? choose(choices, 3) : 0;
    if (special)
        entries[choose(choices, count)] = special == 1 ? -1 : 0;
}

static Value *choose_parameter(Chooser *chooser, const Node *node, int input,
                               const Type *declared) {
    Choices *choices = chooser->choices;
    Type type =
        type_tensor(declared->element ? declared->element : ELEMENT_INT64, &declared->shape);
    type.shape = type.shape.rank == RANK_UNKNOWN
                     ? (Shape){1, {dim_of(PICK(choices, 1, 2, 3, 4, 0, 6, 8))}}
                     : choose_shape(chooser, type.shape);
    Tensor *tensor = tensor_create_like(chooser->arena, &type);
    int count = (int)tensor_count(tensor);
    int64_t *entries = ARENA_ARRAY(chooser->arena, int64_t, count);
    if (input == 1 && string_equal(node->op_type, "Reshape"))
        choose_target(choices, &copier_find(&chooser->copier, node_input(node, 0))->type.shape,
                      entries, count);
    else
        for (int i = 0; i < count; i++)
            entries[i] = choose_integer(choices);
    tensor_store_integers(tensor, 0, count, entries);
    return graph_add_constant(chooser->instance->graph, node_input(node, input)->name, tensor);
}

static void bind_inputs(const Chooser *chooser) {
    const Graph *pattern = chooser->rule->pattern.body;
    for (int i = 0; i < pattern->inputs.count; i++) {
        Value *bound = copier_find(&chooser->copier, pattern->inputs.items[i]);
        chooser->instance->bindings.inputs[i] = bound == pattern->inputs.items[i] ? NULL : bound;
    }
}

/* The worst fault is another result of the right shape, and a closing Reshape would seldom have
 * that shape by chance. NULL if the replacement has no shape yet. */
static Value *shape_of_replacement(const Chooser *chooser, const char *name) {
    Error error;
    error.failed = false;
    Builder builder = {.graph = chooser->instance->graph, .error = &error};
    bind_inputs(chooser);
    Value *result = user_rule_build(chooser->rule, &chooser->rule->replacement,
                                    &chooser->instance->bindings, &builder)[0];
    Value *shape = error.failed || !type_is_static(&result->type)
                       ? NULL
                       : build_sizes(&builder, result, 0, result->type.shape.rank);
    builder_undo(&builder);
    if (shape)
        shape->name = name;
    return shape;
}

static Value *choose_input(Chooser *chooser, const Node *node, int input) {
    const Value *variable = node_input(node, input);
    Type type = variable->declared ? variable->declared->type : type_unknown();
    unsigned classes = operator_input_classes(user_rule_operator(chooser->rule, node), input);
    bool is_closing = !node->next && input == 1 && string_equal(node->op_type, "Reshape");
    Value *fitting = is_closing && !variable->declared && !choose(chooser->choices, 2)
                         ? shape_of_replacement(chooser, variable->name)
                         : NULL;
    if (fitting)
        return fitting;
    if (classes == CLASS_INTEGER && input && (!type.element || element_is(type.element, classes)))
        return choose_parameter(chooser, node, input, &type);
    ElementType usual = classes & CLASS_REAL || !classes ? ELEMENT_FLOAT
                        : classes & CLASS_SIGNED         ? ELEMENT_INT64
                        : classes & CLASS_UNSIGNED       ? ELEMENT_UINT32
                                                         : ELEMENT_BOOL;
    Shape shape = choose_shape(chooser, type.shape);
    return graph_add_input(chooser->instance->graph, variable->name,
                           type_tensor(type.element ? type.element : usual, &shape));
}

static const char *choose_string(Chooser *chooser, const AttributeSpec *spec) {
    const char *at = spec->choices ? spec->choices : spec->string ? spec->string : "";
    int options = 1;
    for (const char *bar = strchr(at, '|'); bar; bar = strchr(bar + 1, '|'))
        options++;
    for (int skipped = choose(chooser->choices, options); skipped; skipped--)
        at += strcspn(at, "|") + 1;
    return string_from_bytes(chooser->arena, at, strcspn(at, "|"));
}

static Attribute choose_list(Chooser *chooser, const Node *node, const AttributeSpec *spec,
                             const char *name) {
    bool permutes = string_equal(spec->name, "perm") && node_input(node, 0);
    int count = permutes ? copier_find(&chooser->copier, node_input(node, 0))->type.shape.rank
                         : 1 + choose(chooser->choices, 4);
    int64_t *entries = ARENA_ARRAY(chooser->arena, int64_t, MAX_RANK);
    for (int i = 0; i < count; i++) {
        int other = permutes ? i - choose(chooser->choices, i + 1) : i;
        entries[i] = entries[other];
        entries[other] = permutes ? i : choose_integer(chooser->choices);
    }
    return attribute_ints(name, entries, count > 0 ? count : 0);
}

static void choose_variable(Chooser *chooser, const Node *node, const Attribute *use) {
    const AttributeSpec *spec =
        operator_find_spec(user_rule_operator(chooser->rule, node), use->name);
    Choices *choices = chooser->choices;
    const char *name = use->reference;
    Attribute chosen;
    if (spec->type == ATTRIBUTE_INT && string_equal(spec->name, "to"))
        chosen = attribute_int(name, PICK(choices, ELEMENT_FLOAT, ELEMENT_INT64, ELEMENT_BOOL,
                                          ELEMENT_DOUBLE, ELEMENT_FLOAT16, ELEMENT_INT8));
    else if (spec->type == ATTRIBUTE_INT)
        chosen = attribute_int(name, choose_integer(choices));
    else if (spec->type == ATTRIBUTE_REAL)
        chosen = attribute_real(name, (double)PICK(choices, 2, 1, 0, 4, -2) / 2);
    else if (spec->type == ATTRIBUTE_STRING)
        chosen = attribute_string(name, choose_string(chooser, spec));
    else if (spec->type == ATTRIBUTE_INTS && (spec->required || choose(choices, 2)))
        chosen = choose_list(chooser, node, spec, name);
    else
        return;
    LIST_PUSH(chooser->arena, &chooser->instance->bindings.variables.attributes, chosen);
}

/* Each choice is made when a node first needs it, so a dead end is left early. */
static bool add_node(Chooser *chooser, const Node *node, Error *error) {
    for (int i = 0; i < node->input_count; i++) {
        Value *input = node_input(node, i);
        if (input && input->is_input && copier_find(&chooser->copier, input) == input)
            copier_bind(&chooser->copier, input, choose_input(chooser, node, i));
    }
    LIST_EACH (attribute, &node->attributes) {
        if (attribute->reference && !node_attribute(chooser->copier.call, attribute->reference))
            choose_variable(chooser, node, attribute);
    }
    Node *copy = copier_add_node(&chooser->copier, node, chooser->instance->graph, NULL);
    return !error->failed && copy->op && node_infer(copy, error);
}

bool instance_choose(const UserRule *rule, Choices *choices, Instance *instance, Arena *arena) {
    const Graph *pattern = rule->pattern.body;
    *instance = (Instance){.graph = graph_create_aside(rule->source, symbols_create(arena), arena)};
    instance->bindings.inputs = ARENA_ARRAY(arena, Value *, pattern->inputs.count);
    instance->bindings.variables.function = &rule->pattern;
    Error error;
    error.failed = false;
    Chooser chooser = {
        rule, choices, instance, copier_start(instance->graph->model, arena), {.arena = arena},
        arena};
    chooser.copier.call = &instance->bindings.variables;
    chooser.copier.error = &error;
    GRAPH_EACH_NODE (node, pattern) {
        if (!add_node(&chooser, node, &error))
            return false;
    }
    bind_inputs(&chooser);
    for (int i = 0; i < pattern->outputs.count; i++)
        graph_add_output(instance->graph,
                         (Port){pattern->outputs.items[i].name, type_unknown(), NULL},
                         copier_find(&chooser.copier, graph_output(pattern, i)));
    return true;
}
