/* Element-wise mathematics, comparisons, logic and bit operations. */
#include "ops/elementwise.h"
#include "ops/arithmetic_parts.h"
#include "ops/index_parts.h"

static Arithmetic choose_mod(const Node *node) {
    return (Arithmetic){.formula = node_int(node, "fmod") ? "x % y" : "modulo(x, y)"};
}

static int oldest_mod(const Node *node) {
    bool is_floored_real = element_is(node_element(node, 0), CLASS_REAL) && !node_int(node, "fmod");
    return is_floored_real ? 28 : oldest_for_element(node);
}

static int oldest_pow(const Node *node) {
    ElementType base = node_element(node, 0), exponent = node_element(node, 1);
    if (exponent == ELEMENT_BFLOAT16)
        return 15;
    bool is_mixed = base != exponent && base != ELEMENT_UNKNOWN && exponent != ELEMENT_UNKNOWN;
    return (int)integer_max(is_mixed ? 12 : 0, oldest_for_element(node));
}

static int oldest_equal(const Node *node) {
    ElementType element = node_element(node, 0);
    if (element == ELEMENT_STRING)
        return 19;
    return element_is(element, CLASS_UNSIGNED) ? 11 : oldest_for_element(node);
}

static Arithmetic choose_is_inf(const Node *node) {
    static const char *const formulas[2][2] = {{"x < x", "x == inf"},
                                               {"x == -inf", "abs(x) == inf"}};
    bool negative = node_int(node, "detect_negative"), positive = node_int(node, "detect_positive");
    return (Arithmetic){.formula = formulas[negative][positive]};
}

static Arithmetic choose_shift(const Node *node) {
    return (Arithmetic){.formula = node_string_is(node, "direction", "LEFT") ? "x << y" : "x >> y"};
}

static int oldest_shift(const Node *node) {
    return element_is(node_element(node, 0), CLASS_SIGNED) ? 28 : 0;
}

/* Before opset 8 the inputs did not broadcast. */
static int oldest_variadic(const Node *node) {
    int oldest = oldest_for_element(node);
    for (int input = 1; input < node->input_count; input++)
        if (shape_is_constant(node_input_shape(node, 0)) &&
            shape_is_constant(node_input_shape(node, input)) &&
            !shape_equal(node_input_shape(node, 0), node_input_shape(node, input)))
            return (int)integer_max(8, oldest);
    return oldest;
}

static void expand_mean(Builder *builder, const Node *node, Value **outputs) {
    Value *sum = build(builder, "Sum", node_inputs(node, builder_arena(builder)));
    outputs[0] =
        build(builder, "Div", VALUES(sum, build_number_like(builder, sum, node->input_count)));
}

#define COMPARISON(text) BINARY(text), .result = ELEMENT_BOOL, .flags = OPERATOR_JUMPS
#define VARIADIC(text) ELEMENTWISE("T*", CLASS_NUMBER, text), .oldest_opset = oldest_variadic

