/* Element-wise operators, reductions, matrix products and selections. */
#include "formats/tflite/forms.h"
#include "formats/tflite/importer.h"

static Value *import_reduction(Builder *builder, const Call *call, const char *name) {
    int64_t axes[2 * MAX_RANK];
    unsigned mask = 0;
    Value *x = call->inputs[0];
    for (int i = 0, count = import_integers(builder, call->inputs[1], axes);
         i < count && value_rank(x); i++)
        mask |= 1U << import_axis(builder, axes[i], value_rank(x));
    return build_reduce(builder, name, x, mask, call->options->keep_dims);
}

Value *import_twin(Builder *builder, const Call *call) {
    const Twin *twin = twin_of_code(call->op->code);
    if (twin->reduces)
        return import_reduction(builder, call, twin->name);
    return build(builder, twin->name, (Values){call->inputs, twin->inputs});
}

static const char *const formulas[LITE_CODE_COUNT] = {
    [LITE_DEQUANTIZE] = "x",
    [LITE_QUANTIZE] = "x",
    [LITE_SQUARE] = "x * x",
    [LITE_RSQRT] = "1 / sqrt(x)",
    [LITE_ATAN2] = ("select(y == 0, select(x == 0, 0, select(x < 0, -1, 1) * 1.5707963267948966), "
                    "atan(x / y) + select(y < 0, select(x < 0, -1, 1) * 3.141592653589793, 0))"),
};

static Value *import_formula(Builder *builder, const Call *call) {
    return build_formula(builder, formulas[call->op->code], call->inputs[0], call->inputs[1], NULL);
}

/* The remainder of reals is taken exactly, and only then moved to the divisor's side. */
static Value *import_floored(Builder *builder, const Call *call) {
    bool is_real = element_is(call->inputs[0]->type.element, CLASS_REAL);
    const char *formula = is_real ? "floor(x / y)" : "(x - modulo(x, y)) / y";
    if (call->op->code == LITE_FLOOR_MOD)
        formula = is_real ? "x % y + select(x % y * y < 0, y, 0)" : "modulo(x, y)";
    return build_formula(builder, formula, call->inputs[0], call->inputs[1], NULL);
}

static Value *import_squared_difference(Builder *builder, const Call *call) {
    Value *difference = build(builder, "Sub", (Values){call->inputs, 2});
    return build(builder, "Mul", VALUES(difference, difference));
}

static Value *import_not_equal(Builder *builder, const Call *call) {
    return build(builder, "Not", VALUES(build(builder, "Equal", (Values){call->inputs, 2})));
}

static Value *import_sum(Builder *builder, const Call *call) {
    Value *sum = call->inputs[0];
    for (int i = 1; i < call->op->inputs.count; i++)
        sum = build_sum_if_given(builder, sum, call->inputs[i]);
    return sum;
}

static Value *import_clamp(Builder *builder, const Call *call) {
    Value *x = call->inputs[0];
    for (const Clamp *clamp = clamps; clamp < clamps + COUNT_OF(clamps); clamp++)
        if (clamp->code == call->op->code)
            return import_activation(builder, clamp->fused, x);
    return build(builder, "Clip",
                 VALUES(x, build_number_like(builder, x, 0), build_number_like(builder, x, 1)));
}

/* ONNX's slope may not be larger than its input. */
static Value *import_prelu(Builder *builder, const Call *call) {
    Shape shape = call->inputs[0]->type.shape;
    if (shape_broadcast(&shape, &call->inputs[1]->type.shape, &shape) &&
        shape_equal(&shape, &call->inputs[0]->type.shape))
        return import_twin(builder, call);
    return build_formula(builder, "select(x < 0, x * y, x)", call->inputs[0], call->inputs[1],
                         NULL);
}

static Value *import_leaky_relu(Builder *builder, const Call *call) {
    return build_with(builder, "LeakyRelu", VALUES(call->inputs[0]),
                      ATTRIBUTES(attribute_real("alpha", call->options->alpha)));
}

static Value *import_gelu(Builder *builder, const Call *call) {
    return build_with(
        builder, "Gelu", VALUES(call->inputs[0]),
        ATTRIBUTES(attribute_string("approximate", call->options->approximate ? "tanh" : "none")));
}

static Value *import_softmax(Builder *builder, const Call *call) {
    Value *x = call->inputs[0];
    if (call->options->beta != 1)
        x = build(builder, "Mul", VALUES(x, build_number_like(builder, x, call->options->beta)));
    return build(builder, "Softmax", VALUES(x));
}

static Value *import_normalization(Builder *builder, const Call *call) {
    Value *x = call->inputs[0];
    Value *norm =
        build_reduce(builder, "ReduceL2", x, 1U << import_axis(builder, -1, value_rank(x)), true);
    return build_formula(builder, "x / max(y, 0.000001)", x, norm, NULL);
}

