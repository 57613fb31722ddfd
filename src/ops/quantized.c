/* Operators on quantised tensors, the standard's and onnxruntime's, defined by expansion. Sums of
 * integers are exact; everything else is computed on the dequantised values. */
#include "base/text.h"
#include "ops/index_parts.h"
#include "ops/moving_parts.h"
#include "ops/quantize.h"
#include "ops/recurrent.h"
#include "ops/window.h"

/* A vector of parameters, one for each position along an axis that has `after` axes behind it. */
static Value *spread(Builder *builder, Value *parameter, int after) {
    return parameter && value_rank(parameter) == 1 && !dim_is(parameter->type.shape.dims[0], 1)
               ? build_unsqueeze(builder, parameter, axes_between(1, 1 + after))
               : parameter;
}

static Value *centre(Builder *builder, Value *codes, Value *zero_point, int after) {
    ElementType wide = element_is(codes->type.element, CLASS_REAL) ? ELEMENT_FLOAT : ELEMENT_INT32;
    codes = build_cast(builder, codes, wide);
    if (!zero_point)
        return codes;
    if (value_rank(zero_point) > value_rank(codes))
        return builder_fail(builder, "a zero point has more axes than its tensor");
    return build(builder, "Sub",
                 VALUES(codes, spread(builder, build_cast(builder, zero_point, wide), after)));
}

static Value *as_float(Builder *builder, Value *value) {
    return build_cast(builder, value, ELEMENT_FLOAT);
}

static bool are_bytes(const Value *a, const Value *b) {
    return element_is(a->type.element, CLASS_INTEGER) && element_bits(a->type.element) == 8 &&
           element_is(b->type.element, CLASS_INTEGER) && element_bits(b->type.element) == 8;
}

/* Products of bytes go through MatMulInteger and ConvInteger, which runtimes have kernels for. */
static Value *multiply_centred(Builder *builder, const Node *node, Value *a, Value *a_zero,
                               Value *b, Value *b_zero) {
    if (are_bytes(a, b) && !node_is(node, "MatMulInteger"))
        return build(builder, "MatMulInteger", VALUES(a, b, a_zero, b_zero));
    return build(builder, "MatMul",
                 VALUES(centre(builder, a, a_zero, 1), centre(builder, b, b_zero, 0)));
}

static Value *convolve_centred(Builder *builder, const Node *node, int weights, int x_zero,
                               int w_zero, Value *bias) {
    Value *x = node_input(node, 0), *w = node_input(node, weights);
    if (are_bytes(x, w) && !node_is(node, "ConvInteger")) {
        Value *sums = build_with(builder, "ConvInteger",
                                 VALUES(x, w, node_input(node, x_zero), node_input(node, w_zero)),
                                 node_attributes(node));
        return build_sum_if_given(builder, sums, spread(builder, bias, value_rank(w) - 2));
    }
    x = centre(builder, x, node_input(node, x_zero), 0);
    w = centre(builder, w, node_input(node, w_zero), value_rank(w) - 1);
    return build_with(builder, "Conv", VALUES(x, w, bias), node_attributes(node));
}

static void matmul_integer_expand(Builder *builder, const Node *node, Value **outputs) {
    outputs[0] = multiply_centred(builder, node, node_input(node, 0), node_input(node, 2),
                                  node_input(node, 1), node_input(node, 3));
}

static void conv_integer_expand(Builder *builder, const Node *node, Value **outputs) {
    outputs[0] = convolve_centred(builder, node, 1, 2, 3, NULL);
}

/* The inputs of QLinearMatMul and QLinearConv. */
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static Value *requantize(Builder *builder, const Node *node, Value *sums, int a_after,
                         int b_after) {
    Value *factor =
        build_formula(builder, "x * y / z",
                      spread(builder, as_float(builder, node_input(node, A_SCALE)), a_after),
                      spread(builder, as_float(builder, node_input(node, B_SCALE)), b_after),
                      as_float(builder, node_input(node, Y_SCALE)));
    Value *scaled = build(builder, "Mul", VALUES(as_float(builder, sums), factor));
    return build_quantized(builder, scaled, build_scalar(builder, ELEMENT_FLOAT, 1),
                           node_input(node, Y_ZERO), ELEMENT_UNKNOWN);
}

static void linear_matmul_expand(Builder *builder, const Node *node, Value **outputs) {
    Value *sums = multiply_centred(builder, node, node_input(node, A), node_input(node, A_ZERO),
                                   node_input(node, B), node_input(node, B_ZERO));
    outputs[0] = requantize(builder, node, sums, 1, 0);
}

