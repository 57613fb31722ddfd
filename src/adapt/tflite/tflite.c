/* Ranks are those of LiteRT 2.1. Some of its limits are checked only in debug builds. */
#include "adapt/tflite/tflite.h"

#include "adapt/tflite/respell.h"
#include "base/text.h"
#include "formats/tflite/forms.h"
#include "ops/quantize.h"

#define REALS ELEMENT_BIT(FLOAT)
#define WORDS (REALS | ELEMENT_BIT(INT32))
#define NUMBERS (WORDS | ELEMENT_BIT(INT64))
#define BYTES (ELEMENT_BIT(INT8) | ELEMENT_BIT(UINT8))
#define CODES (BYTES | ELEMENT_BIT(INT16))
#define TRUTHS ELEMENT_BIT(BOOL)
#define MOVABLE (NUMBERS | CODES | TRUTHS)
#define CASTABLE                                                                                   \
    (MOVABLE | ELEMENT_BIT(FLOAT16) | ELEMENT_BIT(DOUBLE) | ELEMENT_BIT(UINT16) |                  \
     ELEMENT_BIT(UINT32))

#define IS(name, number)                                                                           \
    { name, .lowest = (number), .highest = (number) }
#define LIMITS(...)                                                                                \
    .limits = (const AttributeLimit[]) {                                                           \
        __VA_ARGS__, {                                                                             \
            0                                                                                      \
        }                                                                                          \
    }
#define IMAGE(rank) .min_rank = (rank), .max_rank = (rank), .outputs = {CHANNELS_LAST}

static bool casts_known_types(const Node *node, Error *why) {
    ElementType element = node->outputs[0]->type.element;
    return CASTABLE >> element & 1 ||
           error_set(why, "TFLite cannot cast to %s", element_name(element));
}

static bool has_one_type(const Node *node, Error *why) {
    return node_element(node, 0) == node_element(node, 1) ||
           error_set(why, "its operands differ in type");
}

static bool has_matrices(const Node *node, Error *why) {
    if (product_has_packed_weights(node))
        return error_set(why, "its weights would be computed in every run");
    return value_rank(node_input(node, 1)) >= 2 || error_set(why, "an operand is a vector");
}

static bool has_weights(const Node *node, Error *why) {
    return (value_rank(node_input(node, 1)) == 2 && value_is_stored(node_input(node, 1))) ||
           error_set(why, "its second operand is not a constant matrix");
}

static bool has_fixed_window(const Node *node, Error *why) {
    Window window;
    const Shape *weights = node_input_shape(node, 1);
    return (node_window(node, &window) && shape_is_constant(weights) &&
            !dim_is(shape_count(weights), 0)) ||
           error_set(why, "the shape of its weights is not constant, or is empty");
}

static bool is_depthwise(const Node *node, Error *why) {
    return node_is_depthwise(node, why) && has_fixed_window(node, why);
}

static bool resizes_natively(const Node *node, Error *why) {
    return resize_form(node, &(LiteOptions){0}) || error_set(why, "TFLite samples in no such way");
}

static bool has_odd_size(const Node *node, Error *why) {
    return node_int(node, "size") % 2 || error_set(why, "its size is even");
}

static bool has_fixed_axes(const Node *node, Error *why) {
    int rank = value_rank(node_input(node, 1));
    return (rank > 0 ? dim_is_constant(input_dim(node, 1, rank - 1))
                     : node_tensor(node, 1) != NULL) ||
           error_set(why, "the number of axes that it indexes is not constant");
}

static bool fills_known_type(const Node *node, Error *why) {
    ElementType element = node->outputs[0]->type.element;
    return (NUMBERS | TRUTHS) >> element & 1 ||
           error_set(why, "TFLite cannot fill with %s", element_name(element));
}

/* The writer computes on weights itself, whatever their form. */
static bool quantizes_natively(const Node *node, Error *why) {
    if (value_is_stored(node_input(node, 0)))
        return true;
    bool quantizes = node_is(node, "QuantizeLinear");
    ElementType from = node_element(node, 0), to = node->outputs[0]->type.element;
    ElementType codes = quantizes ? to : from;
    if (!node_granularity(node).is_per_tensor)
        return error_set(why, "only weights may have a scale for each channel");
    return ((quantizes ? from : to) == ELEMENT_FLOAT && CODES >> codes & 1 &&
            (codes != ELEMENT_INT16 || !input_integer(node, 2, 0))) ||
           error_set(why, "TFLite quantizes floats only to 8 bits, or symmetrically to int16");
}