const Operator elementwise_operators[] = {
    {"Add", .since = 7, .flags = OPERATOR_COMMUTES, BINARY("x + y"),
     LATER_TYPES(.narrow_integers = 14, .bfloat16 = 13)},
    {"Sub", .since = 7, BINARY("x - y"), LATER_TYPES(.narrow_integers = 14, .bfloat16 = 13)},
    {"Mul", .since = 7, .flags = OPERATOR_COMMUTES, BINARY("x * y"),
     LATER_TYPES(.narrow_integers = 14, .bfloat16 = 13)},
    {"Div", .since = 7, BINARY("x / y"), LATER_TYPES(.narrow_integers = 14, .bfloat16 = 13)},
    {"Pow", .since = 7, .flags = OPERATOR_NEEDS_FLOAT,
     ELEMENTWISE("TN", CLASS_NUMBER, "power(x, y)"), .oldest_opset = oldest_pow,
     ELEMENT_OPSETS(.integers = 12, .bfloat16 = 13)},
    {"Mod", .since = 10, BINARY(NULL), .choose_arithmetic = choose_mod, .flags = OPERATOR_JUMPS,
     .attributes = SPECS({"fmod", .type = ATTRIBUTE_INT}), .oldest_opset = oldest_mod,
     ELEMENT_OPSETS(.bfloat16 = 13)},
    {"Sum", .since = 6, .flags = OPERATOR_COMMUTES, VARIADIC("x + y"),
     ELEMENT_OPSETS(.integers = NO_OPSET, .bfloat16 = 13)},
    {"Min", .since = 6, .flags = OPERATOR_COMMUTES, VARIADIC("min(x, y)"),
     ELEMENT_OPSETS(.integers = 12, .bfloat16 = 13)},
    {"Max", .since = 6, .flags = OPERATOR_COMMUTES, VARIADIC("max(x, y)"),
     ELEMENT_OPSETS(.integers = 12, .bfloat16 = 13)},
    {"Mean", .since = 6, .flags = OPERATOR_COMMUTES, .inputs = "T*", .classes = CLASS_REAL,
     .index = index_broadcast_inputs, .expand = expand_mean, .oldest_opset = oldest_variadic,
     ELEMENT_OPSETS(.bfloat16 = 13)},

    {"Abs", .since = 6, .flags = OPERATOR_IDEMPOTENT, UNARY("abs(x)"), LATER_TYPES(.bfloat16 = 13)},
    {"Neg", .since = 6, .flags = OPERATOR_INVOLUTION, UNARY("-x"), LATER_TYPES(.bfloat16 = 13)},
    {"Sign", .since = 9, UNARY("select(x > 0, 1, select(x < 0, -1, x))"),
     LATER_TYPES(.bfloat16 = 13), .flags = OPERATOR_IDEMPOTENT | OPERATOR_JUMPS},
    {"Floor", .since = 6, REAL_UNARY("floor(x)"), LATER_TYPES(.bfloat16 = 13),
     .flags = OPERATOR_IDEMPOTENT | OPERATOR_JUMPS},
    {"Ceil", .since = 6, REAL_UNARY("ceil(x)"), LATER_TYPES(.bfloat16 = 13),
     .flags = OPERATOR_IDEMPOTENT | OPERATOR_JUMPS},
    {"Round", .since = 11, REAL_UNARY("round(x)"), LATER_TYPES(.bfloat16 = 22),
     .flags = OPERATOR_IDEMPOTENT | OPERATOR_JUMPS},
    {"Reciprocal", .since = 6, REAL_UNARY("1 / x"), LATER_TYPES(.bfloat16 = 13)},
    {"Sqrt", .since = 6, REAL_UNARY("sqrt(x)"), LATER_TYPES(.bfloat16 = 13)},
    {"Exp", .since = 6, REAL_UNARY("exp(x)"), LATER_TYPES(.bfloat16 = 13)},
    {"Log", .since = 6, REAL_UNARY("log(x)"), LATER_TYPES(.bfloat16 = 13)},
    {"Tanh", .since = 6, REAL_UNARY("tanh(x)"), LATER_TYPES(.bfloat16 = 13)},
    {"Expm1", .since = 29, REAL_UNARY("expm1(x)")},
    {"Log1p", .since = 29, REAL_UNARY("log1p(x)")},
    {"Erf", .since = 9, UNARY("erf(x)"), LATER_TYPES(.bfloat16 = 13)},
    {"Sin", .since = 7, REAL_UNARY("sin(x)"), LATER_TYPES(.bfloat16 = 22)},
    {"Cos", .since = 7, REAL_UNARY("cos(x)"), LATER_TYPES(.bfloat16 = 22)},
    {"Tan", .since = 7, REAL_UNARY("tan(x)"), LATER_TYPES(.bfloat16 = 22)},
    {"Asin", .since = 7, REAL_UNARY("asin(x)"), LATER_TYPES(.bfloat16 = 22)},
    {"Acos", .since = 7, REAL_UNARY("acos(x)"), LATER_TYPES(.bfloat16 = 22)},
    {"Atan", .since = 7, REAL_UNARY("atan(x)"), LATER_TYPES(.bfloat16 = 22)},
    {"Sinh", .since = 9, REAL_UNARY("sinh(x)"), LATER_TYPES(.bfloat16 = 22)},
    {"Cosh", .since = 9, REAL_UNARY("cosh(x)"), LATER_TYPES(.bfloat16 = 22)},
    {"Asinh", .since = 9, REAL_UNARY("asinh(x)"), LATER_TYPES(.bfloat16 = 22)},
    {"Acosh", .since = 9, REAL_UNARY("acosh(x)"), LATER_TYPES(.bfloat16 = 22)},
    {"Atanh", .since = 9, REAL_UNARY("atanh(x)"), LATER_TYPES(.bfloat16 = 22)},

    {"Equal", .since = 7, ELEMENTWISE("TT", CLASS_NUMBER | CLASS_BOOL | CLASS_STRING, "x == y"),
     .result = ELEMENT_BOOL, .flags = OPERATOR_COMMUTES | OPERATOR_JUMPS,
     .oldest_opset = oldest_equal,
     ELEMENT_OPSETS(.reals = 11, .narrow_integers = 11, .bfloat16 = 13)},
    {"Less", .since = 7, COMPARISON("x < y"), LATER_TYPES(.integers = 9, .bfloat16 = 13)},
    {"Greater", .since = 7, COMPARISON("x > y"), LATER_TYPES(.integers = 9, .bfloat16 = 13)},
    {"LessOrEqual", .since = 12, COMPARISON("x <= y"), LATER_TYPES(.bfloat16 = 16)},
    {"GreaterOrEqual", .since = 12, COMPARISON("x >= y"), LATER_TYPES(.bfloat16 = 16)},
    {"IsNaN", .since = 9, REAL_UNARY("x != x"), LATER_TYPES(.bfloat16 = 13, .small_reals = 20),
     .result = ELEMENT_BOOL},
    {"IsInf", .since = 10, REAL_UNARY(NULL), .choose_arithmetic = choose_is_inf,
     .result = ELEMENT_BOOL,
     .attributes = SPECS({"detect_negative", .type = ATTRIBUTE_INT, .number = 1},
                         {"detect_positive", .type = ATTRIBUTE_INT, .number = 1}),
     LATER_TYPES(.float16 = 20, .bfloat16 = 20, .small_reals = 20)},
    {"Where", .since = 9,
     ELEMENTWISE("BTT", CLASS_NUMBER | CLASS_BOOL | CLASS_STRING, "select(x, y, z)"),
     LATER_TYPES(.bfloat16 = 16)},

    {"Not", .since = 1, .flags = OPERATOR_INVOLUTION, ELEMENTWISE("T", CLASS_BOOL, "!x")},
    {"And", .since = 7, .flags = OPERATOR_COMMUTES, ELEMENTWISE("TT", CLASS_BOOL, "x && y")},
    {"Or", .since = 7, .flags = OPERATOR_COMMUTES, ELEMENTWISE("TT", CLASS_BOOL, "x || y")},
    {"Xor", .since = 7, .flags = OPERATOR_COMMUTES, ELEMENTWISE("TT", CLASS_BOOL, "x != y")},
    {"BitwiseNot", .since = 18, .flags = OPERATOR_INVOLUTION,
     ELEMENTWISE("T", CLASS_INTEGER, "~x")},
    {"BitwiseAnd", .since = 18, .flags = OPERATOR_COMMUTES,
     ELEMENTWISE("TT", CLASS_INTEGER, "x & y")},
    {"BitwiseOr", .since = 18, .flags = OPERATOR_COMMUTES,
     ELEMENTWISE("TT", CLASS_INTEGER, "x | y")},
    {"BitwiseXor", .since = 18, .flags = OPERATOR_COMMUTES,
     ELEMENTWISE("TT", CLASS_INTEGER, "x ^ y")},
    {"BitShift", .since = 11, ELEMENTWISE("TT", CLASS_INTEGER, NULL),
     .choose_arithmetic = choose_shift,
     .attributes =
         SPECS({"direction", .type = ATTRIBUTE_STRING, .required = true, .choices = "LEFT|RIGHT"}),
     .oldest_opset = oldest_shift},
    {0},
};