static int linear_matmul_oldest_opset(const Node *node) {
    bool is_late = element_is(node_element(node, A), CLASS_REAL) ||
                   element_bits(node_element(node, A_SCALE)) == 16;
    return is_late ? 21 : 0;
}

static void linear_conv_expand(Builder *builder, const Node *node, Value **outputs) {
    Value *sums = convolve_centred(builder, node, B, A_ZERO, B_ZERO, node_input(node, BIAS));
    outputs[0] = requantize(builder, node, sums, 0, value_rank(sums) - 2);
}

/* The plain operator whose map a quantised one shares. */
typedef struct Contraction {
    const char *name;
    int weights;         /* the input that is its second operand */
    unsigned along_rows; /* the inputs that, as vectors, have an entry for each row of the first */
} Contraction;

static bool contraction_index(const Node *node, int output, IndexMap *map) {
    const Contraction *contraction = node->op->data;
    Node plain = *node;
    plain.op_type = contraction->name;
    plain.op = vocabulary_find(node->graph->model->vocabulary, "", contraction->name, 0);
    plain.inputs =
        (Use[]){{.value = node_input(node, 0)}, {.value = node_input(node, contraction->weights)}};
    plain.input_count = 2;
    if (map->rank < 2 || !plain.op->index(&plain, output, map))
        return false;
    LIST_EACH (access, &map->accesses) {
        (*access)->input *= contraction->weights;
    }
    for (int input = 1; input < node->input_count; input++) {
        if (input == contraction->weights || !node_input(node, input))
            continue;
        const Shape *shape = node_input_shape(node, input);
        int axis = node_is(&plain, "Conv")
                       ? 1
                       : map->rank - 1 - (int)(contraction->along_rows >> input & 1);
        if (shape->rank == 1)
            index_map_add_access(map, input, shape)->index[0] = index_broadcast(
                index_map_variable(map, axis), map->loops.items[axis].extent, shape->dims[0]);
        else
            index_if_given(map, node, input);
    }
    return true;
}

static Value *rescale(Builder *builder, Value *sums, Value *a_scale, Value *b_scale, Value *bias) {
    Value *real = build_cast(builder, sums, a_scale->type.element);
    return build_sum_if_given(builder,
                              build_formula(builder, "x * (y * z)", real, a_scale, b_scale), bias);
}

static void to_float_expand(Builder *builder, const Node *node, Value **outputs) {
    Value *sums = multiply_centred(builder, node, node_input(node, 0), node_input(node, 4),
                                   node_input(node, 1), node_input(node, 5));
    outputs[0] =
        rescale(builder, sums, node_input(node, 2), node_input(node, 3), node_input(node, 6));
}

static void dynamic_matmul_expand(Builder *builder, const Node *node, Value **outputs) {
    Value **a = build_outputs(builder, "DynamicQuantizeLinear", VALUES(node_input(node, 0)),
                              NO_ATTRIBUTES, 3);
    Value *sums =
        multiply_centred(builder, node, a[0], a[2], node_input(node, 1), node_input(node, 3));
    outputs[0] = rescale(builder, sums, a[1], node_input(node, 2), node_input(node, 4));
}

static void gemm_expand(Builder *builder, const Node *node, Value **outputs) {
    enum { C = B_ZERO + 1, OUTPUT_SCALE, OUTPUT_ZERO };
    Value *a = node_input(node, A), *b = node_input(node, B);
    a = node_int(node, "transA") ? build_matrix_transpose(builder, a) : a;
    b = node_int(node, "transB") ? build_matrix_transpose(builder, b) : b;
    Value *sums =
        multiply_centred(builder, node, a, node_input(node, A_ZERO), b, node_input(node, B_ZERO));
    Value *alpha = build_scalar(builder, ELEMENT_FLOAT, node_real(node, "alpha"));
    outputs[0] = rescale(builder, build_sum_if_given(builder, sums, node_input(node, C)),
                         build(builder, "Mul", VALUES(node_input(node, A_SCALE), alpha)),
                         node_input(node, B_SCALE), NULL);
    if (node_input(node, OUTPUT_SCALE))
        outputs[0] = build_quantized(builder, outputs[0], node_input(node, OUTPUT_SCALE),
                                     node_input(node, OUTPUT_ZERO), node_element(node, A));
}

