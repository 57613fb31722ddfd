/* Functions and integer arithmetic that TFLite lacks. */
#include "adapt/tflite/respell.h"

#include <math.h>

static const struct {
    const char *name;
    unsigned classes;
    const char *formula;
} formulas[] = {
    {"Tan", CLASS_REAL, "sin(x) / cos(x)"},
    {"Asin", CLASS_REAL, "atan(x / sqrt((1 - x) * (1 + x)))"},
    {"Acos", CLASS_REAL, "2 * atan(sqrt((1 - x) / (1 + x)))"},
    {"Sinh", CLASS_REAL, "tanh(x) * (exp(x) + exp(-x)) * 0.5"},
    {"Cosh", CLASS_REAL, "(exp(x) + exp(-x)) * 0.5"},
    {"Asinh", CLASS_REAL,
     "select(abs(x) < 0.01, x - x * x * x / 6, select(x < 0, -1, 1) * "
     "select(abs(x) > 1000000000, log(abs(x)) + 0.6931471805599453, log(abs(x) + sqrt(x * x + "
     "1))))"},
    {"Acosh", CLASS_REAL, "log(x + sqrt(x - 1) * sqrt(x + 1))"},
    {"Atanh", CLASS_REAL, "select(abs(x) < 0.01, x + x * x * x / 3, 0.5 * log((1 + x) / (1 - x)))"},
    {"Expm1", CLASS_REAL, "select(abs(x) < 0.01, x + x * x * (0.5 + x / 6), exp(x) - 1)"},
    {"Log1p", CLASS_REAL, "select(abs(x) < 0.01, x - x * x * (0.5 - x / 3), log(x + 1))"},
    {"Abs", CLASS_INTEGER, "max(x, -x)"},
    {"Sign", CLASS_INTEGER, "max(min(x, 1), 0 - (x < 0))"},
    {"BitwiseNot", CLASS_INTEGER, "0 - x - 1"},
};

static Value *respell_by_formula(Builder *builder, const Node *node, UNUSED Value **outputs) {
    ElementType element = node_element(node, 0);
    for (int i = 0; i < COUNT_OF(formulas); i++) {
        if (!node_is(node, formulas[i].name) || !element_is(element, formulas[i].classes))
            continue;
        Value *x = node_input(node, 0);
        x = element_is(element, CLASS_REAL) ? build_widened(builder, x)
                                            : build_cast(builder, x, ELEMENT_INT64);
        return build_cast(builder, build_formula(builder, formulas[i].formula, x, NULL, NULL),
                          element);
    }
    return NULL;
}

/* erf(x) = 2 gelu(t) / t - 1 at t = x sqrt(2), and its series where that would cancel. */
static Value *respell_erf(Builder *builder, const Node *node, UNUSED Value **outputs) {
    if (node_element(node, 0) == ELEMENT_DOUBLE)
        return NULL;
    Value *x = build_real(builder, node_input(node, 0));
    Value *t = build_formula(builder, "min(max(x, -4), 4) * 1.4142135623730951", x, NULL, NULL);
    Value *y = build_formula(builder,
                             "select(abs(x) < 0.125, x * (1.1283791670955126 + x * x * "
                             "(0.11283791670955126 * x * x - 0.3761263890318375)), 2 * z / y - 1)",
                             x, t, build(builder, "Gelu", VALUES(t)));
    return build_cast(builder, y, node_element(node, 0));
}

static Value *respell_remainder(Builder *builder, const Node *node, UNUSED Value **outputs) {
    if (!node_int(node, "fmod"))
        return NULL;
    Value *x = node_input(node, 0), *y = node_input(node, 1);
    Value *size = build_formula(builder, "modulo(abs(x), abs(y))", x, y, NULL);
    return build_formula(builder, "select(x < 0, 0 - y, y)", x, size, NULL);
}

/* TFLite's sizes are int32. Other int64 divide exactly once the remainder is off: each quotient of
 * floats is right to 21 bits, and what it misses is again a multiple of the divisor. */
static Value *build_long_quotient(Builder *builder, Value *x, Value *y) {
    if (!x->constant && value_has_contents(x) && value_has_contents(y))
        return build_cast(builder,
                          build(builder, "Div",
                                VALUES(build_cast(builder, x, ELEMENT_INT32),
                                       build_cast(builder, y, ELEMENT_INT32))),
                          ELEMENT_INT64);
    Value *rest = build_formula(builder, "x - x % y", x, y, NULL), *quotient = NULL;
    for (int pass = 0; pass < 3; pass++) {
        Value *part = build_formula(builder, "round(min(x / y, 9223371487098961920))",
                                    build_real(builder, rest), build_real(builder, y), NULL);
        part = build_cast(builder, part, ELEMENT_INT64);
        quotient = build_sum_if_given(builder, part, quotient);
        rest = build_formula(builder, "x - y * z", rest, part, y);
    }
    return quotient;
}

