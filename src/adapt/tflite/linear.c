/* Products of vectors and integers, Fourier transforms and determinants. */
#include "adapt/tflite/respell.h"
#include "adapt/weights.h"
#include "ops/quantize.h"

#include <math.h>

bool product_has_packed_weights(const Node *node) {
    const Value *weights = node_input(node, 1);
    return value_rank(weights) == 2 && !weights->constant && value_is_computable(weights);
}

/* Vectors become matrices, and integers are multiplied term by term. */
static Value *respell_product(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *a = node_input(node, 0), *b = node_input(node, 1), *product = NULL;
    bool is_row = value_rank(a) == 1, is_column = value_rank(b) == 1,
         is_real = element_is(a->type.element, CLASS_REAL);
    if (product_has_packed_weights(node))
        return build(builder, "MatMul", VALUES(a, build_computed(builder, b)));
    if (is_real && !is_row && !is_column)
        return NULL;
    a = build_unsqueeze(builder, a, is_row);
    b = build_unsqueeze(builder, b, is_column << 1);
    if (is_real) {
        product = build(builder, "MatMul", VALUES(a, b));
    } else {
        product = build(builder, "Mul",
                        VALUES(build_unsqueeze(builder, a, 1U << value_rank(a)),
                               build_unsqueeze(builder, b, 1U << (value_rank(b) - 2))));
        product =
            build_reduce(builder, "ReduceSum", product, 1U << (value_rank(product) - 2), false);
    }
    return builder->error->failed
               ? product
               : build_squeeze(builder, product,
                               (is_row | is_column << 1) << (value_rank(product) - 2));
}

static Value *build_reals_along(Builder *builder, Value *codes, Value *scale, Value *zero,
                                int axis) {
    return build_with(builder, "DequantizeLinear", VALUES(codes, build_real(builder, scale), zero),
                      ATTRIBUTES(attribute_int("axis", axis)));
}

/* The writer makes one integer kernel of the three steps again. */
static Value *respell_requantizing(Builder *builder, const Node *node, UNUSED Value **outputs) {
    enum { X, X_SCALE, X_ZERO, W, W_SCALE, W_ZERO, Y_SCALE, Y_ZERO, BIAS };
    bool convolves = node_is(node, "QLinearConv");
    Value **inputs = (Value **)node_inputs(node, builder_arena(builder)).items,
          *bias = node_input(node, BIAS);
    if (!dim_is(shape_count(node_input_shape(node, X_SCALE)), 1) || value_rank(inputs[W_SCALE]) > 1)
        return NULL;
    Value *x = build_reals_along(builder, inputs[X], inputs[X_SCALE], inputs[X_ZERO], 0);
    Value *w =
        build_reals_along(builder, inputs[W], inputs[W_SCALE], inputs[W_ZERO], convolves ? 0 : -1);
    if (bias)
        bias = build_formula(builder, "x * y * z", build_real(builder, bias), inputs[X_SCALE],
                             inputs[W_SCALE]);
    Value *y = build_with(builder, convolves ? "Conv" : "MatMul", VALUES(x, w, bias),
                          node_attributes(node));
    return build_quantized(builder, y, build_real(builder, inputs[Y_SCALE]), inputs[Y_ZERO],
                           ELEMENT_UNKNOWN);
}

/* Floats add integers exactly below 2^24, so the input is cut into digits small enough for that. */
static Value *respell_integer_product(Builder *builder, const Node *node, UNUSED Value **outputs) {
    bool convolves = node_is(node, "ConvInteger");
    Value *x = build_real(builder, node_input(node, 0)), *w = node_input(node, 1),
          *x_zero = node_input(node, 2), *w_zero = node_input(node, 3);
    Dim terms = convolves ? shape_product(&w->type.shape, 1, value_rank(w))
                          : input_dim(node, 0, value_rank(x) - 1);
    double base = dim_is_constant(terms)
                      ? exp2(floor(log2(0x1p24 / 255 / (double)integer_max(terms.constant, 1))))
                      : 0;
    if (base < 2 || (w_zero && value_rank(w_zero) > 1))
        return NULL;
    if (x_zero)
        x = build(builder, "Sub",
                  VALUES(x, build_unsqueeze(builder, build_real(builder, x_zero),
                                            value_rank(x_zero) == 1 && !convolves ? 2 : 0)));
    Value *ones = build_formula(
        builder, "0 * x + 1",
        w_zero ? build_real(builder, w_zero) : build_scalar(builder, ELEMENT_FLOAT, 0), NULL, NULL);
    w = build_reals_along(builder, w, ones, w_zero, convolves ? 0 : -1);
    Value *total = NULL, *radix = build_scalar(builder, ELEMENT_FLOAT, base);
    for (int64_t place = 1; place < 256; place *= (int64_t)base) {
        Value *higher = build_formula(builder, "floor(x / y)", x, radix, NULL);
        Value *digit =
            (double)place * base < 256 ? build_formula(builder, "x - y * z", x, higher, radix) : x;
        Value *sums = build_cast(builder,
                                 build_with(builder, convolves ? "Conv" : "MatMul",
                                            VALUES(digit, w), node_attributes(node)),
                                 ELEMENT_INT32);
        total = build_sum_if_given(
            builder,
            build(builder, "Mul", VALUES(sums, build_number_like(builder, sums, (double)place))),
            total);
        x = higher;
    }
    return total;
}

/* The matrix [2 * inputs, 2 * outputs] of the transform of `length` points, real parts first in
 * each pair. Angles are reduced as integers, so that they stay exact. */