/* The real values of the (codes, scale, zero point) that start at an input. */
static Value *real_input(Builder *builder, const Node *node, int first) {
    if (!node_input(node, first) || !node_input(node, first + 1))
        return builder_fail(builder, "input %d needs a scale", first);
    return build_dequantized(builder, node_input(node, first), node_input(node, first + 1),
                             node_input(node, first + 2));
}

static Value *move_channels(Builder *builder, Value *value, bool to_front) {
    int last = value_rank(value) - 1;
    return last < 2 ? value : build_moved(builder, value, to_front ? last : 1, to_front ? 1 : last);
}

/* QLinearNAME is NAME between a dequantisation of each operand and a quantisation. */
static void wrapped_expand(Builder *builder, const Node *node, Value **outputs) {
    int count = node->input_count > 5 ? 2 : 1;
    Value *operands[] = {real_input(builder, node, 0),
                         count == 2 ? real_input(builder, node, 3) : NULL};
    LIST(Attribute) attributes = {0};
    bool channels_last = false;
    LIST_EACH (attribute, &node->attributes) {
        if (string_equal(attribute->name, "channels_last"))
            channels_last = attribute->integer;
        else
            LIST_PUSH(builder_arena(builder), &attributes, *attribute);
    }
    if (channels_last)
        operands[0] = move_channels(builder, operands[0], true);
    Value *y = build_with(builder, node->op->data, (Values){operands, count},
                          (Attributes){attributes.items, attributes.count});
    outputs[0] = build_quantized(builder, channels_last ? move_channels(builder, y, false) : y,
                                 node_input(node, 3 * count), node_input(node, 3 * count + 1),
                                 node_element(node, 0));
}

/* Each input broadcasts against the result, but for scales and zero points that have more axes. */
static bool pointwise_index(const Node *node, int output, IndexMap *map) {
    for (int input = 0; input < node->input_count; input++)
        if (node_input(node, input) && value_rank(node_input(node, input)) > map->rank)
            index_whole(map, node, input);
        else
            index_if_given(map, node, input);
    return output == 0;
}

static bool softmax_index(const Node *node, int output, IndexMap *map) {
    int axis = node_axis(node, "axis", map->rank);
    index_across(map, node, 0,
                 axes_between(axis, node_int(node, "opset") < 13 ? map->rank : axis + 1),
                 LOOP_WHOLE);
    for (int input = 1; input < node->input_count; input++)
        index_whole(map, node, input);
    return output == 0;
}

/* Before opset 13, Softmax took all the axes from `axis` on together. */
static void softmax_expand(Builder *builder, const Node *node, Value **outputs) {
    Value *x = real_input(builder, node, 0), *y = x;
    Attributes axis = ATTRIBUTES(attribute_int("axis", node_int(node, "axis")));
    if (node_int(node, "opset") < 13)
        y = build_reshape_like(
            builder,
            build(builder, "Softmax", VALUES(build_with(builder, "Flatten", VALUES(x), axis))), x);
    else
        y = build_with(builder, "Softmax", VALUES(x), axis);
    outputs[0] = build_quantized(builder, y, node_input(node, 3), node_input(node, 4),
                                 node_element(node, 0));
}

static void concat_expand(Builder *builder, const Node *node, Value **outputs) {
    int count = node->input_count / 3;
    Value **parts = ARENA_ARRAY(builder_arena(builder), Value *, count);
    for (int i = 0; i < count; i++)
        parts[i] = real_input(builder, node, 2 + 3 * i);
    Value *y = build_with(builder, "Concat", (Values){parts, count}, node_attributes(node));
    outputs[0] =
        build_quantized(builder, y, node_input(node, 0), node_input(node, 1), ELEMENT_UNKNOWN);
}

static void where_expand(Builder *builder, const Node *node, Value **outputs) {
    Value *y = build(
        builder, "Where",
        VALUES(node_input(node, 0), real_input(builder, node, 1), real_input(builder, node, 4)));
    outputs[0] =
        build_quantized(builder, y, node_input(node, 7), node_input(node, 8), ELEMENT_UNKNOWN);
}

/* Only the weights are quantised here: onnxruntime also rounds each step's activations to 8 bits.
 */