/* A condition of one axis chooses along the first. */
static Value *import_select(Builder *builder, const Call *call) {
    Value *condition = call->inputs[0];
    if (value_rank(condition) == 1)
        condition =
            build_unsqueeze(builder, condition, axes_between(1, value_rank(call->inputs[1])));
    return build(builder, "Where", VALUES(condition, call->inputs[1], call->inputs[2]));
}

static Value *import_arg_extreme(Builder *builder, const Call *call) {
    int64_t axis[2 * MAX_RANK] = {0};
    import_integers(builder, call->inputs[1], axis);
    Value *x = call->inputs[0];
    return build_with(
        builder, call->op->code == LITE_ARG_MAX ? "ArgMax" : "ArgMin",
        VALUES(x->type.element == ELEMENT_BOOL ? build_cast(builder, x, ELEMENT_INT32) : x),
        ATTRIBUTES(attribute_int("axis", axis[0]), attribute_int("keepdims", 0)));
}

static Value *import_cumulative_sum(Builder *builder, const Call *call) {
    return build_with(builder, "CumSum", (Values){call->inputs, 2},
                      ATTRIBUTES(attribute_int("exclusive", call->options->exclusive != 0),
                                 attribute_int("reverse", call->options->reverse != 0)));
}

static Value *import_top(Builder *builder, const Call *call) {
    Value **top = build_outputs(
        builder, "TopK", VALUES(call->inputs[0], build_long_vector(builder, call->inputs[1])),
        NO_ATTRIBUTES, 2);
    call->outputs[1] = top[1];
    return top[0];
}

static Value *import_range(Builder *builder, const Call *call) {
    Value *numbers[3];
    for (int i = 0; i < 3; i++)
        numbers[i] =
            build_squeeze(builder, call->inputs[i], axes_between(0, value_rank(call->inputs[i])));
    return build(builder, "Range", (Values){numbers, 3});
}

static Value *import_true_places(Builder *builder, const Call *call) {
    return build(builder, "Transpose", VALUES(build(builder, "NonZero", VALUES(call->inputs[0]))));
}

static Value *import_random(Builder *builder, const Call *call) {
    Attribute seed = attribute_real("seed", (double)call->options->seed);
    return build_with(
        builder, call->op->code == LITE_RANDOM_UNIFORM ? "RandomUniformLike" : "RandomNormalLike",
        VALUES(build_zeros(builder, ELEMENT_FLOAT, VALUES(build_long(builder, call->inputs[0])))),
        (Attributes){&seed, call->options->seed || call->options->seed2});
}

static Value *import_fourier(Builder *builder, const Call *call) {
    int64_t lengths[2 * MAX_RANK];
    Value *x = call->inputs[0];
    int rank = value_rank(x);
    if (import_integers(builder, call->inputs[1], lengths) != 2 || rank < 2)
        return builder_fail(builder, "it needs two axes and their lengths");
    x = build_with(builder, "DFT",
                   VALUES(build_unsqueeze(builder, x, 1U << rank),
                          build_integer(builder, lengths[1]), build_integer(builder, rank - 1)),
                   ATTRIBUTES(attribute_int("onesided", 1)));
    if (lengths[0] == 1)
        return build_slice(builder, x, rank - 2, 0, 1);
    return build(builder, "DFT",
                 VALUES(x, build_integer(builder, lengths[0]), build_integer(builder, rank - 2)));
}

static Value *import_complex_part(Builder *builder, const Call *call) {
    Value *x = call->inputs[0];
    int last = import_axis(builder, -1, value_rank(x));
    if (call->op->code == LITE_COMPLEX_ABS)
        return build_reduce(builder, "ReduceL2", x, 1U << last, false);
    return build_gather(builder, x, build_integer(builder, call->op->code == LITE_IMAG), last);
}

static Value *import_fully_connected(Builder *builder, const Call *call) {
    Value *x = call->inputs[0], *weights = call->inputs[1];
    if (call->options->weights_format)
        return builder_fail(builder, "shuffled weights are not supported");
    if (!build_check_rank(builder, weights, 2, 2, "its weights"))
        return x;
    if (call->options->keep_num_dims && value_rank(x) != 2)
        return build_sum_if_given(
            builder, build(builder, "MatMul", VALUES(x, build_matrix_transpose(builder, weights))),
            call->inputs[2]);
    if (value_rank(x) != 2 ||
        dim_compare_equal(x->type.shape.dims[1], weights->type.shape.dims[1]) == TRUTH_NO)
        x = build_reshape(
            builder, x, VALUES(build_vector_of(builder, -1), build_sizes(builder, weights, 1, 2)));
    return build_with(builder, "Gemm", VALUES(x, weights, call->inputs[2]),
                      ATTRIBUTES(attribute_int("transB", 1)));
}

