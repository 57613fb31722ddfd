#include "formats/nnef/operations.h"

#include "base/bytes.h"

/* Of several rows for one operator, the first is written. */
const Operation operations_plain[] = {
    {"add", "x, y", .onnx = "Add"},
    {"sub", "x, y", .onnx = "Sub"},
    {"mul", "x, y", .onnx = "Mul"},
    {"div", "x, y", .onnx = "Div"},
    {"pow", "x, y", .onnx = "Pow"},
    {"min", "x, y", .onnx = "Min"},
    {"max", "x, y", .onnx = "Max"},
    {"lt", "x, y", .onnx = "Less"},
    {"le", "x, y", .onnx = "LessOrEqual"},
    {"gt", "x, y", .onnx = "Greater"},
    {"ge", "x, y", .onnx = "GreaterOrEqual"},
    {"eq", "x, y", .onnx = "Equal"},
    {"and", "x, y", .onnx = "And"},
    {"or", "x, y", .onnx = "Or"},
    {"not", "x", .onnx = "Not"},
    {"select", "condition, true_value, false_value", .onnx = "Where"},
    {"neg", "x", .onnx = "Neg"},
    {"abs", "x", .onnx = "Abs"},
    {"sign", "x", .onnx = "Sign"},
    {"floor", "x", .onnx = "Floor"},
    {"ceil", "x", .onnx = "Ceil"},
    {"sqrt", "x", .onnx = "Sqrt"},
    {"exp", "x", .onnx = "Exp"},
    {"log", "x", .onnx = "Log"},
    {"sin", "x", .onnx = "Sin"},
    {"cos", "x", .onnx = "Cos"},
    {"tan", "x", .onnx = "Tan"},
    {"asin", "x", .onnx = "Asin"},
    {"acos", "x", .onnx = "Acos"},
    {"atan", "x", .onnx = "Atan"},
    {"sinh", "x", .onnx = "Sinh"},
    {"cosh", "x", .onnx = "Cosh"},
    {"tanh", "x", .onnx = "Tanh"},
    {"asinh", "x", .onnx = "Asinh"},
    {"acosh", "x", .onnx = "Acosh"},
    {"atanh", "x", .onnx = "Atanh"},
    {"relu", "x", .onnx = "Relu"},
    {"sigmoid", "x", .onnx = "Sigmoid"},
    {"leaky_relu", "x, alpha", .onnx = "LeakyRelu"},
    {"rcp", "x", .onnx = "Reciprocal"},
    {"recip", "x", .onnx = "Reciprocal"},
    {"softplus", "x", .onnx = "Softplus"},
    {"elu", "x, alpha = 1.0", .onnx = "Elu"},
    {"gelu", "x", .onnx = "Gelu"},
    {"tract_core_erf", "x", .onnx = "Erf"},
    {"tract_core_round_even", "x", .onnx = "Round"},
    {"tract_core_hard_swish", "x", .onnx = "HardSwish"},
    {"tract_core_is_nan", "x", .onnx = "IsNaN"},
    {"tract_core_is_inf", "input, detect_positive = true, detect_negative = true", .onnx = "IsInf"},
    {"tract_core_xor", "x, y", .onnx = "Xor"},
    {"tract_core_bitand", "x, y", .onnx = "BitwiseAnd"},
    {"tract_core_bitor", "x, y", .onnx = "BitwiseOr"},
    {"tract_core_bitxor", "x, y", .onnx = "BitwiseXor"},
    {"tract_core_bitnot", "x", .onnx = "BitwiseNot"},
    {"tract_core_shape_of", "input", .onnx = "Shape"},
    {"tract_core_gather", "input, indices, axis", .onnx = "Gather"},
    {"gather", "input, indices, axis = 0", .onnx = "Gather"},
    {"tract_core_gather_elements", "input, indices, axis", .onnx = "GatherElements"},
    {"tract_core_gather_nd", "input, indices, batch_dims", .onnx = "GatherND"},
    {"tract_core_scatter_elements", "input, indices, updates, axis, reduction = 'none'",
     .onnx = "ScatterElements"},
    {"tract_core_scatter_nd", "input, indices, updates, reduction = 'none'", .onnx = "ScatterND"},
    {"tract_core_trilu", "input, k, upper", .onnx = "Trilu"},
    {"tract_onnx_lrn", "input, alpha = 0.0001, beta = 0.75, bias = 1.0, size", .onnx = "LRN"},
    {0},
};

#define SAME_WINDOW "border, padding, stride, dilation"
#define NORMALIZATION "bias = 0.0, epsilon = 0.0"