static Value *respell_division(Builder *builder, const Node *node, UNUSED Value **outputs) {
    ElementType element = node_element(node, 0);
    if (element != ELEMENT_INT64 && element != ELEMENT_UINT32)
        return NULL;
    return build_cast(builder,
                      build_long_quotient(builder,
                                          build_cast(builder, node_input(node, 0), ELEMENT_INT64),
                                          build_cast(builder, node_input(node, 1), ELEMENT_INT64)),
                      element);
}

/* Integer powers go by squaring, over the six bits of any exponent whose result can fit. */
static Value *respell_power(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0), *y = node_input(node, 1);
    ElementType element = x->type.element;
    if (element == ELEMENT_FLOAT && y->type.element == ELEMENT_FLOAT)
        return NULL;
    if (element == ELEMENT_DOUBLE)
        return builder_fail(builder, "TFLite has no power of doubles");
    if (element_is(element, CLASS_REAL) || element_is(y->type.element, CLASS_REAL))
        return build_cast(
            builder, build(builder, "Pow", VALUES(build_real(builder, x), build_real(builder, y))),
            element);
    x = build_cast(builder, x, ELEMENT_INT64);
    y = build_cast(builder, y, ELEMENT_INT64);
    Value *result = build_formula(
        builder, "select(y < 0 && !(abs(x) == 1) || x == 0 && y > 0, 0, 1)", x, y, NULL);
    for (int64_t bit = 1; bit < 64; bit *= 2) {
        Value *is_set =
            build_formula(builder, "modulo(x, 2 * y) >= y", y, build_integer(builder, bit), NULL);
        result = build_formula(builder, "select(z, x * y, x)", result, x, is_set);
        x = build(builder, "Mul", VALUES(x, x));
    }
    return build_cast(builder, result, element);
}

/* 1, 2, 4, ... as int64. */
static Value *build_powers(Builder *builder, int count) {
    int64_t powers[64];
    for (int bit = 0; bit < count; bit++)
        powers[bit] = (int64_t)(UINT64_C(1) << bit);
    return build_integers(builder, powers, count);
}

/* The low `count` bits along a new last axis, as int64; bit 62 is what is left above the others. */
static Value *build_bits(Builder *builder, Value *value, int count) {
    Value *x = build_unsqueeze(builder, build_cast(builder, value, ELEMENT_INT64),
                               1U << value_rank(value));
    Value *low = build_formula(builder, "modulo(x, 2 * y) >= y", x,
                               build_powers(builder, count < 64 ? count : 62), NULL);
    if (count < 64)
        return low;
    Value *quarter = build_integer(builder, INT64_C(1) << 62);
    Value *high = build_formula(builder, "x >= y || x < 0 && x >= -y", x, quarter, NULL);
    return build_concat(builder, VALUES(low, high, build_formula(builder, "x < 0", x, NULL, NULL)),
                        -1);
}

static Value *respell_bitwise(Builder *builder, const Node *node, UNUSED Value **outputs) {
    ElementType element = node_element(node, 0);
    int count = element_bits(element);
    if (node_is(node, "BitwiseXor") && count <= 32 && element != ELEMENT_UINT32)
        return NULL;
    const char *logic = node->op_type + sizeof "Bitwise" - 1;
    Value *bits = build(builder, logic,
                        VALUES(build_bits(builder, node_input(node, 0), count),
                               build_bits(builder, node_input(node, 1), count)));
    Value *terms =
        build_formula(builder, "select(y, x, 0)", build_powers(builder, count), bits, NULL);
    return build_cast(
        builder,
        build_reduce(builder, "ReduceSum", terms, 1U << value_rank(node->outputs[0]), false),
        element);
}

/* A shift by a negative amount, or by all the bits, leaves only the sign. */
static Value *respell_shift(Builder *builder, const Node *node, UNUSED Value **outputs) {
    ElementType element = node_element(node, 0);
    bool is_left = node_string_is(node, "direction", "LEFT");
    Value *x = build_cast(builder, node_input(node, 0), ELEMENT_INT64);
    Value *places = build_cast(builder, node_input(node, 1), ELEMENT_INT64),
          *most = build_integer(builder, 62 + is_left);
    Value *fits = build_formula(builder, "x >= 0 && x <= y", places, most, NULL);
    Value *factor = build_gather(builder, build_powers(builder, 64),
                                 build_formula(builder, "select(y, x, 0)", places, fits, NULL), 0);
    const char *formula =
        is_left ? "select(z, x * y, 0)" : "select(z, (x - modulo(x, y)) / y, 0 - (x < 0))";
    return build_cast(builder, build_formula(builder, formula, x, factor, fits), element);
}

/* The sum of cosines that all three windows are, for a size that is not constant. */
static Value *respell_taper(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *size = build_cast(builder, node_input(node, 0), ELEMENT_INT64);
    Value *angles =
        build_formula(builder, "6.283185307179586 * x / (y - z)",
                      build_real(builder, build_counting(builder, size)), build_real(builder, size),
                      build_scalar(builder, ELEMENT_FLOAT, !node_int(node, "periodic")));
    bool is_free = node_is(node, "HammingWindow");
    Value *window = build_formula(
        builder,
        node_is(node, "BlackmanWindow") ? "0.42 - z * cos(x) + 0.08 * cos(2 * x)"
                                        : "y - z * cos(x)",
        angles, build_scalar(builder, ELEMENT_FLOAT, is_free ? node_real(node, "alpha") : 0.5),
        build_scalar(builder, ELEMENT_FLOAT, is_free ? node_real(node, "beta") : 0.5));
    return build_cast(builder, window, node->outputs[0]->type.element);
}

