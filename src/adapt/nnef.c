/* What the NNEF writer takes. Where a standard spelling exists it is preferred to tract's own, so
 * that a model stays within what both Khronos and tract load. */
#include "adapt/backend.h"
#include "adapt/primitives.h"
#include "adapt/tflite/tflite.h"
#include "base/integer.h"
#include "base/text.h"
#include "graph/numbers.h"
#include "ops/moving_parts.h"
#include "ops/resize.h"
#include "ops/window.h"

#include <string.h>

enum { LONGEST_CUMULATED = 2048 };

static bool has_plain_window(const Node *node, Error *why) {
    Window window;
    if (!node_window(node, &window) || !dim_is_constant(node_input_shape(node, 0)->dims[1]) ||
        (node_input(node, 1) && !shape_is_constant(node_input_shape(node, 1))))
        return error_set(why, "the sizes of its kernel and channels must be constant");
    if (node_gives(node, 1) && node->outputs[1]->uses)
        return error_set(why, "NNEF has no positions of maxima as ONNX counts them");
    bool counts_padding = node_is(node, "AveragePool") && node_int(node, "count_include_pad");
    for (int i = 0; i < window.rank; i++) {
        const WindowAxis *axis = &window.axes[i];
        if (!dim_is_constant(axis->pad_begin) || !dim_is_constant(axis->pad_end))
            return node_string_is(node, "auto_pad", "SAME_UPPER") ||
                   error_set(why, "its padding depends on a symbolic size");
        if (axis->pad_begin.constant < 0 || axis->pad_end.constant < 0)
            return error_set(why, "it has negative pads");
        if (!dim_is(axis->overhang, 0) && counts_padding)
            return error_set(why, "its last window passes the padding that it counts");
        if (!dim_is_constant(axis->overhang) &&
            window_span(axis) < axis->stride + axis->pad_end.constant)
            return error_set(why, "whether its last window counts depends on a symbolic size");
    }
    return true;
}

/* tract's own Resize serves only where there are no tables to spell it from. */
static bool resizes_symbolic_axis(const Node *node, Error *why) {
    Arena *arena = arena_create(node->graph->model->arena);
    bool is_known = true;
    for (int axis = 0; axis < node_input_shape(node, 0)->rank; axis++)
        is_known = is_known && resize_short_axis(node, axis, &(ResizeAxis){0}, arena);
    arena_destroy(arena);
    return (!is_known && !node_value(node, "axes").count) ||
           error_set(why, "it must name a scale or size for every axis");
}

static bool has_plain_equation(const Node *node, Error *why) {
    const char *equation = node_string(node, "equation");
    return (strstr(equation, "->") && !strchr(equation, '.')) ||
           error_set(why, "its equation must have an arrow and no ellipsis");
}

static bool is_of_sizes(const Node *node, Error *why) {
    return (node->outputs[0]->contents && !node_int(node, "fmod")) ||
           error_set(why, "NNEF has no remainder");
}

static bool has_one_real_type(const Node *node, Error *why) {
    return (element_is(node_element(node, 0), CLASS_REAL) &&
            node_element(node, 0) == node_element(node, 1)) ||
           error_set(why, "its operands must be reals of one type");
}

static const AttributeLimit plain_scatter[] = {{"reduction", .choices = "none|add|mul|min|max"},
                                               {0}};

/* TFLite lacks these too, and its spellings of them are in operators that NNEF has. tract's own
 * gather_nd takes no negative index. */
static const char spelled_as_for_tflite[] =
    "Pow|Expm1|Log1p|BitShift|CumProd|HannWindow|HammingWindow|BlackmanWindow|CenterCropPad|"
    "EyeLike|GatherND|OneHot|MaxUnpool|TensorScatter|Compress|QLinearConv|QLinearMatMul|"
    "ConvInteger|MatMulInteger|"
    "DFT|STFT|Det|AffineGrid|RoiAlign|DeformConv|LpPool|Col2Im";