static void lstm_expand(Builder *builder, const Node *node, Value **outputs) {
    enum { PARAMETERS = RECURRENT_PEEPHOLES + 1 };
    Value *inputs[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++)
        inputs[i] = node_input(node, i);
    for (int i = RECURRENT_W; i <= RECURRENT_R; i++) {
        Value *scale = node_input(node, PARAMETERS + 2 * (i - RECURRENT_W));
        Value *zero = node_input(node, PARAMETERS + 2 * (i - RECURRENT_W) + 1);
        unsigned axes = axes_between(value_rank(scale), 3);
        inputs[i] = build_formula(builder, "(x - y) * z",
                                  as_float(builder, build_matrix_transpose(builder, inputs[i])),
                                  as_float(builder, build_unsqueeze(builder, zero, axes)),
                                  build_unsqueeze(builder, scale, axes));
    }
    Value **results = build_outputs(builder, "LSTM", (Values){inputs, PARAMETERS},
                                    node_attributes(node), node->output_count);
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = results[i];
}

enum { REQUANTIZES = OPERATOR_QUANTIZING | OPERATOR_JUMPS };

#define MICROSOFT .domain = "com.microsoft", .since = 1
#define CONTRACTS(...) .index = contraction_index, .data = (&(const Contraction){__VA_ARGS__})
#define WRAPS(name) MICROSOFT, .flags = REQUANTIZES, .expand = wrapped_expand, .data = (name)

const Operator quantized_operators[] = {
    {"MatMulInteger", .since = 10, .inputs = "IIii", CONTRACTS("MatMul", 1, 1U << 2),
     .expand = matmul_integer_expand},
    {"ConvInteger", .since = 10, .inputs = "IIii", .attributes = SPECS(CONVOLUTION_SPECS),
     CONTRACTS("Conv", 1, 0), .expand = conv_integer_expand},
    {"QLinearMatMul", .since = 10, .flags = REQUANTIZES, .inputs = "NRNNRNRN",
     CONTRACTS("MatMul", B, 1U << A_SCALE | 1U << A_ZERO), .expand = linear_matmul_expand,
     .oldest_opset = linear_matmul_oldest_opset},
    {"QLinearConv", .since = 10, .flags = REQUANTIZES, .inputs = "IRIIRIRIi",
     .attributes = SPECS(CONVOLUTION_SPECS), CONTRACTS("Conv", B, 0), .expand = linear_conv_expand},
    {"MatMulIntegerToFloat", MICROSOFT, .inputs = "IIRRiir", .expand = to_float_expand},
    {"DynamicQuantizeMatMul", MICROSOFT, .flags = REQUANTIZES, .inputs = "RIRir",
     .expand = dynamic_matmul_expand},
    {"QGemm", MICROSOFT, .flags = REQUANTIZES, .inputs = "IRIIRIiri",
     .attributes = SPECS(GEMM_SPECS), .expand = gemm_expand},
    {"QLinearAdd", WRAPS("Add"), .index = pointwise_index, .inputs = "TRtTRtRt"},
    {"QLinearMul", WRAPS("Mul"), .index = pointwise_index, .inputs = "TRtTRtRt"},
    {"QLinearSigmoid", WRAPS("Sigmoid"), .index = pointwise_index, .inputs = "TRtRt"},
    {"QLinearLeakyRelu", WRAPS("LeakyRelu"), .index = pointwise_index, .inputs = "TRtRt",
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 0.01})},
    {"QLinearGlobalAveragePool", WRAPS("GlobalAveragePool"), .inputs = "TRtRt",
     .attributes = SPECS({"channels_last", .type = ATTRIBUTE_INT})},
    {"QLinearAveragePool", WRAPS("AveragePool"), .inputs = "TRtRt",
     .attributes = SPECS(WINDOW_SPECS, {"ceil_mode", .type = ATTRIBUTE_INT},
                         {"channels_last", .type = ATTRIBUTE_INT},
                         {"count_include_pad", .type = ATTRIBUTE_INT})},
    {"QLinearSoftmax", MICROSOFT, .flags = REQUANTIZES, .inputs = "TRtRt",
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .number = -1},
                         {"opset", .type = ATTRIBUTE_INT, .required = true}),
     .index = softmax_index, .expand = softmax_expand},
    {"QLinearConcat", MICROSOFT, .flags = REQUANTIZES, .inputs = "RIN*",
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .required = true}),
     .expand = concat_expand},
    {"QLinearWhere", MICROSOFT, .flags = REQUANTIZES, .inputs = "BTRTTRTRT",
     .index = pointwise_index, .expand = where_expand},
    {"DynamicQuantizeLSTM", MICROSOFT, .inputs = "RIIrirrrRIRI", .max_outputs = 3,
     .attributes = SPECS(RECURRENT_SPECS, {"input_forget", .type = ATTRIBUTE_INT}),
     .expand = lstm_expand},
    {0},
};
