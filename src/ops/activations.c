/* Activations, Clip, the gated units and Dropout. */
#include "graph/arithmetic.h"
#include "graph/builder.h"
#include "ops/element_opsets.h"
#include "ops/elementwise.h"
#include "ops/index_parts.h"

#define SOFTPLUS "(max(x, 0) + log1p(exp(-abs(x))))"
#define GELU_OF(x) "0.5 * " x " * (1 + erf(" x " * 0.7071067811865476))"
#define TANH_GELU_OF(x)                                                                            \
    "0.5 * " x " * (1 + tanh(0.7978845608028654 * (" x " + 0.044715 * " x " * " x " * " x ")))"

static const AttributeSpec gelu_attributes[] = {
    {"approximate", .type = ATTRIBUTE_STRING, .string = "none", .choices = "none|tanh"},
    {0},
};

static Arithmetic choose_gelu(const Node *node) {
    bool is_exact = node_string_is(node, "approximate", "none");
    return (Arithmetic){.formula = is_exact ? GELU_OF("x") : TANH_GELU_OF("x")};
}

static Arithmetic choose_gated_gelu(const Node *node) {
    bool is_exact = node_string_is(node, "approximate", "none");
    return (Arithmetic){.formula = is_exact ? GELU_OF("x") " * y" : TANH_GELU_OF("x") " * y"};
}

static Arithmetic choose_fast_gelu(const Node *node) {
    return (Arithmetic){.formula =
                            node_input(node, 1) ? TANH_GELU_OF("(x + y)") : TANH_GELU_OF("x")};
}

static Arithmetic choose_clip(const Node *node) {
    static const char *const formulas[2][2] = {{"x", "min(x, z)"},
                                               {"max(x, y)", "min(max(x, y), z)"}};
    return (Arithmetic){.formula = formulas[!!node_input(node, 1)][!!node_input(node, 2)]};
}

static bool infer_clip(Inference *inference, const Node *node) {
    return infer_count(inference, 1, dim_of(1)) && infer_count(inference, 2, dim_of(1)) &&
           infer_like_input(inference, node);
}

/* Engines run a slope that enlarges the input, but no opset allows one. */
static int oldest_prelu(const Node *node) {
    const Shape *input = node_input_shape(node, 0);
    const Shape *output = &node->outputs[0]->type.shape;
    bool enlarges = output->rank != RANK_UNKNOWN && input->rank != output->rank;
    for (int axis = 0; axis < output->rank && !enlarges; axis++)
        enlarges = dim_is(input->dims[axis], 1) && !dim_is(output->dims[axis], 1);
    return enlarges ? NO_OPSET : oldest_for_element(node);
}

static bool may_drop(const Node *node) {
    const Tensor *ratio = node_tensor(node, 1), *training = node_tensor(node, 2);
    return node_input(node, 2) && (!training || tensor_real(training, 0) != 0) &&
           (!ratio || tensor_real(ratio, 0) != 0);
}

/* Before opset 10 the mask had the type of the data. */
static ElementType dropout_mask_element(const Node *node) {
    return node->op->until ? node_element(node, 0) : ELEMENT_BOOL;
}

static bool infer_dropout(Inference *inference, const Node *node) {
    return infer_count(inference, 1, dim_of(1)) && infer_count(inference, 2, dim_of(1)) &&
           infer_like_input(inference, node) &&
           infer_output(inference, 1, dropout_mask_element(node), node_input_shape(node, 0));
}

static bool index_dropout(const Node *node, int output, IndexMap *map) {
    return !may_drop(node) && index_like_input(node, output, map);
}

static void expand_dropping(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0), *ratio = node_input(node, 1);
    ratio = ratio ? build_cast(builder, ratio, ELEMENT_FLOAT)
                  : build_scalar(builder, ELEMENT_FLOAT, 0.5);
    ratio = build_formula(builder, "select(y, x, 0)", ratio, node_input(node, 2), NULL);
    Attribute attributes[] = {attribute_int("dtype", ELEMENT_FLOAT),
                              attribute_real("seed", (double)node_int(node, "seed"))};
    Value *draws = build_with(builder, "RandomUniformLike", VALUES(x),
                              (Attributes){attributes, node_attribute(node, "seed") ? 2 : 1});
    Value *kept = build_formula(builder, "x >= y", draws, ratio, NULL);
    outputs[0] = build_formula(builder, "x * y / (1 - z)", x, kept,
                               build_cast(builder, ratio, x->type.element));
    outputs[1] = kept;
}

static void expand_dropout(Builder *builder, const Node *node, Value **outputs) {
    if (may_drop(node)) {
        expand_dropping(builder, node, outputs);
        return;
    }
    Value *x = node_input(node, 0);
    outputs[0] = build(builder, "Identity", VALUES(x));
    if (node->output_count > 1)
        outputs[1] = build(builder, "Expand",
                           VALUES(build_scalar(builder, dropout_mask_element(node), 1),
                                  build(builder, "Shape", VALUES(x))));
}

#define DROPOUT                                                                                    \
    .inputs = "Trb", .classes = CLASS_REAL, .max_outputs = 2, .infer = infer_dropout,              \
    .index = index_dropout, .expand = expand_dropout, .attributes = dropout_attributes