static const AttributeLimit plain_resize[] = {
    {"coordinate_transformation_mode",
     .choices = "half_pixel|pytorch_half_pixel|align_corners|asymmetric"},
    {"keep_aspect_ratio_policy", .choices = "stretch"},
    {"antialias", .highest = 0},
    {0},
};

#define REALS (ELEMENT_BIT(FLOAT) | ELEMENT_BIT(FLOAT16) | ELEMENT_BIT(DOUBLE))
#define INTEGRALS                                                                                  \
    (ELEMENT_BIT(INT8) | ELEMENT_BIT(INT16) | ELEMENT_BIT(INT32) | ELEMENT_BIT(INT64) |            \
     ELEMENT_BIT(UINT8) | ELEMENT_BIT(UINT16) | ELEMENT_BIT(UINT32) | ELEMENT_BIT(UINT64))

static const Support supports[] = {
    {.operators = "Add|Sub|Mul|Div|Min|Max|Neg|Abs|Sign|Floor|Ceil|Round|Sqrt|Exp|Log|Erf|Relu|"
                  "LeakyRelu"},
    {.operators = "Sin|Cos|Tan|Asin|Acos|Atan|Sinh|Cosh|Tanh|Asinh|Acosh|Atanh|IsNaN|IsInf"},
    {.operators = "Less|LessOrEqual|Greater|GreaterOrEqual|And|Or|Not|Where|Cast|CastLike"},
    {.operators = "BitwiseAnd|BitwiseOr|BitwiseXor|BitwiseNot"},
    {"Sigmoid", .elements = ELEMENT_BIT(FLOAT) | ELEMENT_BIT(FLOAT16)},
    {"Equal", .elements = REALS | INTEGRALS},
    {"Mod", .condition = is_of_sizes},
    {"Pow", .condition = has_one_real_type},
    {"ScatterElements|ScatterND", .limits = plain_scatter},
    {.operators =
         "Identity|Reshape|Flatten|Squeeze|Unsqueeze|Transpose|Concat|Split|Slice|Pad|Expand|Tile"},
    {.operators = "Shape|Size|ConstantOfShape|Range|Gather|GatherElements"},
    {"ReduceSum|ReduceMean|ReduceMax|ReduceMin|ReduceProd", .constants = 2},
    {.operators =
         "GlobalAveragePool|GlobalMaxPool|ArgMax|ArgMin|Softmax|MatMul|Trilu|TopK|NonZero|Scan"},
    {"Einsum", .condition = has_plain_equation},
    {"Conv|MaxPool|AveragePool", .elements = REALS, .condition = has_plain_window},
    {"Resize", .constants = 1 << 2, .limits = plain_resize, .condition = resizes_symbolic_axis},
    {"GridSample", .elements = REALS},
    {0},
};

/* The taps of one axis as [step, phase]: dilated, filled up to whole strides, the steps reversed.
 */
static Value *build_phased(Builder *builder, Value *filter, int axis, const WindowAxis *window) {
    Value *before = build_sizes(builder, filter, 0, axis);
    Value *after = build_sizes(builder, filter, axis + 1, value_rank(filter));
    int64_t steps = integer_ceil_divide(window_span(window), window->stride);
    filter = build_pad_axis(builder, build_unsqueeze(builder, filter, 2U << axis), axis + 1, 0,
                            window->dilation - 1, NULL);
    filter = build_reshape(builder, filter, VALUES(before, build_vector_of(builder, -1), after));
    filter = build_pad_axis(builder, filter, axis, 0,
                            steps * window->stride - window->kernel * window->dilation, NULL);
    filter = build_reshape(
        builder, filter,
        VALUES(before, build_integers(builder, INTEGERS(steps, window->stride)), after));
    return build_flipped(builder, filter, axis);
}