static Value *build_fourier_matrix(Builder *builder, const Node *node, Value *inputs,
                                   Value *outputs, Value *length) {
    bool inverts = node_int(node, "inverse");
    Value *rows = build_unsqueeze(builder, build_counting(builder, inputs), 14),
          *columns = build_unsqueeze(builder, build_counting(builder, outputs), 2);
    Value *turns =
        build_real(builder, build_formula(builder, "modulo(x * y, z)", rows, columns, length));
    Value *angles = build_formula(builder, "x / y * z", turns, build_real(builder, length),
                                  build_scalar(builder, ELEMENT_FLOAT, (inverts ? 2 : -2) * M_PI));
    Value *cosines = build(builder, "Cos", VALUES(angles)),
          *sines = build(builder, "Sin", VALUES(angles));
    Value *matrix = build_concat(
        builder,
        VALUES(build_concat(builder, VALUES(cosines, sines), 3),
               build_concat(builder, VALUES(build(builder, "Neg", VALUES(sines)), cosines), 3)),
        1);
    bool mirrors = inverts && node_int(node, "onesided");
    Value *counts = build_formula(
        builder, mirrors ? "(2 * x <= y) + (x > 0 && 2 * x < y) + 0 * x" : "(x < y) + 0 * x", rows,
        length, NULL);
    matrix = build_formula(builder, inverts ? "x * y / z" : "x * y", matrix,
                           build_real(builder, counts), build_real(builder, length));
    return mirrors ? build_slice(builder, matrix, 3, 0, 1) : matrix;
}

static Value *respell_fourier(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0);
    int last = value_rank(x) - 1;
    if ((node_input(node, 2) && !node_tensor(node, 2)) || x->type.element != ELEMENT_FLOAT ||
        input_dim(node, 0, last).terms)
        return NULL;
    int axis = (int)integer_modulo(input_integer(node, 2, -2), last + 1);
    bool is_half = node_int(node, "onesided"), inverts = node_int(node, "inverse");
    Value *size = build_size_scalar(builder, x, axis);
    Value *length =
        node_input(node, 1)
            ? build_cast(builder, node_input(node, 1), ELEMENT_INT64)
            : build_formula(builder, is_half && inverts ? "2 * x - 2" : "x", size, NULL, NULL);
    Value *matrix = build_fourier_matrix(
        builder, node, size,
        build_formula(builder, is_half && !inverts ? "x / 2 + 1" : "x", length, NULL, NULL),
        length);
    matrix = build_slice(builder, matrix, 1, 0, input_dim(node, 0, last).constant);
    x = build_moved(builder, x, axis, last - 1);
    Value *rows =
        build_with(builder, "Flatten", VALUES(x), ATTRIBUTES(attribute_int("axis", last - 1)));
    Value *y = build(builder, "MatMul",
                     VALUES(rows, build_with(builder, "Flatten", VALUES(matrix),
                                             ATTRIBUTES(attribute_int("axis", 2)))));
    y = build_reshape(
        builder, y,
        VALUES(build_sizes(builder, x, 0, last - 1), build_sizes(builder, matrix, 2, 4)));
    return build_moved(builder, y, last - 1, axis);
}

static Value *respell_short_fourier(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *signal = node_input(node, 0), *window = node_input(node, 2),
          *step = build_cast(builder, node_input(node, 1), ELEMENT_INT64);
    signal = build_unsqueeze(builder, signal, value_rank(signal) == 2 ? 4 : 0);
    Value *size = build_size_scalar(builder, signal, 1);
    Value *length = window                ? build_size_scalar(builder, window, 0)
                    : node_input(node, 3) ? build_cast(builder, node_input(node, 3), ELEMENT_INT64)
                                          : size;
    Value *starts = build_unsqueeze(
        builder,
        build_counting(builder, build_formula(builder, "(x - y) / z + 1", size, length, step)), 2);
    Value *frames = build_gather(
        builder, signal,
        build_formula(builder, "x * y + z", starts, step, build_counting(builder, length)), 1);
    if (window)
        frames = build(builder, "Mul", VALUES(frames, build_unsqueeze(builder, window, 2)));
    return build_with(builder, "DFT", VALUES(frames),
                      ATTRIBUTES(attribute_int("onesided", node_int(node, "onesided"))));
}

/* Gaussian elimination with partial pivoting; each step leaves a matrix one smaller. */
static Value *respell_determinant(Builder *builder, const Node *node, UNUSED Value **outputs) {
    enum { MAX_ROWS = 256 };
    Value *a = node_input(node, 0), *product = build_number_like(builder, a, 1);
    int rows = value_rank(a) - 2, columns = rows + 1;
    if (dim_highest(input_dim(node, 0, rows)) > MAX_ROWS)
        return NULL;
    for (int64_t left = input_dim(node, 0, rows).constant; left > 0; left--) {
        Value *stays = NULL;
        Value *row = build_pivot_row(builder, &a, 0, &stays);
        Value *pivot = build_slice(builder, row, columns, 0, 1);
        product = build_formula(builder, "x * select(z, y, -y)", product, pivot, stays);
        a = build_slice(builder, a, rows, 1, left);
        Value *factors = build_formula(builder, "x / select(y == 0, 1, y)",
                                       build_slice(builder, a, columns, 0, 1), pivot, NULL);
        a = build_slice(builder, build_formula(builder, "x - y * z", a, factors, row), columns, 1,
                        left);
    }
    return build_squeeze(builder, product, 3U << rows);
}

const Respelling linear_respellings[] = {
    {"MatMul", respell_product},
    {"QLinearConv|QLinearMatMul", respell_requantizing},
    {"ConvInteger|MatMulInteger", respell_integer_product},
    {"DFT", respell_fourier},
    {"STFT", respell_short_fourier},
    {"Det", respell_determinant},
    {0},
};
