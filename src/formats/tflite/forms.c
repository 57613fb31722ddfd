#include "formats/tflite/forms.h"

#include "base/text.h"
#include "ops/operands.h"
#include "ops/resize.h"

#include <math.h>

#define UNARY(CODE, name)                                                                          \
    { LITE_##CODE, name, 1, false }
#define BINARY(CODE, name)                                                                         \
    { LITE_##CODE, name, 2, false }
#define REDUCES(CODE, name)                                                                        \
    { LITE_##CODE, name, 2, true }

/* clang-format off */
static const Twin twins[] = {
    UNARY(ABS, "Abs"), UNARY(CEIL, "Ceil"), UNARY(COS, "Cos"), UNARY(ELU, "Elu"),
    UNARY(EXP, "Exp"), UNARY(FLOOR, "Floor"), UNARY(HARD_SWISH, "HardSwish"), UNARY(LOG, "Log"),
    UNARY(LOG_SOFTMAX, "LogSoftmax"), UNARY(LOGICAL_NOT, "Not"), UNARY(LOGISTIC, "Sigmoid"),
    UNARY(NEG, "Neg"), UNARY(RELU, "Relu"), UNARY(ROUND, "Round"), UNARY(SIGN, "Sign"),
    UNARY(SIN, "Sin"), UNARY(SQRT, "Sqrt"), UNARY(TANH, "Tanh"),

    BINARY(ADD, "Add"), BINARY(SUB, "Sub"), BINARY(MUL, "Mul"), BINARY(DIV, "Div"),
    BINARY(POW, "Pow"), BINARY(MAXIMUM, "Max"), BINARY(MINIMUM, "Min"), BINARY(PRELU, "PRelu"),
    BINARY(EQUAL, "Equal"), BINARY(LESS, "Less"), BINARY(LESS_EQUAL, "LessOrEqual"),
    BINARY(GREATER, "Greater"), BINARY(GREATER_EQUAL, "GreaterOrEqual"),
    BINARY(LOGICAL_AND, "And"), BINARY(LOGICAL_OR, "Or"), BINARY(BITWISE_XOR, "BitwiseXor"),
    {LITE_SELECT_V2, "Where", 3, false},

    REDUCES(SUM, "ReduceSum"), REDUCES(MEAN, "ReduceMean"), REDUCES(REDUCE_PROD, "ReduceProd"),
    REDUCES(REDUCE_MAX, "ReduceMax"), REDUCES(REDUCE_MIN, "ReduceMin"),
    REDUCES(REDUCE_ANY, "ReduceMax"), REDUCES(REDUCE_ALL, "ReduceMin"),
};
/* clang-format on */

const Twin *twin_named(const char *name) {
    for (const Twin *twin = twins; twin < twins + COUNT_OF(twins); twin++)
        if (string_equal(twin->name, name))
            return twin;
    return NULL;
}

const Twin *twin_of_code(LiteCode code) {
    for (const Twin *twin = twins; twin < twins + COUNT_OF(twins); twin++)
        if (twin->code == code)
            return twin;
    return NULL;
}

const Clamp clamps[3] = {
    {LITE_RELU, FUSED_RELU, 0, INFINITY},
    {LITE_RELU_N1_TO_1, FUSED_RELU_N1_TO_1, -1, 1},
    {LITE_RELU6, FUSED_RELU6, 0, 6},
};

void window_pad_same(WindowAxis *axis) {
    axis->output = dim_ceil_divide(axis->input, dim_of(axis->stride));
    Dim reach = dim_offset(dim_scale(axis->output, axis->stride), window_span(axis) - axis->stride);
    Dim total = dim_max(dim_subtract(reach, axis->input), dim_of(0));
    axis->pad_begin = dim_floor_divide(total, dim_of(2));
    axis->pad_end = dim_subtract(total, axis->pad_begin);
}

int window_padding(const Window *window) {
    bool is_valid = true, is_same = true;
    for (const WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        WindowAxis same = *axis;
        window_pad_same(&same);
        is_same &= dim_same(axis->output, same.output) && dim_same(axis->pad_begin, same.pad_begin);
        Dim room = dim_offset(axis->input, axis->stride - window_span(axis));
        is_valid &= dim_is(axis->pad_begin, 0) &&
                    (dim_is(dim_add(axis->pad_end, axis->overhang), 0) ||
                     dim_same(axis->output, dim_floor_divide(room, dim_of(axis->stride))));
    }
    return is_valid ? PADDING_VALID : is_same ? PADDING_SAME : -1;
}

/* In single precision, as the kernel decides ties. */
int64_t nearest_source(const LiteOptions *options, int64_t position, int64_t before,
                       int64_t after) {
    float scale = options->align_corners && after > 1 ? (float)(before - 1) / (float)(after - 1)
                                                      : (float)before / (float)after;
    float place = ((float)position + (options->half_pixel_centers ? 0.5F : 0)) * scale;
    return integer_clamp((int64_t)(options->align_corners ? roundf(place) : floorf(place)), 0,
                         before - 1);
}

static bool transforms(const Node *node, const char *modes) {
    return string_position_among(node_string(node, "coordinate_transformation_mode"), modes) >= 0;
}

/* Each source lies in the pixel that holds the output's centre. */
static bool repeats_pixels(const Node *node, int axis) {
    Dim factor;
    bool rounds = string_position_among(node_string(node, "nearest_mode"), "floor|ceil") < 0;
    return dim_divide_exactly(node->outputs[0]->type.shape.dims[axis], input_dim(node, 0, axis),
                              &factor) &&
           dim_is_constant(factor) &&
           (rounds ? transforms(node, "half_pixel|pytorch_half_pixel|half_pixel_symmetric")
                   : transforms(node, "asymmetric|tf_half_pixel_for_nn") &&
                         node_string_is(node, "nearest_mode", "floor"));
}

bool resize_picks_alike(const Node *node, int axis, const LiteOptions *options) {
    if (!dim_is_constant(input_dim(node, 0, axis)))
        return options->half_pixel_centers && repeats_pixels(node, axis);
    Arena *arena = arena_create(node->graph->model->arena);
    ResizeAxis table;
    bool is_alike = resize_short_axis(node, axis, &table, arena) && !table.outside;
    for (int64_t i = 0; is_alike && !table.is_identity && i < table.output_size; i++)
        is_alike =
            table.sources[i] == nearest_source(options, i, table.input_size, table.output_size);
    arena_destroy(arena);
    return is_alike;
}

/* TFLite takes the scale from the two sizes. */
static bool scale_follows_sizes(const Node *node, int axis) {
    enum { SCALES = 2, SIZES = 3 };
    Dim before = input_dim(node, 0, axis), after = node->outputs[0]->type.shape.dims[axis];
    if (node_input(node, SIZES) && !dim_is(input_dim(node, SIZES, 0), 0))
        return node_string_is(node, "keep_aspect_ratio_policy", "stretch") &&
               (!node_attribute(node, "axes") || node_tensor(node, SIZES));
    const Tensor *scales = node_tensor(node, SCALES);
    if (!scales || tensor_count(scales) != 4)
        return false;
    double scale = tensor_real(scales, axis);
    if (dim_is_constant(before))
        return transforms(node, "align_corners") ||
               (float)after.constant / (float)before.constant == (float)scale;
    return scale == floor(scale) && dim_same(after, dim_scale(before, (int64_t)scale));
}

bool resize_form(const Node *node, LiteOptions *options) {
    const Shape *from = node_input_shape(node, 0), *to = &node->outputs[0]->type.shape;
    if (from->rank != 4 || !dim_same(from->dims[0], to->dims[0]) ||
        !dim_same(from->dims[1], to->dims[1]))
        return false;
    if (node_string_is(node, "mode", "nearest")) {
        for (int form = 0; form < 3; form++) {
            *options = (LiteOptions){.half_pixel_centers = form == 1, .align_corners = form == 2};
            if (resize_picks_alike(node, 2, options) && resize_picks_alike(node, 3, options))
                return true;
        }
        return false;
    }
    bool is_line = dim_highest(to->dims[2]) <= 1 || dim_highest(to->dims[3]) <= 1;
    bool grows = dim_at_most(from->dims[2], to->dims[2]) && dim_at_most(from->dims[3], to->dims[3]);
    bool is_wide = dim_lowest(to->dims[2]) > 1 && dim_lowest(to->dims[3]) > 1;
    *options =
        (LiteOptions){.align_corners = transforms(node, "align_corners"),
                      .half_pixel_centers = transforms(node, "half_pixel|half_pixel_symmetric") ||
                                            (transforms(node, "pytorch_half_pixel") &&
                                             (grows || is_wide) && !is_line)};
    return node_string_is(node, "mode", "linear") && (grows || !node_int(node, "antialias")) &&
           (options->align_corners || options->half_pixel_centers ||
            transforms(node, "asymmetric")) &&
           scale_follows_sizes(node, 2) && scale_follows_sizes(node, 3);
}

bool value_is_stored(const Value *value) {
    while (!value->constant && (node_is(value->producer, "DequantizeLinear") ||
                                node_is(value->producer, "QuantizeLinear")))
        value = node_input(value->producer, 0);
    return value->constant;
}
