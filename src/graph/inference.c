#include "graph/inference.h"

#include "base/integer.h"
#include "base/text.h"
#include "graph/copy.h"
#include "graph/numbers.h"
#include "graph/signature.h"

#include <inttypes.h>

bool infer_type(Inference *inference, int output, Type type) {
    if (output < inference->node->output_count)
        inference->node->outputs[output]->type = type;
    return true;
}

bool infer_output(Inference *inference, int output, ElementType element, const Shape *shape) {
    return infer_type(inference, output, type_tensor(element, shape));
}

bool infer_like_input(Inference *inference, const Node *node) {
    return infer_type(inference, 0, node_input(node, 0)->type);
}

bool infer_fail(Inference *inference, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(inference->error, format, arguments);
    va_end(arguments);
    return false;
}

bool infer_same(Inference *inference, Dim *size, Dim other, const char *what) {
    if (dim_compare_equal(*size, other) == TRUTH_NO)
        return infer_fail(inference, "%s: %s is not %s", what, dim_text(*size, inference->arena),
                          dim_text(other, inference->arena));
    if (dim_is_constant(other))
        *size = other;
    return true;
}

static bool fail_input(Inference *inference, int position, const char *demand) {
    const Value *input = node_input(inference->node, position);
    return infer_fail(inference, "input %d, %s, is %s but must have %s", position,
                      value_label(input, inference->arena),
                      type_text(&input->type, inference->arena), demand);
}

bool infer_rank(Inference *inference, int input, int lowest, int highest) {
    const Value *value = node_input(inference->node, input);
    int rank = value ? value->type.shape.rank : RANK_UNKNOWN;
    if (rank == RANK_UNKNOWN || (rank >= lowest && rank <= highest))
        return true;
    const char *bound = lowest == highest ? "" : rank < lowest ? "at least " : "at most ";
    return fail_input(
        inference, input,
        string_format(inference->arena, "rank %s%d", bound, rank < lowest ? lowest : highest));
}

bool infer_count(Inference *inference, int input, Dim count) {
    const Value *value = node_input(inference->node, input);
    if (!value || value->type.shape.rank == RANK_UNKNOWN ||
        dim_compare_equal(shape_count(&value->type.shape), count) != TRUTH_NO)
        return true;
    return fail_input(inference, input,
                      string_format(inference->arena, "%s element%s",
                                    dim_text(count, inference->arena),
                                    dim_is(count, 1) ? "" : "s"));
}

static bool count_from_front(int64_t axis, int rank, int *result, Error *error) {
    if (axis < -rank || axis >= rank)
        return error && error_set(error, "axis %" PRId64 " is outside rank %d", axis, rank);
    *result = (int)(axis < 0 ? axis + rank : axis);
    return true;
}

bool infer_axis(Inference *inference, int64_t axis, int rank, int *result) {
    return count_from_front(axis, rank, result, inference->error);
}

bool axes_read(const Tensor *tensor, int rank, Axes *axes, Error *error) {
    *axes = (Axes){0};
    if (rank > MAX_RANK)
        return error && error_set(error, "the rank is past the limit of %d", MAX_RANK);
    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        int axis = 0;
        if (!count_from_front(tensor_integer(tensor, i), rank, &axis, error))
            return false;
        if (axes->mask >> axis & 1)
            return error && error_set(error, "axis %d is listed twice", axis);
        axes->mask |= 1U << axis;
        axes->items[axes->count++] = axis;
    }
    return true;
}

bool infer_broadcast(Inference *inference, Shape *shape, const Shape *other) {
    Shape result;
    if (!shape_broadcast(shape, other, &result))
        return infer_fail(inference, "cannot broadcast %s with %s",
                          shape_text(shape, inference->arena), shape_text(other, inference->arena));
    *shape = result;
    return true;
}

Dim infer_size(Inference *inference, Dim entry) {
    bool is_size = dim_is_constant(entry) || dim_lowest(entry) > -MAX_ELEMENTS ||
                   dim_at_most(dim_of(0), entry);
    return is_size ? entry : dim_fresh_size(inference->symbols);
}

bool infer_shape_input(Inference *inference, int input, Shape *shape) {
    Value *value = node_input(inference->node, input);
    Contents sizes = value_contents(value);
    bool too_long = sizes.count < 0 && type_is_static(&value->type);
    *shape = (Shape){.rank = too_long ? MAX_RANK + 1 : sizes.count < 0 ? RANK_UNKNOWN : 0};
    for (int axis = 0; axis < sizes.count; axis++)
        shape_append(shape, infer_size(inference, sizes.items[axis]));
    return infer_rank(inference, input, 0, 1) &&
           shape_check_limits(shape, inference->arena, inference->error);
}