/* [inputs, outputs, taps...] as the filter [(group, outputs, phases...), inputs, steps...]. */
static Value *build_phase_filter(Builder *builder, Value *filter, const Window *window) {
    int rank = window->rank;
    int64_t inputs = filter->type.shape.dims[0].constant / window->group;
    int64_t order[MAX_RANK] = {0, 2};
    int64_t sizes[MAX_RANK] = {-1, inputs};
    filter = build_reshape(builder, filter,
                           VALUES(build_integers(builder, INTEGERS(window->group, inputs)),
                                  build_sizes(builder, filter, 1, rank + 2)));
    order[2 + rank] = 1;
    for (int i = 0; i < rank && !builder->error->failed; i++) {
        filter = build_phased(builder, filter, 3 + 2 * i, &window->axes[i]);
        order[2 + i] = 4 + 2 * i;
        order[3 + rank + i] = 3 + 2 * i;
        sizes[2 + i] = filter->type.shape.dims[3 + 2 * i].constant;
    }
    filter = build_transpose(builder, filter, order, 3 + 2 * rank);
    return build_reshape(builder, filter, VALUES(build_integers(builder, sizes, rank + 2)));
}

/* Khronos and tract order the axes of a deconv's filter differently, so neither's is written. Each
 * phase of the stride is a plain convolution, and their results interleave. */
static Value *build_transposed_convolution(Builder *builder, const Node *node) {
    Window window;
    if (!node_window(node, &window) || !window_is_constant(&window) ||
        3 + 2 * window.rank > MAX_RANK || !shape_is_constant(node_input_shape(node, 1)))
        return NULL;
    int rank = window.rank;
    Value *filter = build_phase_filter(builder, node_input(node, 1), &window);
    int64_t pads[2 * MAX_RANK];
    int64_t crops[2 * MAX_RANK] = {0};
    int64_t order[MAX_RANK] = {0, 1};
    int64_t strides[MAX_RANK];
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &window.axes[i];
        int64_t steps = integer_ceil_divide(window_span(axis), axis->stride);
        pads[i] = pads[rank + i] = steps - 1;
        crops[2 + i] = -axis->pad_begin.constant;
        crops[rank + 4 + i] = window_span(axis) - steps * axis->stride - axis->pad_end.constant;
        order[2 + 2 * i] = 2 + rank + i;
        order[3 + 2 * i] = 2 + i;
        strides[i] = axis->stride;
    }
    Value *phases = build_with(
        builder, "Conv", VALUES(node_input(node, 0), filter),
        ATTRIBUTES(attribute_ints("pads", pads, 2 * rank), attribute_int("group", window.group)));
    Value *batch = build_sizes(builder, phases, 0, 1);
    Value *channels = build_vector_of(builder, node->outputs[0]->type.shape.dims[1].constant);
    Value *factors = build_integers(builder, strides, rank);
    Value *lengths = build_sizes(builder, phases, 2, rank + 2);
    Value *result = build_transpose(
        builder, build_reshape(builder, phases, VALUES(batch, channels, factors, lengths)), order,
        2 + 2 * rank);
    result = build_reshape(
        builder, result, VALUES(batch, channels, build(builder, "Mul", VALUES(lengths, factors))));
    result = build(builder, "Pad", VALUES(result, build_integers(builder, crops, 2 * rank + 4)));
    Value *bias = node_input(node, 2);
    return build_sum_if_given(builder, result,
                              bias ? build_per_channel(builder, bias, rank + 2) : NULL);
}

/* The padding that counts becomes part of the input. */
static Value *build_padded_average(Builder *builder, const Node *node) {
    Window window;
    if (!node_window(node, &window) || !window_is_constant(&window) ||
        !node_int(node, "count_include_pad"))
        return NULL;
    int64_t outer[2 * MAX_RANK] = {0};
    int64_t inner[2 * MAX_RANK] = {0};
    for (int i = 0; i < window.rank; i++) {
        outer[2 + i] = window.axes[i].pad_begin.constant;
        outer[window.rank + 4 + i] = window.axes[i].pad_end.constant;
        inner[window.rank + i] = window.axes[i].overhang.constant;
    }
    Value *padded =
        build(builder, "Pad",
              VALUES(node_input(node, 0), build_integers(builder, outer, 2 * window.rank + 4)));
    return build_like(builder, node, VALUES(padded),
                      ATTRIBUTES(attribute_ints("pads", inner, 2 * window.rank),
                                 attribute_int("ceil_mode", 0),
                                 attribute_int("count_include_pad", 0),
                                 attribute_string("auto_pad", "NOTSET")))[0];
}