static Value *build_draws_like(Builder *builder, const Node *node, Value *pattern) {
    Attribute seed = node_value(node, "seed");
    return build_with(builder, "RandomUniformLike", VALUES(pattern),
                      (Attributes){&seed, node_attribute(node, "seed") != NULL});
}

static Value *respell_bernoulli(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *chances = build_real(builder, node_input(node, 0));
    Value *hits = build(builder, "Less", VALUES(build_draws_like(builder, node, chances), chances));
    return build_cast(builder, hits, node->outputs[0]->type.element);
}

/* A sample is the number of classes, the last aside, whose running chance the draw has passed. */
static Value *respell_multinomial(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *chances = build(builder, "Softmax", VALUES(build_real(builder, node_input(node, 0))));
    Value *bounds = build(builder, "CumSum", VALUES(chances, build_integer(builder, 1)));
    Value *samples =
        build_zeros(builder, ELEMENT_FLOAT,
                    VALUES(build_sizes(builder, chances, 0, 1),
                           build_integers(builder, INTEGERS(node_int(node, "sample_size"), 1))));
    Value *passed =
        build(builder, "GreaterOrEqual",
              VALUES(build_draws_like(builder, node, samples),
                     build_unsqueeze(builder, build_slice(builder, bounds, 1, 0, -1), 1U << 1)));
    return build_reduce(builder, "ReduceSum",
                        build_cast(builder, passed, node->outputs[0]->type.element), 1U << 2,
                        false);
}

static Value *respell_size(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0);
    return build_squeeze(builder, build_size_product(builder, x, 0, value_rank(x)), 1);
}

static Value *respell_fill(Builder *builder, const Node *node, UNUSED Value **outputs) {
    const Tensor *value = node_value(node, "value").tensor;
    if (!value || element_bits(value->element) > 32)
        return NULL;
    Tensor *wide =
        tensor_convert(builder_arena(builder), value,
                       element_is(value->element, CLASS_REAL) ? ELEMENT_FLOAT : ELEMENT_INT64);
    return build_cast(builder,
                      build_with(builder, "ConstantOfShape", VALUES(node_input(node, 0)),
                                 ATTRIBUTES(attribute_tensor("value", wide))),
                      value->element);
}

/* Each pass doubles the run of terms that a position has joined by the formula. */
static Value *build_running(Builder *builder, Value *x, int axis, int64_t direction,
                            const char *formula, double neutral) {
    if (!dim_is_constant(x->type.shape.dims[axis]))
        return NULL;
    Value *fill = build_number_like(builder, x, neutral);
    for (int64_t run = 1, size = x->type.shape.dims[axis].constant; run < size; run *= 2)
        x = build_formula(builder, formula, x,
                          build_pad_axis(builder, x, axis, direction * run, -direction * run, fill),
                          NULL);
    return x;
}

static Value *respell_cumulative_product(Builder *builder, const Node *node,
                                         UNUSED Value **outputs) {
    Value *x = node_input(node, 0);
    if (!node_tensor(node, 1))
        return NULL;
    int axis = (int)integer_modulo(input_integer(node, 1, 0), value_rank(x));
    int64_t direction = node_int(node, "reverse") ? -1 : 1;
    if (node_int(node, "exclusive"))
        x = build_pad_axis(builder, x, axis, direction, -direction,
                           build_number_like(builder, x, 1));
    return build_running(builder, x, axis, direction, "x * y", 1);
}

static Value *respell_cumulative_logarithm(Builder *builder, const Node *node,
                                           UNUSED Value **outputs) {
    Value *x = build_widened(builder, node_input(node, 0));
    Value *y = build_running(builder, x, node_axis(node, "axis", value_rank(x)), 1,
                             "max(x, y) + log(1 + exp(select(x == y, 0, -abs(x - y))))", -INFINITY);
    return y ? build_cast(builder, y, node_element(node, 0)) : NULL;
}

const Respelling number_respellings[] = {
    {"Tan|Asin|Acos|Sinh|Cosh|Asinh|Acosh|Atanh|Expm1|Log1p|Abs|Sign|BitwiseNot",
     respell_by_formula},
    {"Erf", respell_erf},
    {"Mod", respell_remainder},
    {"Div", respell_division},
    {"Pow", respell_power},
    {"BitwiseAnd|BitwiseOr|BitwiseXor", respell_bitwise},
    {"BitShift", respell_shift},
    {"HannWindow|HammingWindow|BlackmanWindow", respell_taper},
    {"Bernoulli", respell_bernoulli},
    {"Multinomial", respell_multinomial},
    {"Size", respell_size},
    {"ConstantOfShape", respell_fill},
    {"CumProd", respell_cumulative_product},
    {"LogCumSumExp", respell_cumulative_logarithm},
    {0},
};
