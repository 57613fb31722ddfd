/* Conv and ConvTranspose. Conv also takes integers, for the quantised forms that expand to it. */
#include "ops/arithmetic_parts.h"
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"
#include "ops/window.h"

#include <inttypes.h>

/* Conv's weights are [outputs, inputs / group, ...]; ConvTranspose's the other way round. */
static bool infer_convolution(Inference *inference, const Node *node) {
    Window window;
    if (!infer_window(inference, node, &window))
        return false;
    const Shape *x = node_input_shape(node, 0), *w = node_input_shape(node, 1);
    if (window.group < 1 || dim_lowest(dim_modulo(w->dims[0], dim_of(window.group))) > 0)
        return infer_fail(inference, "weights of shape %s do not split into %" PRId64 " groups",
                          shape_text(w, inference->arena), window.group);
    bool is_forward = node_is(node, "Conv");
    Dim grouped = dim_scale(w->dims[1], window.group), inputs = x->dims[1];
    Dim outputs = is_forward ? w->dims[0] : grouped;
    Shape shape = window_output_shape(&window, x->dims[0], outputs);
    return infer_same(inference, &inputs, is_forward ? grouped : w->dims[0],
                      "the input's channels do not match the weights") &&
           infer_rank(inference, 2, 1, 1) && infer_count(inference, 2, outputs) &&
           infer_output(inference, 0, node_element(node, 0), &shape);
}

/* Adds the loop over one group's input channels, and the access to the input that it makes. */
static Access *index_group(IndexMap *map, const Node *node, Dim inputs, Dim outputs, Dim *channel) {
    Access *x = index_map_add_access(map, 0, node_input_shape(node, 0));
    *channel = index_map_add_loop(map, LOOP_REDUCING, inputs);
    Dim group = node_int(node, "group") == 1
                    ? dim_of(0)
                    : dim_floor_divide(index_map_variable(map, 1), outputs);
    x->index[0] = index_map_variable(map, 0);
    x->index[1] = dim_add(dim_multiply(group, inputs), *channel);
    return x;
}

/* y[n,o,p] += x[n, c, p*stride + i*dilation - pad] * w[o,c,i] */
static bool index_conv(const Node *node, int output, IndexMap *map) {
    Window window;
    if (!node_window(node, &window))
        return false;
    const Shape *shape = node_input_shape(node, 1);
    Dim channel, outputs = dim_floor_divide(shape->dims[0], dim_of(window.group));
    Access *x = index_group(map, node, shape->dims[1], outputs, &channel);
    Access *w = index_map_add_access(map, 1, shape);
    w->index[0] = index_map_variable(map, 1);
    w->index[1] = channel;
    index_window(map, x, &window, w->index + 2);
    index_per_channel(map, node, 2);
    return output == 0;
}

/* y[n,o,p] += x[n, c, (p + pad - i*dilation) / stride] * w[c,o,i], where that divides */
static bool index_conv_transpose(const Node *node, int output, IndexMap *map) {
    Window window;
    if (!node_window(node, &window))
        return false;
    const Shape *shape = node_input_shape(node, 1);
    Dim channel, inputs = dim_floor_divide(shape->dims[0], dim_of(window.group));
    Access *x = index_group(map, node, inputs, shape->dims[1], &channel);
    Access *w = index_map_add_access(map, 1, shape);
    w->index[0] = x->index[1];
    w->index[1] = window.group == 1 ? index_map_variable(map, 1)
                                    : dim_modulo(index_map_variable(map, 1), shape->dims[1]);
    index_window_reverse(map, x, &window, w->index + 2);
    index_per_channel(map, node, 2);
    return output == 0;
}

static Arithmetic choose_convolution(const Node *node) {
    return (Arithmetic){"x * y", FORMULA_ADD, node_input(node, 2) ? "total + z" : NULL};
}

/* Where one tap puts each position of an input plane in an output plane, or -1. */
static void place_tap(const Window *window, const int64_t *tap, const Tensor *x, int64_t *places) {
    int64_t position[MAX_RANK] = {0};
    do {
        int64_t place = 0;
        for (int i = 0; i < window->rank && place >= 0; i++) {
            const WindowAxis *axis = &window->axes[i];
            int64_t at =
                position[i] * axis->stride + tap[i] * axis->dilation - axis->pad_begin.constant;
            place = at >= 0 && at < axis->output.constant ? place * axis->output.constant + at : -1;
        }
        *places++ = place;
    } while (position_next(position, x->dims + 2, window->rank));
}

static void add_plane(const double *x, double weight, const int64_t *places, int64_t count,
                      double *y) {
    for (int64_t i = 0; i < count; i++)
        if (places[i] >= 0)
            y[places[i]] += x[i] * weight;
}

/* Scatters the input. Following the map would also visit every gap that the strides leave. */
static bool evaluate_conv_transpose(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0), *w = node_tensor(node, 1), *y = evaluation->outputs[0];
    Window window;
    if (!element_is(x->element, CLASS_REAL) || !tensor_count(x) || !node_window(node, &window) ||
        !tensor_count(y))
        return arithmetic_evaluate(evaluation, node);
    Arena *arena = evaluation->scratch;
    const double *inputs = tensor_reals(x, arena), *weights = tensor_reals(w, arena),
                 *bias = input_reals(node, 2, arena);
    int64_t size = tensor_product(x, 2, x->rank), y_size = tensor_product(y, 2, y->rank),
            taps = tensor_product(w, 2, w->rank), outputs = w->dims[1];
    int64_t *places = ARENA_ARRAY(arena, int64_t, size), tap[MAX_RANK] = {0};
    double *sums = ARENA_ARRAY(arena, double, tensor_count(y));
    for (int64_t t = 0; t < taps; t++, position_next(tap, w->dims + 2, window.rank)) {
        if (!evaluation_continue(evaluation))
            return false;
        place_tap(&window, tap, x, places);
        for (int64_t plane = 0; plane < x->dims[0] * x->dims[1]; plane++) {
            int64_t group = plane / (x->dims[1] / window.group); /* counted across the batch */
            for (int64_t o = 0; o < outputs; o++)
                add_plane(inputs + plane * size,
                          weights[(plane % x->dims[1] * outputs + o) * taps + t], places, size,
                          sums + (group * outputs + o) * y_size);
        }
    }
    for (int64_t i = 0; bias && i < tensor_count(y); i++)
        sums[i] += bias[i / y_size % y->dims[1]];
    return evaluation_store(evaluation, node, 0, sums);
}