static Value *build_blocks_moved(Builder *builder, const Node *node) {
    static const int64_t orders[2][2][6] = {{{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}},
                                            {{0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}}};
    bool spreads = node_is(node, "DepthToSpace");
    bool is_blocks_last =
        operator_find_spec(node->op, "mode") && node_string_is(node, "mode", "CRD");
    Value *input = node_input(node, 0);
    Value *block = build_vector_of(builder, node_int(node, "blocksize"));
    Value *sizes[4];
    for (int axis = 0; axis < 4; axis++)
        sizes[axis] = build_sizes(builder, input, axis, axis + 1);
    Value *depth =
        build_formula(builder, spreads ? "x / (y * y)" : "x * y * y", sizes[1], block, NULL);
    Value *rows = build(builder, spreads ? "Mul" : "Div", VALUES(sizes[2], block));
    Value *columns = build(builder, spreads ? "Mul" : "Div", VALUES(sizes[3], block));
    Value *split =
        build_reshape(builder, input,
                      !spreads         ? VALUES(sizes[0], sizes[1], rows, block, columns, block)
                      : is_blocks_last ? VALUES(sizes[0], depth, block, block, sizes[2], sizes[3])
                                       : VALUES(sizes[0], block, block, depth, sizes[2], sizes[3]));
    return build_reshape(builder,
                         build_transpose(builder, split, orders[spreads][is_blocks_last], 6),
                         VALUES(sizes[0], depth, rows, columns));
}

/* A product with a triangle of ones. */
static Value *build_cumulated(Builder *builder, const Node *node) {
    Value *input = node_input(node, 0);
    int last = value_rank(input) - 1;
    if (!node_tensor(node, 1))
        return NULL;
    int axis = (int)integer_modulo(tensor_integer(node_tensor(node, 1), 0), last + 1);
    if (input->type.shape.dims[axis].constant > LONGEST_CUMULATED)
        return NULL;
    bool is_reversed = node_int(node, "reverse");
    Value *positions = build_positions(builder, input, axis);
    Value *sides[] = {build_unsqueeze(builder, positions, 2), positions};
    Value *triangle = build(builder, node_int(node, "exclusive") ? "Less" : "LessOrEqual",
                            VALUES(sides[is_reversed], sides[!is_reversed]));
    Value *sums = build(builder, "MatMul",
                        VALUES(build_moved(builder, input, axis, last),
                               build_cast(builder, triangle, input->type.element)));
    return build_moved(builder, sums, last, axis);
}

/* From the remainder of a division toward zero, or for reals of one rounded down. */
static Value *build_remainder(Builder *builder, const Node *node) {
    Value *x = node_input(node, 0);
    Value *y = node_input(node, 1);
    bool follows_dividend = node_int(node, "fmod");
    if (element_is(x->type.element, CLASS_REAL))
        return build_formula(builder,
                             follows_dividend
                                 ? "x - floor(abs(x / y)) * abs(y) * ((0 < x) - (x < 0))"
                                 : "x - floor(x / y) * y",
                             x, y, NULL);
    Value *rest = build_formula(builder, "x - x / y * y", x, y, NULL);
    return follows_dividend
               ? rest
               : build_formula(builder, "select(x < 0 && 0 < y || 0 < x && y < 0, x + y, x)", rest,
                               y, NULL);
}