const Operation operations_compound[] = {
    {"copy", "x", .meaning = "x"},
    {"copy_n", "x, times", .meaning = "[x] * times"},
    {"add_n", "x",
     .meaning = "add_n(x[:length_of(x) / 2]) + add_n(x[length_of(x) / 2:]) if length_of(x) > 1 "
                "else x[0]"},
    {"ne", "x, y", .meaning = "not(eq(x, y))"},
    {"sqr", "x", .meaning = "mul(x, x)"},
    {"square", "x", .meaning = "mul(x, x)"},
    {"rsqr", "x", .meaning = "rcp(sqr(x))"},
    {"rsqrt", "x", .meaning = "rcp(sqrt(x))"},
    {"log2", "x", .meaning = "log(x) * 1.4426950408889634"},
    {"round", "x", .meaning = "sign(x) * floor(abs(x) + 0.5) if in_tract else floor(x + 0.5)"},
    {"clamp", "x, a, b", .meaning = "max(min(x, b), a)"},
    {"prelu", "x, alpha", .meaning = "max(x, 0.0) + min(x, 0.0) * alpha"},
    {"selu", "x, alpha = 1.67326319, lambda = 1.05070102", .meaning = "elu(x, alpha) * lambda"},
    {"silu", "x", .meaning = "x * sigmoid(x)"},
    {"softabs", "x, epsilon", .meaning = "sqrt(sqr(x) + epsilon)"},
    {"linear", "input, filter, bias = 0.0", .meaning = "matmul(input, filter, false, true) + bias"},
    {"moments", "input, axes",
     .meaning = "[for mean in [mean_reduce(input, axes)] "
                "yield (mean, mean_reduce(sqr(input - mean), axes))][0]"},
    {"avg_pool", "input, size, " WINDOW, .meaning = "box(input, size, " SAME_WINDOW ", true)"},
    {"rms_pool", "input, size, " WINDOW,
     .meaning = "sqrt(avg_pool(sqr(input), size, " SAME_WINDOW "))"},
    {"max_pool_with_index", "input, size, " WINDOW,
     .meaning = "(max_pool(input, size, " SAME_WINDOW "), "
                "argmax_pool(input, size, " SAME_WINDOW "))"},
    {"separable_conv", "input, plane_filter, point_filter, bias = 0.0, " WINDOW ", groups = 1",
     .meaning = "conv(conv(input, plane_filter, 0.0, " SAME_WINDOW ", 0), point_filter, bias, "
                "groups = groups)"},
    {"separable_deconv",
     "input, plane_filter, point_filter, bias = 0.0, " WINDOW ", output_shape = [], groups = 1",
     .meaning = "deconv(deconv(input, point_filter, groups = groups), plane_filter, "
                "bias, " SAME_WINDOW ", output_shape, 0)"},
    {"nearest_downsample", "input, factor",
     .meaning = "slice(input, [for i in range_of(factor) yield i + 2], [0] * length_of(factor), "
                "[0] * length_of(factor), factor)"},
    {"area_downsample", "input, factor",
     .meaning = "avg_pool(input, [1, 1] + factor, stride = [1, 1] + factor, "
                "padding = [(0, 0)] * (length_of(factor) + 2))"},
    {"nearest_upsample", "input, factor",
     .meaning = "tract_core_resize(input, [1, 1] + factor, coord_transformer = 'asymmetric')"},
    {"local_response_normalization", "input, size, alpha = 1.0, beta = 0.5, bias = 1.0",
     .meaning = "input / (avg_pool(sqr(input), size) * alpha + bias) ^ beta"},
    {"local_mean_normalization", "input, size", .meaning = "input - avg_pool(input, size)"},
    {"local_variance_normalization", "input, size, " NORMALIZATION,
     .meaning = "input / max(rms_pool(input, size) + bias, epsilon)"},
    {"local_contrast_normalization", "input, size, " NORMALIZATION,
     .meaning = "local_variance_normalization(local_mean_normalization(input, size), size, bias, "
                "epsilon)"},
    {"l1_normalization", "input, axes, " NORMALIZATION,
     .meaning = "input / max(sum_reduce(abs(input), axes) + bias, epsilon)"},
    {"l2_normalization", "input, axes, " NORMALIZATION,
     .meaning = "input / max(sqrt(sum_reduce(sqr(input), axes)) + bias, epsilon)"},
    {"batch_normalization", "input, mean, variance, offset, scale, epsilon",
     .meaning = "(input - mean) * (scale / sqrt(variance + epsilon)) + offset"},
    {"linear_quantize", "x, min, max, bits",
     .meaning = "min_max_linear_quantize(x, min, max, bits, false, false)"},
    {"min_max_linear_quantize", "x, min, max, bits, signed, symmetric",
     .meaning = "[for step in [sub(max, min) / (2 ^ bits - (2 if signed && symmetric else 1))] "
                "yield round((clamp(x, min, max) - min) / step) * step + min][0]"},
    {"zero_point_linear_quantize", "x, zero_point, scale, bits, signed, symmetric",
     .meaning = "(clamp(round(div(x, scale)) + zero_point, "
                "integer(symmetric) - 2 ^ (bits - 1) if signed else 0, "
                "2 ^ (bits - integer(signed)) - 1) - zero_point) * scale"},
    {"logarithmic_quantize", "x, max, bits",
     .meaning = "sign(x) * 2.0 ^ round(clamp(log2(abs(x)), ceil(log2(max)) + 1 - 2 ^ bits, "
                "ceil(log2(max))))"},
    {"tract_shl", "x, y", .meaning = "x * pow(2, y)"},
    {"tract_core_pow_const", "input, exponent", .meaning = "pow(input, exponent)"},
    {"tract_core_silu", "x", .meaning = "silu(x)"},
    {"tract_transformers_silu", "x", .meaning = "silu(x)"},
    {"tract_core_gelu_approx", "input, fast_impl = false",
     .meaning = "input * 0.5 * (1.0 + tanh(0.7978845608028654 * "
                "(input + 0.044715 * input ^ (2.0 if fast_impl else 3.0))))"},
    {"tract_transformers_gelu_approx", "input, fast_impl = false",
     .meaning = "tract_core_gelu_approx(input, fast_impl)"},
    {"tract_core_rms_norm", "input, axis, eps = 1e-6",
     .meaning = "input / sqrt(mean_reduce(sqr(input), [axis]) + eps)"},
    {"tract_transformers_rms_norm", "input, axis, eps = 1e-6",
     .meaning = "tract_core_rms_norm(input, axis, eps)"},
    {"tract_transformers_scaled_masked_softmax", "input, mask, scale",
     .meaning = "softmax(input * scale + mask, [-1])"},
    {"tract_transformers_apply_rope", "input, cos, sin",
     .meaning = "[for half in [split(input, -1, [1, 1])] "
                "yield input * cos + concat([-half[1], half[0]], -1) * sin][0]"},
    /* The gates are in ONNX's order: z, r, h and i, o, f, c. */
    {"tract_core_gru_epilogue", "xh, rh, h_prev, hidden",
     .meaning = "[for x in [split(xh, -1, [1, 1, 1])], r in [split(rh, -1, [1, 1, 1])] yield "
                "[for z in [sigmoid(x[0] + r[0])] yield z * h_prev + "
                "(1.0 - z) * tanh(x[2] + sigmoid(x[1] + r[1]) * r[2])][0]][0]"},
    {"tract_core_lstm_epilogue", "preact, c_prev, hidden",
     .meaning = "[for gate in [split(preact, -1, [1, 1, 1, 1])] yield "
                "[for c in [sigmoid(gate[2]) * c_prev + sigmoid(gate[0]) * tanh(gate[3])] "
                "yield (sigmoid(gate[1]) * tanh(c), c)][0]][0]"},
    {"tract_core_dyn_slice", "input, start, end, len, axis",
     .meaning = "slice(input, [axis], [start], [end])"},
    {"tract_core_downsample", "input, axis, stride, modulo = 0",
     .meaning = "slice(input, [axis], [modulo], [0], [stride])"},
    {0},
};

const Operation *const operation_tables[] = {operations_plain,
                                             operations_of_views,
                                             operations_of_arithmetic,
                                             operations_of_windows,
                                             operations_of_graphs,
                                             operations_compound,
                                             NULL};

const Operation *operation_named(const char *name) {
    for (const Operation *const *table = operation_tables; *table; table++)
        for (const Operation *row = *table; row->name; row++)
            if (string_equal(row->name, name))
                return row;
    return NULL;
}

const Operation *operation_of_operator(const char *onnx) {
    for (const Operation *row = operations_plain; row->name; row++)
        if (string_equal(row->onnx, onnx))
            return row;
    return NULL;
}

Parameters operation_parameters(const Operation *operation, Arena *arena, Error *error) {
    const char *text = string_format(arena, "%s)", operation->parameters);
    Scanner scanner = scanner_create(bytes_of_string(text), arena, error);
    return parse_parameters(&scanner);
}
