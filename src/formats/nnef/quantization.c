/* graph.quant. What ONNX can hold becomes QuantizeLinear and DequantizeLinear; any other scheme is
 * computed in floats by the operation that the file names. */
#include "formats/nnef/reader.h"

#include "graph/numbers.h"

#include <math.h>

typedef struct Scheme {
    ElementType element; /* unknown if the integers have no ONNX type */
    Value *scale, *zero_point;
    int axis;
} Scheme;

/* An argument of the statement, or `false`. */
static Item argument(Reader *reader, const Expression *call, const char *name) {
    LIST_EACH (operand, &call->operands)
        if ((*operand)->label && string_equal((*operand)->label, name))
            return evaluate(reader, &(Scope){.is_built_in = true}, *operand);
    return (Item){.kind = ITEM_LOGICAL};
}

static ElementType storage_element(int64_t bits, bool is_signed) {
    if (bits == 8)
        return is_signed ? ELEMENT_INT8 : ELEMENT_UINT8;
    if (bits == 16)
        return is_signed ? ELEMENT_INT16 : ELEMENT_UINT16;
    return bits == 32 && is_signed ? ELEMENT_INT32 : ELEMENT_UNKNOWN;
}

/* A plain list runs along the first axis of its length: 0 for a filter, and 1 for a bias. */
static int channel_axis(const Shape *parameter, const Shape *tensor) {
    Dim count = shape_count(parameter);
    const Shape *shape = parameter->rank > 1 ? parameter : tensor;
    for (int axis = 0; axis < shape->rank; axis++)
        if (dim_equal(shape->dims[axis], count))
            return axis;
    return 0;
}

static Value *as_parameter(Builder *builder, Value *value, int64_t count) {
    Value *flat = build_reshape(builder, value, VALUES(build_vector_of(builder, -1)));
    flat = count == 1 ? build_reshape(builder, flat, (Values){0})
                      : build(builder, "Expand", VALUES(flat, build_vector_of(builder, count)));
    return flat->constant ? build_constant(builder, flat->constant) : flat;
}

static Scheme read_scheme(Reader *reader, const Expression *call, const Value *value) {
    Scheme scheme = {0};
    if (!string_equal(call->name, "zero_point_linear_quantize"))
        return scheme;
    scheme.element = storage_element(item_integer(reader, argument(reader, call, "bits")),
                                     item_integer(reader, argument(reader, call, "signed")));
    Item scale_item = argument(reader, call, "scale");
    if (scale_item.kind == ITEM_LOGICAL)
        reader_fail(reader, "the argument \"scale\" is missing");
    Value *scale = item_tensor(reader, scale_item, ELEMENT_FLOAT);
    Value *zero_point = item_tensor(reader, argument(reader, call, "zero_point"), scheme.element);
    int64_t count = shape_count(&scale->type.shape).constant;
    scheme.axis = channel_axis(&scale->type.shape, &value->type.shape);
    scheme.scale = as_parameter(reader->builder, scale, count);
    scheme.zero_point = as_parameter(reader->builder, zero_point, count);
    return scheme;
}

static Value *build_scheme(Builder *builder, const char *name, Value *value, const Scheme *scheme) {
    return build_with(builder, name, VALUES(value, scheme->scale, scheme->zero_point),
                      value_rank(scheme->scale) ? ATTRIBUTES(attribute_int("axis", scheme->axis))
                                                : NO_ATTRIBUTES);
}

/* A variable of integers that spread evenly from `min` to `max`. */
static Value *build_range(Reader *reader, const Expression *call, Value *integers) {
    Builder *builder = reader->builder;
    double bits = item_real(reader, argument(reader, call, "bits"));
    bool is_signed = item_integer(reader, argument(reader, call, "signed"));
    bool drops_lowest = is_signed && item_integer(reader, argument(reader, call, "symmetric"));
    double lowest = is_signed ? drops_lowest - exp2(bits - 1) : 0;
    Value *fraction =
        build_formula(builder, "(x - y) / z", build_cast(builder, integers, ELEMENT_FLOAT),
                      build_scalar(builder, ELEMENT_FLOAT, lowest),
                      build_scalar(builder, ELEMENT_FLOAT, exp2(bits) - 1 - drops_lowest));
    Value *operands[] = {fraction,
                         item_tensor(reader, argument(reader, call, "min"), ELEMENT_FLOAT),
                         item_tensor(reader, argument(reader, call, "max"), ELEMENT_FLOAT)};
    align_ranks(builder, operands, COUNT_OF(operands));
    return build_formula(builder, "x * (z - y) + y", operands[0], operands[1], operands[2]);
}

