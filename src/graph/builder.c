#include "graph/builder.h"

#include "base/text.h"
#include "graph/copy.h"
#include "graph/inference.h"
#include "graph/numbers.h"

#include <string.h>

static Value *placeholder(Builder *builder) {
    Value *value = ARENA_NEW(builder_arena(builder), Value);
    value->graph = builder->graph;
    value->type = type_tensor(ELEMENT_FLOAT, &(Shape){0});
    return value;
}

Value *builder_fail(Builder *builder, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(builder->error, format, arguments);
    va_end(arguments);
    return placeholder(builder);
}

static Value **placeholders(Builder *builder, int count) {
    Value **values = ARENA_ARRAY(builder_arena(builder), Value *, count);
    for (int i = 0; i < count; i++)
        values[i] = placeholder(builder);
    return values;
}

/* Records and infers a new node, and returns its outputs. */
static Value **finish(Builder *builder, Node *node) {
    LIST_PUSH(builder_arena(builder), &builder->created, node);
    if (builder->error->failed || !node_infer(node, builder->error))
        return placeholders(builder, node->output_count);
    return node->outputs;
}

static void connect(Node *node, Values inputs, Attributes attributes) {
    while (inputs.count && !inputs.items[inputs.count - 1])
        inputs.count--;
    for (int i = 0; i < node->input_count; i++)
        node_set_input(node, i, NULL);
    node->input_count = 0;
    for (int i = inputs.count - 1; i >= 0; i--)
        node_set_input(node, i, inputs.items[i]);
    for (int i = 0; i < attributes.count; i++)
        node_set_attribute(node, attributes.items[i]);
}

Value **build_outputs(Builder *builder, const char *name, Values inputs, Attributes attributes,
                      int output_count) {
    const char *dot = strrchr(name, '.');
    const char *domain = dot ? string_from_bytes(builder_arena(builder), name, dot - name) : "";
    const Operator *op =
        vocabulary_find(builder->graph->model->vocabulary, domain, dot ? dot + 1 : name, 0);
    if (!op)
        builder_fail(builder, "the operator %s is not supported", name);
    if (!op || builder->error->failed)
        return placeholders(builder, output_count);
    Node *node = graph_add_node(builder->graph, builder->before, op->name, domain, inputs.count,
                                output_count);
    node->op = op;
    connect(node, inputs, attributes);
    return finish(builder, node);
}

Value *build_with(Builder *builder, const char *name, Values inputs, Attributes attributes) {
    return build_outputs(builder, name, inputs, attributes, 1)[0];
}

Value *build(Builder *builder, const char *name, Values inputs) {
    return build_with(builder, name, inputs, NO_ATTRIBUTES);
}

Value **build_like(Builder *builder, const Node *pattern, Values inputs, Attributes changed) {
    if (builder->error->failed)
        return placeholders(builder, pattern->output_count);
    Arena *scratch = arena_create(builder_arena(builder));
    Copier copier = copier_start(builder->graph->model, scratch);
    /* The pattern's own inputs may belong to another model, which must not gain a use. */
    Node bare = *pattern;
    bare.input_count = 0;
    Node *node = copier_add_node(&copier, &bare, builder->graph, builder->before);
    arena_destroy(scratch);
    for (int i = 0; i < node->output_count; i++) {
        node->outputs[i]->name = NULL;
        if (node->op)
            node->outputs[i]->declared = NULL;
    }
    connect(node, inputs, changed);
    return finish(builder, node);
}

/* `call` is set if the graph is the body of the function that it calls. */
static void inline_graph(Builder *builder, const Graph *graph, const Node *call, Values inputs,
                         Value **outputs) {
    Arena *scratch = arena_create(builder_arena(builder));
    Copier copier = copier_start(builder->graph->model, scratch);
    copier.call = call;
    copier.error = builder->error;
    for (int i = 0; i < graph->inputs.count; i++)
        copier_bind(&copier, graph->inputs.items[i], i < inputs.count ? inputs.items[i] : NULL);
    LIST_EACH (initializer, &graph->initializers) {
        copier_add_initializer(&copier, *initializer, builder->graph);
    }
    for (Node *node = graph->first; node && !builder->error->failed; node = node->next)
        finish(builder, copier_add_node(&copier, node, builder->graph, builder->before));
    for (int i = 0; i < graph->outputs.count; i++) {
        outputs[i] = builder->error->failed ? NULL : copier_find(&copier, graph_output(graph, i));
        if (!outputs[i])
            outputs[i] = builder_fail(builder, "output %d is an input that is left out", i);
    }
    arena_destroy(scratch);
}

void build_inline(Builder *builder, const Graph *graph, Values inputs, Value **outputs) {
    inline_graph(builder, graph, NULL, inputs, outputs);
}

static void expand_call(Builder *builder, const Node *node, Value **outputs) {
    const Graph *body = node->function->body;
    Arena *arena = builder_arena(builder);
    if (node->input_count > body->inputs.count || node->output_count > body->outputs.count) {
        builder_fail(builder, "the function has only %d inputs and %d outputs", body->inputs.count,
                     body->outputs.count);
        return;
    }
    Value **results = ARENA_ARRAY(arena, Value *, body->outputs.count);
    inline_graph(builder, body, node, node_inputs(node, arena), results);
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = results[i];
}

