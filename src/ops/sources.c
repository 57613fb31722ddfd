/* Operators that make a tensor from sizes and attributes alone. */
#include "ops/element_opsets.h"
#include "ops/evaluation_parts.h"

#include <math.h>

/* For an operator whose shape rule has already worked out the result. */
static bool evaluate_as_inferred(Evaluation *evaluation, const Node *node) {
    const Tensor *result = node->outputs[0]->constant;
    tensor_move(evaluation->outputs[0], 0, result, 0, tensor_count(result));
    return true;
}

static bool shape_infer(Inference *inference, const Node *node) {
    const Shape *input = node_input_shape(node, 0);
    int rank = input->rank;
    if (rank == RANK_UNKNOWN) {
        Shape shape = shape_fresh(inference->symbols, 1);
        return infer_output(inference, 0, ELEMENT_INT64, &shape);
    }
    int64_t start = node_int(node, "start");
    int64_t end = node_attribute(node, "end") ? node_int(node, "end") : rank;
    start = integer_clamp(start < 0 ? start + rank : start, 0, rank);
    end = integer_clamp(end < 0 ? end + rank : end, start, rank);
    infer_output(inference, 0, ELEMENT_INT64, &(Shape){1, {dim_of(end - start)}});
    infer_contents(inference, 0, input->dims + start);
    return true;
}

static bool size_infer(Inference *inference, const Node *node) {
    const Shape *input = node_input_shape(node, 0);
    Dim count =
        input->rank == RANK_UNKNOWN ? dim_fresh_size(inference->symbols) : shape_count(input);
    infer_output(inference, 0, ELEMENT_INT64, &(Shape){0});
    infer_contents(inference, 0, &count);
    return true;
}

static bool constant_infer(Inference *inference, const Node *node) {
    const Attribute *attribute = node->attributes.items;
    if (node->attributes.count != 1 || !operator_find_spec(node->op, attribute->name))
        return infer_fail(inference, "a Constant must have exactly one value");
    const Tensor *tensor = attribute->type == ATTRIBUTE_TENSOR
                               ? attribute->tensor
                               : attribute_to_tensor(attribute, inference->arena);
    node->outputs[0]->constant = tensor;
    return infer_type(inference, 0, type_of_tensor(tensor, inference->arena));
}

static bool constant_evaluate(Evaluation *evaluation, const Node *node) {
    const char *missing = node->outputs[0]->constant->missing;
    return missing ? evaluation_fail(evaluation, "%s", missing)
                   : evaluate_as_inferred(evaluation, node);
}

static bool fill_infer(Inference *inference, const Node *node) {
    const Tensor *value = node_value(node, "value").tensor;
    if (value && (tensor_count(value) != 1 || value->missing))
        return infer_fail(inference, "value must hold one element");
    Shape shape;
    return infer_shape_input(inference, 0, &shape) &&
           infer_output(inference, 0, value ? value->element : ELEMENT_FLOAT, &shape);
}

static bool fill_evaluate(Evaluation *evaluation, const Node *node) {
    if (node_attribute(node, "value"))
        tensor_fill(evaluation->outputs[0], node_value(node, "value").tensor);
    return true;
}

static Dim range_length(Inference *inference, const Node *node) {
    if (element_is(node_input(node, 0)->type.element, CLASS_INTEGER)) {
        Dim items[3];
        for (int i = 0; i < 3; i++) {
            Contents contents = value_contents(node_input(node, i));
            items[i] =
                contents.count == 1 ? contents.items[0] : dim_fresh_integer(inference->symbols);
        }
        return dim_max(dim_ceil_divide(dim_subtract(items[1], items[0]), items[2]), dim_of(0));
    }
    if (!node_tensor(node, 0) || !node_tensor(node, 1) || !node_tensor(node, 2))
        return dim_fresh_size(inference->symbols);

    double distance = input_real(node, 1, 0) - input_real(node, 0, 0);

    double length = ceil(distance / input_real(node, 2, 0));
    return dim_of((int64_t)fmin(fmax(length, 0), 2.0 * MAX_ELEMENTS));
}

static bool range_infer(Inference *inference, const Node *node) {
    for (int i = 0; i < 3; i++)
        if (!infer_count(inference, i, dim_of(1)))
            return false;
    if (node_tensor(node, 2) && tensor_real(node_tensor(node, 2), 0) == 0)
        return infer_fail(inference, "delta is 0");
    Shape shape = {1, {range_length(inference, node)}};
    return infer_output(inference, 0, node_input(node, 0)->type.element, &shape);
}

/* y[i] = start + i * delta */
static bool range_evaluate(Evaluation *evaluation, const Node *node) {
    Tensor *result = evaluation->outputs[0];
    NumberKind kind = element_number_kind(result->element);
    Number start, delta,
        *numbers = arena_reserve(evaluation->scratch, result->dims[0], sizeof *numbers);
    tensor_load_numbers(node_tensor(node, 0), kind, 0, 1, 1, &start);
    tensor_load_numbers(node_tensor(node, 2), kind, 0, 1, 1, &delta);
    for (int64_t i = 0; i < result->dims[0]; i++) {
        if (kind == NUMBERS_REAL)
            numbers[i].real = start.real + (double)i * delta.real;
        else
            numbers[i].integer = integer_add(start.integer, integer_multiply(i, delta.integer));
    }
    tensor_store_numbers(result, kind, 0, result->dims[0], numbers);
    return true;
}

const Operator source_operators[] = {
    {
        .name = "Shape",
        .flags = OPERATOR_UNRANKED | OPERATOR_MEASURES,
        .inputs = "A",
        .attributes = SPECS({"start", .type = ATTRIBUTE_INT, .since = 15},
                            {"end", .type = ATTRIBUTE_INT, .since = 15, .has_no_default = true}),
        .infer = shape_infer,
        .evaluate = evaluate_as_inferred,

    },
    {
        .name = "Size",
        .flags = OPERATOR_UNRANKED | OPERATOR_MEASURES,
        .inputs = "A",
        .infer = size_infer,
        .evaluate = evaluate_as_inferred,
    },
    {
        .name = "Constant",
        .attributes = SPECS({"value", .type = ATTRIBUTE_TENSOR},
                            {"sparse_value", .type = ATTRIBUTE_TENSOR, .since = 11},
                            {"value_int", .type = ATTRIBUTE_INT, .since = 12},
                            {"value_ints", .type = ATTRIBUTE_INTS, .since = 12},
                            {"value_float", .type = ATTRIBUTE_REAL, .since = 12},
                            {"value_floats", .type = ATTRIBUTE_REALS, .since = 12},
                            {"value_string", .type = ATTRIBUTE_STRING, .since = 12},
                            {"value_strings", .type = ATTRIBUTE_STRINGS, .since = 12}),
        .infer = constant_infer,
        .evaluate = constant_evaluate,
    },
    {
        .name = "ConstantOfShape",
        .since = 9,
        .inputs = "I",
        .attributes = SPECS({"value", .type = ATTRIBUTE_TENSOR}),
        .infer = fill_infer,
        .evaluate = fill_evaluate,
    },
    {
        .name = "Range",
        .since = 11,
        .flags = OPERATOR_NEEDS_FLOAT,
        .inputs = "TTT",
        .attributes = SPECS({"stash_type", .type = ATTRIBUTE_INT, .number = 1, .since = 27}),
        .infer = range_infer,
        .evaluate = range_evaluate,
        LATER_TYPES(.float16 = 27, .bfloat16 = 27),
    },
    {0},
};