static bool yields_tensors(const Node *node, Error *why) {
    for (int i = 0; i < node->output_count; i++)
        if (!type_is_ranked(&node->outputs[i]->type))
            return error_set(why, "output %d is not a tensor of known rank", i);
    return !node_is(node, "Loop") || loop_is_plain(node, why);
}

/* The GPU delegate broadcasts a computed operand only against one of the same rank. */
static bool has_equal_ranks(const Node *node, Error *why) {
    for (int i = 0; i < node->input_count; i++)
        if (!value_is_stored(node_input(node, i)) &&
            value_rank(node_input(node, i)) != value_rank(node->outputs[0]))
            return error_set(why, "its computed operands differ in rank");
    return true;
}

/* What both backends have in the same form. */
static const Support common_supports[] = {
    {"Conv", .elements = REALS, IMAGE(4), .condition = is_depthwise,
     .inputs = {CHANNELS_LAST, LAYOUT(1, 2, 3, 0)}},
    {"Conv", .elements = REALS, IMAGE(4), .condition = has_fixed_window,
     .inputs = {CHANNELS_LAST, CHANNELS_LAST}},
    {"ConvTranspose", .elements = REALS, IMAGE(4), .condition = transposed_convolution_is_plain,
     .inputs = {CHANNELS_LAST, LAYOUT(1, 2, 3, 0)}},
    {"MaxPool|AveragePool", .elements = REALS, IMAGE(4), .condition = pool_is_plain,
     .inputs = {CHANNELS_LAST}},
    {"Resize", .elements = REALS, IMAGE(4), .condition = resizes_natively,
     .inputs = {CHANNELS_LAST}},
    {"DepthToSpace|SpaceToDepth", .elements = NUMBERS | BYTES, IMAGE(4),
     LIMITS({"mode", .choices = "DCR"}), .inputs = {CHANNELS_LAST}},
    {"Gemm", .elements = REALS, .min_rank = 2, LIMITS(IS("alpha", 1), IS("beta", 1))},
    {"MatMul", .elements = REALS, .min_rank = 2, .max_rank = 6, .condition = has_weights},
    {"MatMul", .elements = REALS, .min_rank = 2, .max_rank = 5, .condition = has_matrices,
     .transposes = true},
    {"Abs|Cos|Exp|Floor|Gelu|HardSwish|LeakyRelu|Log|Relu|Sigmoid|Sin|Sqrt|Tanh",
     .elements = REALS},
    {"Elu", .elements = REALS, LIMITS(IS("alpha", 1))},
    {"Softmax", .elements = REALS, .last_axis = true},
    {"Cast", .elements = CASTABLE, .condition = casts_known_types},
    {"QuantizeLinear|DequantizeLinear", .constants = 6, .condition = quantizes_natively},
    {"Reshape|Identity|Flatten|Squeeze|Unsqueeze", .elements = CASTABLE},
    {"Transpose", .elements = MOVABLE, .max_rank = 6},
    {"Concat", .elements = MOVABLE, .max_rank = 6},
    {"Slice", .elements = MOVABLE, .max_rank = 5, .constants = 24, .condition = has_fixed_axes},
    {"Split", .elements = NUMBERS | CODES, .max_rank = 5},
    {"Pad", .elements = NUMBERS | BYTES, .max_rank = 5, .constants = 8, .condition = pad_is_plain},
    {"Tile", .elements = NUMBERS | BYTES | TRUTHS},
    {"CumSum", .elements = NUMBERS},
    {0},
};