/* A depthwise Conv over the input joined to what came before it. */
static void expand_causal_conv(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0), *weights = node_input(node, 1), *past = node_input(node, 3);
    int64_t dilation = node_int(node, "dilation");
    if (!build_check_rank(builder, x, 3, 3, "the input") ||
        !build_check_rank(builder, weights, 3, 3, "the weights"))
        return;
    Dim channels = weights->type.shape.dims[0];
    if (!dim_is_constant(channels))
        channels = x->type.shape.dims[1];
    Value *history = build_formula(builder, "(x - 1) * y", build_sizes(builder, weights, 2, 3),
                                   build_integer(builder, dilation), NULL);
    if (!past)
        past =
            build_zeros(builder, x->type.element, VALUES(build_sizes(builder, x, 0, 2), history));
    Value *joined = build_concat(builder, VALUES(past, x), 2);
    outputs[1] = build(builder, "Slice",
                       VALUES(joined, build_sizes(builder, x, 2, 3),
                              build_vector_of(builder, INT64_MAX), build_vector_of(builder, 2)));
    if (dim_is(shape_count(&x->type.shape), 0)) {
        outputs[0] = build(builder, "Identity", VALUES(x));
        return;
    }
    if (!dim_is_constant(channels)) {
        builder_fail(builder, "the number of channels is not known");
        return;
    }
    Value *y = build_with(builder, "Conv", VALUES(joined, weights, node_input(node, 2)),
                          ATTRIBUTES(attribute_int("group", channels.constant),
                                     attribute_ints("dilations", &dilation, 1)));
    bool is_plain = node_string_is(node, "activation", "none");
    outputs[0] = is_plain ? y : build_formula(builder, "x * sigmoid(x)", y, NULL, NULL);
}

static bool infer_causal_conv(Inference *inference, const Node *node) {
    if (!infer_rank(inference, 0, 3, 3) || !infer_rank(inference, 1, 3, 3) ||
        !infer_rank(inference, 3, 3, 3))
        return false;
    if (node_int(node, "dilation") < 1 || dim_is(node_input_shape(node, 1)->dims[2], 0))
        return infer_fail(inference, "the kernel's size and the dilation must be at least 1");
    Shape state = *node_input_shape(node, 0);
    state.dims[2] =
        dim_scale(dim_offset(node_input_shape(node, 1)->dims[2], -1), node_int(node, "dilation"));
    return infer_count(inference, 3, shape_count(&state)) && infer_like_input(inference, node) &&
           infer_output(inference, 1, node_element(node, 0), &state);
}

/* y[n,c,t] needs w[c,0,i] and, of the state followed by the input, [n, c, t + i*dilation] */
static bool index_causal_conv(const Node *node, int output, IndexMap *map) {
    Dim kernel = node_input_shape(node, 1)->dims[2];
    Dim history = dim_scale(dim_offset(kernel, -1), node_int(node, "dilation"));
    Dim ahead = node_input_shape(node, 0)->dims[2];
    if (output == 0) {
        Access *w = index_map_add_access(map, 1, node_input_shape(node, 1));
        w->index[0] = index_map_variable(map, 1);
        w->index[2] = index_map_add_loop(map, LOOP_WHOLE, kernel);
        ahead = dim_scale(w->index[2], node_int(node, "dilation"));
        index_per_channel(map, node, 2);
    }
    for (int input = 0; input <= 3 && node_input(node, input); input += 3) {
        Access *access = index_across(map, node, input, 0, LOOP_WHOLE);
        access->index[2] =
            dim_subtract(dim_add(access->index[2], ahead), input ? dim_of(0) : history);
        access_require(map, access, access->index[2], access->shape.dims[2]);
    }
    return true;
}

#define CONVOLUTION                                                                                \
    .since = 1, .kind = OPERATOR_REDUCTION, .flags = OPERATOR_WEIGHTED, .inputs = "TTt",           \
    .infer = infer_convolution, .choose_arithmetic = choose_convolution,                           \
    LATER_TYPES(.integers = NO_OPSET, .bfloat16 = 22)

const Operator convolution_operators[] = {
    {"Conv", CONVOLUTION, .index = index_conv, .attributes = SPECS(CONVOLUTION_SPECS)},
    {"ConvTranspose", CONVOLUTION, .index = index_conv_transpose,
     .evaluate = evaluate_conv_transpose,
     .attributes = SPECS(CONVOLUTION_SPECS, {"output_padding", .type = ATTRIBUTE_INTS},
                         {"output_shape", .type = ATTRIBUTE_INTS})},
    {"CausalConvWithState", .since = 27, .inputs = "TTtt", .classes = CLASS_REAL, .max_outputs = 2,
     .attributes = SPECS(
         {"activation", .type = ATTRIBUTE_STRING, .string = "none", .choices = "none|silu|swish"},
         {"dilation", .type = ATTRIBUTE_INT, .number = 1, .since = 29}),
     .infer = infer_causal_conv, .index = index_causal_conv, .expand = expand_causal_conv},
    {0},
};