bool shape_check_limits(const Shape *shape, Arena *arena, Error *error) {
    if (shape->rank > MAX_RANK)
        return error_set(error, "the rank is past the limit of %d", MAX_RANK);
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim size = shape->dims[axis];
        if (dim_is_constant(size) && size.constant < 0)
            return error_set(error, "the shape %s has a negative size", shape_text(shape, arena));
        if (dim_is_constant(size) && size.constant)
            count = integer_multiply(count, size.constant);
    }
    if (count > MAX_ELEMENTS)
        return error_set(error, "the shape %s is past the limit of 2^40 elements",
                         shape_text(shape, arena));
    return true;
}

static ElementType elementwise_result(const Node *node) {
    return node->op->result ? node->op->result : node_main_element(node);
}

static bool infer_elementwise(Inference *inference, const Node *node) {
    Shape shape = {0};
    for (int i = 0; i < node->input_count; i++)
        if (node_input(node, i) && !infer_broadcast(inference, &shape, node_input_shape(node, i)))
            return false;
    return infer_output(inference, 0, elementwise_result(node), &shape);
}

static bool infer_expansion(Inference *inference, const Node *node) {
    Arena *arena = arena_create(inference->arena);
    Aside aside = node_copy_aside(node, inference->symbols, arena);
    Builder builder = {.graph = aside.graph, .error = inference->error};
    Value **results = build_expansion(&builder, aside.node);
    bool is_referred_to = false;
    for (int i = 0; i < node->output_count && !inference->error->failed; i++) {
        node->outputs[i]->type = results[i]->type;
        node->outputs[i]->constant = results[i]->constant;
        node->outputs[i]->contents = results[i]->contents;
        is_referred_to |= results[i]->type.item || results[i]->constant || results[i]->contents;
    }
    /* Calls within calls would otherwise keep a copy of every node for each level. */
    if (!is_referred_to)
        arena_destroy(arena);
    return !inference->error->failed;
}

static bool apply_shape_rule(Inference *inference, const Node *node) {
    const Operator *op = node->op;
    if (!(op->flags & OPERATOR_UNRANKED) && !node_inputs_are_ranked(node)) {
        bool keeps_element = op->kind == OPERATOR_VIEW || (op->kind && !op->infer);
        for (int i = 0; i < node->output_count && keeps_element; i++)
            infer_output(inference, i, elementwise_result(node), NULL);
        return true;
    }
    if (op->infer)
        return op->infer(inference, node);
    if (op->kind == OPERATOR_ELEMENTWISE)
        return infer_elementwise(inference, node);
    return !op->expand || infer_expansion(inference, node);
}

bool infer_shapes(Inference *inference) {
    const Node *node = inference->node;
    if (!node_check_signature(node, inference->arena, inference->error) ||
        !apply_shape_rule(inference, node))
        return false;
    for (int i = 0; i < node->output_count; i++)
        if (!shape_check_limits(&node->outputs[i]->type.shape, inference->arena, inference->error))
            return false;
    return true;
}

/* Old opsets give a bound or a fill value as a float attribute, whatever the data's type. */
static void retype_former_attributes(Node *node) {
    for (const AttributeSpec *spec = node->op->attributes; spec && spec->name; spec++) {
        const Value *input = spec->like_input ? node_input(node, spec->input) : NULL;
        if (!input || !input->is_attribute || !node_input(node, 0))
            continue;
        ElementType element = node_input(node, 0)->type.element;
        if (element == input->type.element || !element_is(element, CLASS_NUMBER))
            continue;
        const Tensor *tensor = tensor_convert(node->graph->model->arena, input->constant, element);
        node_set_input(node, spec->input, graph_add_constant(node->graph, NULL, tensor));
    }
}

/* Declared sizes go stale when a model is edited, so only the element type and rank are taken. */
static void infer_unknown(Node *node) {
    const Model *model = node->graph->model;
    for (int i = 0; i < node->output_count; i++) {
        const Port *declared = node->outputs[i]->declared;
        if (declared)
            node->outputs[i]->type =
                type_forget_sizes(&declared->type, model->symbols, model->arena);
    }
}

static void forget_outputs(Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        node->outputs[i]->type = type_unknown();
        node->outputs[i]->constant = NULL;
        node->outputs[i]->contents = NULL;
    }
}

bool node_infer(Node *node, Error *error) {
    forget_outputs(node);
    node->is_inferred = false;
    const Model *model = node->graph->model;
    Inference inference = {node, model->arena, model->symbols, error};
    if (!node->op || (!node->op->infer && !node->op->expand && !node->op->kind))
        infer_unknown(node);
    if (!node->op)
        return true;
    retype_former_attributes(node);
    if (!infer_shapes(&inference)) {
        forget_outputs(node);
        return node_locate(node, error);
    }
    node->is_inferred = true;
    infer_values(&inference);
    return true;
}

bool graph_infer(Graph *graph, Error *error) {
    LIST_EACH (input, &graph->inputs) {
        (*input)->contents = NULL;
    }
    GRAPH_EACH_NODE (node, graph) {
        if (!node_infer(node, error))
            return false;
    }
    return true;
}