static Value *quantize(Reader *reader, const Expression *call, Value *value) {
    Builder *builder = reader->builder;
    Scheme scheme = read_scheme(reader, call, value);
    bool is_stored = element_is(value->type.element, CLASS_INTEGER) && !value->producer;
    if (!scheme.element && is_stored && !scheme.scale)
        return build_range(reader, call, value);
    if (!scheme.element && is_stored)
        return build_formula(builder, "(x - y) * z", build_cast(builder, value, ELEMENT_FLOAT),
                             build_cast(builder, scheme.zero_point, ELEMENT_FLOAT), scheme.scale);
    if (!scheme.element) {
        Item first = item_of_tensor(value);
        return item_tensor(reader, invoke(reader, &(Scope){.is_built_in = true}, call, &first),
                           ELEMENT_FLOAT);
    }
    if (value->is_input && !reader->argument && !value->name)
        value->type.element = scheme.element;
    if (value->type.element != scheme.element) {
        /* ONNX cannot quantize to int32, which holds a sum more finely than a float does. */
        if (scheme.element == ELEMENT_INT32)
            return value;
        value = build_scheme(builder, "QuantizeLinear", build_cast(builder, value, ELEMENT_FLOAT),
                             &scheme);
    }
    return build_scheme(builder, "DequantizeLinear", value, &scheme);
}

Value *read_quantized(Reader *reader, const char *identifier, Value *value) {
    const Expression *call = table_get_name(&reader->quantized, identifier);
    if (reader_failed(reader))
        return value;
    value = quantize(reader, call, value);
    if (reader_failed(reader)) {
        syntax_locate(&reader->quantization, call->position);
        error_locate(reader->builder->error, "graph.quant");
    }
    return value;
}

Value *quantized_storage(Value *value) {
    return node_is(value->producer, "DequantizeLinear") ? node_input(value->producer, 0) : value;
}

static Value *read_along(const Call *call, const char *name, int axis, int rank) {
    Value *value = build_cast(call->builder, call_tensor(call, name), ELEMENT_FLOAT);
    bool is_per_channel = value_rank(value) == 1 && axis >= 0 && axis < rank;
    return build_unsqueeze(call->builder, value, is_per_channel ? axes_between(1, rank - axis) : 0);
}

Value *read_centered(const Call *call, Value *integers, const char *name, int axis) {
    Value *reals = build_cast(call->builder, quantized_storage(integers), ELEMENT_FLOAT);
    return build(call->builder, "Sub",
                 VALUES(reals, read_along(call, name, axis, value_rank(reals))));
}

/* A type with a scale of its own is named in graph.quant, which rounds the real result. */
Value *read_requantized(const Call *call, Value *sum, int axis, const char *type) {
    Builder *builder = call->builder;
    int rank = value_rank(sum);
    Value *real =
        build_formula(builder, "x * (y * z)", sum, read_along(call, "a_scale", axis, rank),
                      read_along(call, "b_scale", axis, rank));
    if (!*call_string(call, type) || *call_string(call, type) == 'Q')
        return real;
    ElementType element = call_element(call, type);
    Value *steps =
        build_formula(builder, "round(x / y) + z", real, read_along(call, "c_scale", axis, rank),
                      read_along(call, "c0", axis, rank));
    if (element_is(element, CLASS_INTEGER))
        steps = build(
            builder, "Clip",
            VALUES(steps, build_scalar(builder, ELEMENT_FLOAT, (double)element_lowest(element)),
                   build_scalar(builder, ELEMENT_FLOAT, (double)element_highest(element))));
    return build_cast(builder, steps, element);
}