static Value *import_product(Builder *builder, const Call *call) {
    Value *a = call->inputs[0], *b = call->inputs[1];
    if (!build_check_rank(builder, a, 2, MAX_RANK, "its first input") ||
        !build_check_rank(builder, b, 2, MAX_RANK, "its second input"))
        return a;
    return build(builder, "MatMul",
                 VALUES(call->options->adj_x ? build_matrix_transpose(builder, a) : a,
                        call->options->adj_y ? build_matrix_transpose(builder, b) : b));
}

/* TFLite suppresses an overlap that equals the threshold, and pads its results to the limit. */
static Value *import_suppression(Builder *builder, const Call *call) {
    enum { BOXES, SCORES, LIMIT, OVERLAP, MIN_SCORE, SIGMA };
    Value **inputs = call->inputs, *limit = build_long_vector(builder, inputs[LIMIT]);
    bool gives_scores = call->op->code == LITE_NON_MAX_SUPPRESSION_V5;
    if (gives_scores && !(inputs[SIGMA]->constant && tensor_is_zero(inputs[SIGMA]->constant)))
        return builder_fail(builder, "soft suppression is not supported");
    Value *overlap = build_formula(builder, "min(x * 0.99999994, 1)", inputs[OVERLAP], NULL, NULL);
    Value *kept = build(builder, "NonMaxSuppression",
                        VALUES(build_unsqueeze(builder, inputs[BOXES], 1),
                               build_unsqueeze(builder, inputs[SCORES], 3), limit, overlap,
                               inputs[MIN_SCORE]));
    kept = build_gather(builder, kept, build_integer(builder, 2), 1);
    Value *spare = build(builder, "Sub", VALUES(limit, build_sizes(builder, kept, 0, 1)));
    Value *amounts = build_concat(builder, VALUES(build_vector_of(builder, 0), spare), 0);
    call->outputs[1 + gives_scores] = build_size_scalar(builder, kept, 0);
    if (gives_scores)
        call->outputs[1] =
            build(builder, "Pad", VALUES(build_gather(builder, inputs[SCORES], kept, 0), amounts));
    return build(builder, "Pad", VALUES(kept, amounts));
}

const ImportRow arithmetic_importers[] = {
    ROW(DEQUANTIZE, import_formula, 1),
    ROW(QUANTIZE, import_formula, 1),
    ROW(SQUARE, import_formula, 1),
    ROW(RSQRT, import_formula, 1),
    ROW(ATAN2, import_formula, 2),
    ROW(FLOOR_DIV, import_floored, 2),
    ROW(FLOOR_MOD, import_floored, 2),
    ROW(SQUARED_DIFFERENCE, import_squared_difference, 2),
    ROW(NOT_EQUAL, import_not_equal, 2),
    ROW(ADD_N, import_sum, 1),
    ROW(RELU6, import_clamp, 1),
    ROW(RELU_N1_TO_1, import_clamp, 1),
    ROW(RELU_0_TO_1, import_clamp, 1),
    ROW(PRELU, import_prelu, 2),
    ROW(LEAKY_RELU, import_leaky_relu, 1),
    ROW(GELU, import_gelu, 1),
    ROW(SOFTMAX, import_softmax, 1),
    ROW(L2_NORMALIZATION, import_normalization, 1),
    ROW(SELECT, import_select, 3),
    ROW(ARG_MAX, import_arg_extreme, 2),
    ROW(ARG_MIN, import_arg_extreme, 2),
    ROW(CUMSUM, import_cumulative_sum, 2),
    ROW(TOPK_V2, import_top, 2),
    ROW(RANGE, import_range, 3),
    ROW(WHERE, import_true_places, 1),
    ROW(RANDOM_UNIFORM, import_random, 1),
    ROW(RANDOM_STANDARD_NORMAL, import_random, 1),
    ROW(RFFT2D, import_fourier, 2),
    ROW(COMPLEX_ABS, import_complex_part, 1, IMPORT_COMPLEX),
    ROW(REAL, import_complex_part, 1, IMPORT_COMPLEX),
    ROW(IMAG, import_complex_part, 1, IMPORT_COMPLEX),
    ROW(FULLY_CONNECTED, import_fully_connected, 2),
    ROW(BATCH_MATMUL, import_product, 2),
    ROW(NON_MAX_SUPPRESSION_V4, import_suppression, 5),
    ROW(NON_MAX_SUPPRESSION_V5, import_suppression, 6),
    {0},
};