static Value *build_real_power(Builder *builder, const Node *node) {
    ElementType element = node_element(node, 0);
    return element_is(element, CLASS_REAL)
               ? build(
                     builder, "Pow",
                     VALUES(node_input(node, 0), build_cast(builder, node_input(node, 1), element)))
               : NULL;
}

static Value *build_wide_sigmoid(Builder *builder, const Node *node) {
    return node_element(node, 0) == ELEMENT_DOUBLE
               ? build_formula(builder, "1 / (1 + exp(-x))", node_input(node, 0), NULL, NULL)
               : NULL;
}

static Value *build_same_truth(Builder *builder, const Node *node) {
    return node_element(node, 0) == ELEMENT_BOOL
               ? build_formula(builder, "x && y || !x && !y", node_input(node, 0),
                               node_input(node, 1), NULL)
               : NULL;
}

static Value *build_summed(Builder *builder, const Node *node, const char *term,
                           const char *finish) {
    Value *terms = build_formula(builder, term, node_input(node, 0), NULL, NULL);
    Value *sum = build_with(
        builder, "ReduceSum", VALUES(terms, node_input(node, 1)),
        ATTRIBUTES(node_value(node, "keepdims"), node_value(node, "noop_with_empty_axes")));
    return build_formula(builder, finish, sum, NULL, NULL);
}

/* NNEF has no branches, so both run. That needs results of one shape. */
static bool build_both_branches(Builder *builder, const Node *node, Value **outputs) {
    Value **others = ARENA_ARRAY(builder_arena(builder), Value *, node->output_count);
    Value *condition = build_reshape(builder, node_input(node, 0), (Values){0});
    build_inline(builder, node_attribute(node, "then_branch")->graph, (Values){0}, outputs);
    build_inline(builder, node_attribute(node, "else_branch")->graph, (Values){0}, others);
    for (int i = 0; i < node->output_count; i++) {
        if (builder->error->failed || !shape_equal(&outputs[i]->type.shape, &others[i]->type.shape))
            return false;
        outputs[i] = build(builder, "Where", VALUES(condition, outputs[i], others[i]));
    }
    return true;
}

static bool respell(const Backend *backend, Builder *builder, const Node *node, Value **outputs) {
    static const struct {
        const char *name;
        Value *(*build)(Builder *builder, const Node *node);
    } spellings[] = {
        {"ConvTranspose", build_transposed_convolution},
        {"AveragePool", build_padded_average},
        {"DepthToSpace", build_blocks_moved},
        {"SpaceToDepth", build_blocks_moved},
        {"CumSum", build_cumulated},
        {"Mod", build_remainder},
        {"Equal", build_same_truth},
        {"Pow", build_real_power},
        {"Sigmoid", build_wide_sigmoid},
    };
    static const struct {
        const char *name, *term, *finish;
    } sums[] = {{"ReduceL1", "abs(x)", "x"},
                {"ReduceL2", "x * x", "sqrt(x)"},
                {"ReduceSumSquare", "x * x", "x"},
                {"ReduceLogSum", "x", "log(x)"}};
    (void)backend;
    if (!node_inputs_are_ranked(node))
        return false;
    for (int row = 0; row < COUNT_OF(spellings); row++)
        if (node_is(node, spellings[row].name) &&
            (outputs[0] = spellings[row].build(builder, node)))
            return true;
    for (int row = 0; row < COUNT_OF(sums); row++)
        if (node_is(node, sums[row].name))
            return (outputs[0] = build_summed(builder, node, sums[row].term, sums[row].finish));
    if (string_position_among(node->op_type, spelled_as_for_tflite) >= 0)
        return backend_tflite.respell(&backend_tflite, builder, node, outputs);
    if (node_is(node, "If"))
        return node_is_pure(node) && build_both_branches(builder, node, outputs);
    return lower_resize_to_products(builder, node, outputs);
}

const Backend backend_nnef = {"nnef", supports, .ignores_opset = true,
                              .elements = REALS | INTEGRALS | ELEMENT_BIT(BOOL),
                              .respell = respell};