const Operator operator_call = {
    .name = "",
    .flags = OPERATOR_UNRANKED | OPERATOR_SHARES | OPERATOR_ANY_ATTRIBUTES,
    .inputs = "v*",
    .max_outputs = ANY_OUTPUTS,
    .expand = expand_call,
};

Value **build_expansion(Builder *builder, const Node *node) {
    Value **outputs = ARENA_ARRAY(builder_arena(builder), Value *, node_output_capacity(node));
    if (!(node->op->flags & OPERATOR_UNRANKED) && !node_inputs_are_ranked(node))
        builder_fail(builder, "the type or rank of an input is not known");
    if (!builder->error->failed)
        node->op->expand(builder, node, outputs);
    for (int i = 0; i < node->output_count; i++) {
        if (!outputs[i] && node->outputs[i]->is_omitted)
            outputs[i] = build_integer(builder, 0);
        if (!outputs[i])
            outputs[i] = builder_fail(builder, "output %d is not supported", i);
    }
    return outputs;
}

Values node_inputs(const Node *node, Arena *arena) {
    Value **inputs = ARENA_ARRAY(arena, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node_input(node, i);
    return (Values){inputs, node->input_count};
}

void builder_undo(Builder *builder) {
    while (builder->created.count) {
        Node *node = builder->created.items[--builder->created.count];
        if (node->graph)
            node_remove(node);
    }
}

Value *build_constant(Builder *builder, const Tensor *tensor) {
    return graph_add_constant(builder->graph, NULL, tensor);
}

Value *build_scalar(Builder *builder, ElementType element, double number) {
    if (!element_is(element, CLASS_NUMBER | CLASS_BOOL))
        return builder_fail(builder, "%s is not a numeric type", element_name(element));
    Tensor *tensor = tensor_create(builder_arena(builder), element, NULL, 0);
    tensor_set_real(tensor, 0, number);
    return build_constant(builder, tensor);
}

Value *build_integer(Builder *builder, int64_t integer) {
    Tensor *tensor = tensor_create(builder_arena(builder), ELEMENT_INT64, NULL, 0);
    tensor_set_integer(tensor, 0, integer);
    return build_constant(builder, tensor);
}

Value *build_integers(Builder *builder, const int64_t *integers, int count) {
    Arena *arena = builder_arena(builder);
    return build_constant(builder, tensor_wrap(arena, ELEMENT_INT64, &(int64_t){count}, 1,
                                               ARENA_COPY(arena, int64_t, integers, count)));
}

Value *build_sizes(Builder *builder, Value *value, int begin, int end) {
    const Shape *shape = &value->type.shape;
    int64_t sizes[MAX_RANK];
    int axis = begin;
    for (; axis >= 0 && axis < end && axis < shape->rank; axis++) {
        if (!dim_is_constant(shape->dims[axis]))
            break;
        sizes[axis - begin] = shape->dims[axis].constant;
    }
    if (axis == end)
        return build_integers(builder, sizes, end - begin);
    Value *all = build(builder, "Shape", VALUES(value));
    return begin == 0 && end == shape->rank ? all : build_slice(builder, all, 0, begin, end);
}

Value *build_cast(Builder *builder, Value *value, ElementType element) {
    if (value->type.element == element)
        return value;
    return build_with(builder, "Cast", VALUES(value), ATTRIBUTES(attribute_int("to", element)));
}

Value *build_transpose(Builder *builder, Value *value, const int64_t *permutation, int rank) {
    for (int axis = 0; axis < rank; axis++)
        if (permutation[axis] != axis)
            return build_with(builder, "Transpose", VALUES(value),
                              ATTRIBUTES(attribute_ints("perm", permutation, rank)));
    return value;
}

Value *build_concat(Builder *builder, Values parts, int axis) {
    if (parts.count == 1)
        return parts.items[0];
    return build_with(builder, "Concat", parts, ATTRIBUTES(attribute_int("axis", axis)));
}

Value *build_reshape(Builder *builder, Value *value, Values sizes) {
    Value *target =
        sizes.count ? build_concat(builder, sizes, 0) : build_integers(builder, NULL, 0);
    /* Old opsets lack allowzero, so it is asked for only where a size may be 0. */
    Contents contents = value_contents(target);
    bool may_be_zero = contents.count < 0;
    for (int i = 0; i < contents.count; i++)
        may_be_zero |= dim_compare_equal(contents.items[i], dim_of(0)) != TRUTH_NO;
    return build_with(builder, "Reshape", VALUES(value, target),
                      may_be_zero ? ATTRIBUTES(attribute_int("allowzero", 1)) : NO_ATTRIBUTES);
}

Value *build_slice(Builder *builder, Value *value, int axis, int64_t begin, int64_t end) {
    Value *begins = build_integers(builder, &begin, 1);
    Value *ends = build_integers(builder, &end, 1);
    return build(builder, "Slice",
                 VALUES(value, begins, ends, build_integers(builder, INTEGERS(axis))));
}