static const Support cpu_supports[] = {
    {"Conv", .elements = REALS, IMAGE(5), LIMITS(IS("group", 1)), .condition = has_fixed_window,
     .inputs = {CHANNELS_LAST, LAYOUT(2, 3, 4, 1, 0)}},
    {"LRN", .elements = REALS, IMAGE(4), .condition = has_odd_size, .inputs = {CHANNELS_LAST}},
    {"Add|Sub|Mul|Sum", .elements = NUMBERS, .max_rank = 6},
    {"Div", .elements = WORDS, .max_rank = 5},
    {"Max|Min|Clip", .elements = NUMBERS, .max_rank = 5},
    {"Where", .elements = NUMBERS | TRUTHS, .max_rank = 5},
    {"Pow", .elements = REALS, .max_rank = 4, .condition = has_one_type},
    {"PRelu", .elements = REALS, .max_rank = 4},
    {"Mod", .elements = NUMBERS, .max_rank = 4, LIMITS(IS("fmod", 0))},
    {"Less|LessOrEqual|Greater|GreaterOrEqual", .elements = NUMBERS, .max_rank = 4},
    {"Equal", .elements = NUMBERS | TRUTHS, .max_rank = 4},
    {"And|Or|Not", .elements = TRUTHS, .max_rank = 4},
    {"BitwiseXor", .elements = ELEMENT_BIT(INT32), .max_rank = 4},
    {"Atan|Ceil|Round|Sign", .elements = REALS},
    {"Neg|Range", .elements = NUMBERS},
    {"LogSoftmax", .elements = REALS, .last_axis = true},
    {"ReduceSum|ReduceProd|ReduceMean", .elements = NUMBERS, .constants = 2},
    {"ReduceMax|ReduceMin", .elements = NUMBERS | TRUTHS, .constants = 2},
    {"ArgMax|ArgMin", .elements = WORDS, LIMITS(IS("select_last_index", 0))},
    {"TopK", .elements = NUMBERS, .last_axis = true, LIMITS(IS("largest", 1))},
    {"NonZero", .elements = NUMBERS | TRUTHS, .min_rank = 1},
    {"NonMaxSuppression", .elements = REALS, .condition = suppression_is_plain},
    {"Gather", .elements = MOVABLE},
    {"GatherND", .elements = MOVABLE, LIMITS(IS("batch_dims", 0)), .condition = has_fixed_axes},
    {"ScatterND", .elements = MOVABLE, .max_rank = 6, .condition = scatter_is_plain},
    {"Expand", .elements = MOVABLE, .max_rank = 8},
    {"ReverseSequence", .elements = NUMBERS},
    {"Shape", .elements = CASTABLE},
    {"BitCast", .elements = CASTABLE, .condition = casts_known_types},
    {"ConstantOfShape", .condition = fills_known_type},
    {"RandomNormal|RandomNormalLike|RandomUniform|RandomUniformLike",
     .condition = casts_known_types},
    {"If|Loop", .condition = yields_tensors},
    {.more = common_supports},
};

static const Support gpu_supports[] = {
    {"Add|Sub|Mul|Div|Sum|Max|Min|PRelu|Less|LessOrEqual|Greater|GreaterOrEqual|Equal|Where",
     .elements = REALS, .condition = has_equal_ranks},
    {"And", .elements = TRUTHS, .condition = has_equal_ranks},
    {"Pow", .elements = REALS, .constants = 2, .condition = has_one_type},
    {"Clip|Neg|Sign", .elements = REALS},
    {"ReduceSum|ReduceProd|ReduceMean|ReduceMax|ReduceMin", .elements = REALS, .constants = 2},
    {"Gather", .elements = REALS, .constants = 2},
    {.more = common_supports},
};

static Value *build_with_equal_ranks(Builder *builder, const Node *node) {
    Value **inputs = (Value **)node_inputs(node, builder_arena(builder)).items;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] =
            build_unsqueeze(builder, inputs[i],
                            axes_between(0, value_rank(node->outputs[0]) - value_rank(inputs[i])));
    return build_like(builder, node, (Values){inputs, node->input_count}, NO_ATTRIBUTES)[0];
}

static bool respell(const Backend *backend, Builder *builder, const Node *node, Value **outputs) {
    static const Respelling *const families[] = {
        number_respellings,  index_respellings,  window_respellings, sampling_respellings,
        control_respellings, linear_respellings, layer_respellings};
    if (!node_is(node, node->op_type) || !node_inputs_are_ranked(node))
        return false;
    for (int family = 0; family < COUNT_OF(families); family++)
        for (const Respelling *row = families[family]; row->operators; row++)
            if (string_position_among(node->op_type, row->operators) >= 0 &&
                (outputs[0] = row->build(builder, node, outputs)))
                return true;
    if (backend == &backend_tflite_gpu && node_has_kind(node, OPERATOR_ELEMENTWISE) &&
        !node_is(node, "Clip") && !has_equal_ranks(node, &(Error){0}))
        outputs[0] = build_with_equal_ranks(builder, node);
    return outputs[0];
}

const Backend backend_tflite = {"tflite", cpu_supports, .ignores_opset = true,
                                .absorbs_shuffles = true, .respell = respell};
const Backend backend_tflite_gpu = {"tflite-gpu", gpu_supports, .ignores_opset = true,
                                    .max_rank = 4, .respell = respell};