static const AttributeSpec dropout_attributes[] = {
    {"ratio", .type = ATTRIBUTE_REAL, .number = 0.5, .input = 1, .until = 12},
    {"seed", .type = ATTRIBUTE_INT, .since = 12, .has_no_default = true},
    {0},
};

const Operator activation_operators[] = {
    {"Relu", .since = 6, .flags = OPERATOR_IDEMPOTENT, UNARY("max(x, 0)"),
     LATER_TYPES(.integers = 14, .bfloat16 = 13)},
    {"LeakyRelu", .since = 6, REAL_UNARY("select(x < 0, alpha * x, x)"),
     LATER_TYPES(.bfloat16 = 16),
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 0.01F})},
    {"PRelu", .since = 7, BINARY("select(x < 0, y * x, x)"), .oldest_opset = oldest_prelu,
     ELEMENT_OPSETS(.integers = 9, .bfloat16 = 16)},
    {"ThresholdedRelu", .since = 10, REAL_UNARY("select(x > alpha, x, 0)"),
     LATER_TYPES(.bfloat16 = 22), .flags = OPERATOR_JUMPS,
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 1})},
    {"Elu", .since = 6, REAL_UNARY("select(x < 0, alpha * expm1(x), x)"),
     LATER_TYPES(.bfloat16 = 22),
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 1})},
    {"Selu", .since = 6, REAL_UNARY("gamma * select(x > 0, x, alpha * expm1(x))"),
     LATER_TYPES(.bfloat16 = 22),
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 1.67326319F},
                         {"gamma", .type = ATTRIBUTE_REAL, .number = 1.05070102F})},
    {"Celu", .since = 12, REAL_UNARY("max(x, 0) + min(alpha * expm1(x / alpha), 0)"),
     LATER_TYPES(.float16 = 28, .bfloat16 = 28, .float64 = 28),
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 1})},
    {"Sigmoid", .since = 6, REAL_UNARY("sigmoid(x)"), LATER_TYPES(.bfloat16 = 13)},
    {"HardSigmoid", .since = 6, REAL_UNARY("min(max(alpha * x + beta, 0), 1)"),
     LATER_TYPES(.bfloat16 = 22),
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 0.2F},
                         {"beta", .type = ATTRIBUTE_REAL, .number = 0.5})},
    {"HardSwish", .since = 14, REAL_UNARY("x * min(max(x / 6 + 0.5, 0), 1)"),
     LATER_TYPES(.bfloat16 = 22)},
    {"Swish", .since = 24, REAL_UNARY("x * sigmoid(alpha * x)"),
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 1})},
    {"Softplus", .since = 1, REAL_UNARY(SOFTPLUS), LATER_TYPES(.bfloat16 = 22)},
    {"Softsign", .since = 1, REAL_UNARY("x / (1 + abs(x))"), LATER_TYPES(.bfloat16 = 22)},
    {"Mish", .since = 18, REAL_UNARY("x * tanh(" SOFTPLUS ")"), LATER_TYPES(.bfloat16 = 22)},
    {"Shrink", .since = 9, UNARY("select(x < -lambd, x + bias, select(x > lambd, x - bias, 0))"),
     .flags = OPERATOR_JUMPS,
     .attributes = SPECS({"bias", .type = ATTRIBUTE_REAL, .number = 0},
                         {"lambd", .type = ATTRIBUTE_REAL, .number = 0.5})},
    {"Gelu", .since = 20, REAL_UNARY(NULL), .choose_arithmetic = choose_gelu,
     .attributes = gelu_attributes},
    {"GeGLU", .since = 29, ELEMENTWISE("TT", CLASS_REAL, NULL),
     .choose_arithmetic = choose_gated_gelu, .attributes = gelu_attributes},
    {"SwiGLU", .since = 28, ELEMENTWISE("TT", CLASS_REAL, "x * sigmoid(alpha * x) * y"),
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 1})},
    {"Clip", .since = 6, ELEMENTWISE("Ttt", CLASS_NUMBER, NULL),
     LATER_TYPES(.integers = 12, .bfloat16 = 13), .choose_arithmetic = choose_clip,
     .infer = infer_clip,
     .attributes =
         SPECS({"min", .type = ATTRIBUTE_REAL, .input = 1, .until = 11, .like_input = true},
               {"max", .type = ATTRIBUTE_REAL, .input = 2, .until = 11, .like_input = true})},
    {"Dropout", .since = 7, .until = 10, DROPOUT},
    {"Dropout", .since = 10, DROPOUT, .flags = OPERATOR_RANDOM,
     LATER_TYPES(.bfloat16 = 13, .small_reals = 22)},

    {"Gelu", "com.microsoft", .since = 1, REAL_UNARY(GELU_OF("x"))},
    {"BiasGelu", "com.microsoft", .since = 1, ELEMENTWISE("TT", CLASS_REAL, GELU_OF("(x + y)"))},
    {"FastGelu", "com.microsoft", .since = 1, ELEMENTWISE("Tt", CLASS_REAL, NULL),
     .choose_arithmetic = choose_fast_gelu},
    {"QuickGelu", "com.microsoft", .since = 1, REAL_UNARY("x * sigmoid(alpha * x)"),
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 1.702F})},
    {0},
};
