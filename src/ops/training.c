/* The gradient, loss, accumulator and optimizer operators that onnxruntime.training.artifacts
 * writes. They are here to be tiled and scheduled: only the element-wise ones, and those that
 * expand, can be run. */
#include "ops/training.h"

#include "base/text.h"
#include "ops/arithmetic_parts.h"
#include "ops/elementwise.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"
#include "ops/window.h"

#include <string.h>

/* Output i has the type of the input that digit i of the operator's data names. */
static bool infer_like_inputs(Inference *inference, const Node *node) {
    const char *inputs = node->op->data;
    for (int output = 0; inputs[output]; output++)
        infer_type(inference, output, node_input(node, inputs[output] - '0')->type);
    return true;
}

static bool infer_pointwise(Inference *inference, const Node *node) {
    for (int input = 1; input < node->input_count; input++)
        if (!infer_fits(inference, input, node_input_shape(node, 0)))
            return false;
    return infer_like_input(inference, node);
}

/* The input that the operator's data names lists the shape; the gradient gives the type. */
static bool infer_scattered(Inference *inference, const Node *node) {
    const char *inputs = node->op->data;
    Shape shape;
    return infer_shape_input(inference, inputs[0] - '0', &shape) &&
           infer_output(inference, 0, node_element(node, inputs[1] - '0'), &shape);
}

/* Adds an access to another input at the same indices, if it has the same rank. */
static bool index_alongside(IndexMap *map, const Node *node, int input, const Access *pattern) {
    if (node_input_shape(node, input)->rank != pattern->shape.rank)
        return false;
    Access *access = index_map_add_access(map, input, node_input_shape(node, input));
    memcpy(access->index, pattern->index, sizeof access->index);
    access->domain = pattern->domain;
    return true;
}

/* The node as its forward operator would be, with `inputs` in place of its own. */
static Node forward_node(const Node *node, Use *inputs, int input_count) {
    Node forward = *node;
    forward.op = vocabulary_find(node->graph->model->vocabulary, "", node->op->data, 0);
    forward.op_type = node->op->data;
    forward.domain = "";
    forward.inputs = inputs;
    forward.input_count = input_count;
    return forward;
}

static bool infer_convolution_gradient(Inference *inference, const Node *node) {
    Node forward = forward_node(node, node->inputs + 1, 2);
    Inference inner = *inference;
    inner.node = &forward;
    Window window;
    const Shape *gradient = node_input_shape(node, 0);
    if (!infer_window(&inner, &forward, &window) ||
        !infer_rank(inference, 0, window.rank + 2, window.rank + 2))
        return false;
    if (window.group < 1)
        return infer_fail(inference, "group must be at least 1");
    return infer_type(inference, 0, node_input(node, 1)->type) &&
           infer_type(inference, 1, node_input(node, 2)->type) &&
           infer_output(inference, 2, node_element(node, 0), &(Shape){1, {gradient->dims[1]}});
}

/* dw[k,c,i] += small[n,k,p] * large[n, c, p*stride + i*dilation - pad], in one loop over n and p */
static void index_weight_gradient(const Node *node, const Window *window, int small_input,
                                  IndexMap *map) {
    Access *small = index_map_add_access(map, small_input, node_input_shape(node, small_input));
    Access *large = index_map_add_access(map, !small_input, node_input_shape(node, !small_input));
    const Shape *weights = node_input_shape(node, 2);
    const Shape *shape = &small->shape;
    Dim point = index_map_add_loop(
        map, LOOP_REDUCING, dim_multiply(shape->dims[0], shape_product(shape, 2, shape->rank)));
    for (int axis = shape->rank - 1; axis >= 2; axis--) {
        const WindowAxis *along = &window->axes[axis - 2];
        small->index[axis] = dim_modulo(point, shape->dims[axis]);
        large->index[axis] =
            dim_subtract(dim_add(dim_scale(small->index[axis], along->stride),
                                 dim_scale(index_map_variable(map, axis), along->dilation)),
                         along->pad_begin);
        point = dim_floor_divide(point, shape->dims[axis]);
    }
    small->index[0] = large->index[0] = point;
    small->index[1] = index_map_variable(map, 0);
    Dim group = dim_floor_divide(small->index[1],
                                 dim_floor_divide(weights->dims[0], dim_of(window->group)));
    large->index[1] = dim_add(dim_multiply(group, weights->dims[1]), index_map_variable(map, 1));
    access_require_inside(map, large);
}

/* The gradient of a Conv's input is a ConvTranspose of the output's, and the other way round. */
static void index_input_gradient(const Node *node, const Window *window, bool of_conv,
                                 IndexMap *map) {
    const Shape *shape = node_input_shape(node, 2);
    Dim rows = dim_floor_divide(shape->dims[0], dim_of(window->group));
    Dim own = of_conv ? shape->dims[1] : rows, other = of_conv ? rows : shape->dims[1];
    Access *gradient = index_map_add_access(map, 0, node_input_shape(node, 0));
    Access *weights = index_map_add_access(map, 2, shape);
    Dim channel = index_map_variable(map, 1),
        reduced = index_map_add_loop(map, LOOP_REDUCING, other);
    gradient->index[0] = index_map_variable(map, 0);
    gradient->index[1] = dim_add(dim_multiply(dim_floor_divide(channel, own), other), reduced);
    weights->index[0] = of_conv ? gradient->index[1] : channel;
    weights->index[1] = of_conv ? dim_modulo(channel, own) : reduced;
    if (of_conv) {
        index_window_reverse(map, gradient, window, weights->index + 2);
        return;
    }
    Window reversed = *window;
    for (int i = 0; i < window->rank; i++)
        reversed.axes[i].input = window->axes[i].output;
    index_window(map, gradient, &reversed, weights->index + 2);
}

/* db[k] += dy[..., k, ...] over the axes outside `kept`, which the output has in order. */
static Access *index_summed(IndexMap *map, const Node *node, int input, unsigned kept) {
    Access *access = index_map_add_access(map, input, node_input_shape(node, input));
    for (int axis = access->shape.rank - 1, own = map->rank; axis >= 0; axis--)
        access->index[axis] =
            kept >> axis & 1 && own
                ? index_map_variable(map, --own)
                : index_map_add_loop(map, LOOP_REDUCING, access->shape.dims[axis]);
    return access;
}

static bool index_convolution_gradient(const Node *node, int output, IndexMap *map) {
    Node forward = forward_node(node, node->inputs + 1, 2);
    bool of_conv = node_is(&forward, "Conv");
    Window window;
    if (!node_window(&forward, &window))
        return false;
    if (output == 0)
        index_input_gradient(node, &window, of_conv, map);
    else if (output == 1)
        index_weight_gradient(node, &window, of_conv ? 0 : 1, map);
    else
        index_summed(map, node, 0, 1U << 1);
    return true;
}

/* A pool's result does not tell the size of its input: that comes from the pool that made the
 * indices, or else from what the file declares. */
static bool infer_pool_gradient(Inference *inference, const Node *node) {
    const Node *pool = node_input(node, 1) ? node_input(node, 1)->producer : NULL;
    const Port *declared = node->outputs[0]->declared;
    Shape shape = *node_input_shape(node, 0);
    const Shape *known = node_is(pool, "MaxPool") ? node_input_shape(pool, 0)
                         : declared               ? &declared->type.shape
                                                  : NULL;
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] =
            known && known->rank == shape.rank && (pool || dim_is_constant(known->dims[axis]))
                ? known->dims[axis]
                : dim_fresh_size(inference->symbols);
    Value input = {.type = type_tensor(node_element(node, 0), &shape)};
    Node forward = forward_node(node, &(Use){.value = &input}, 1);
    Inference inner = *inference;
    inner.node = &forward;
    return infer_window(&inner, &forward, &(Window){0}) && infer_type(inference, 0, input.type);
}

static bool index_pool_gradient(const Node *node, int output, IndexMap *map) {
    Node forward = forward_node(node, &(Use){.value = node->outputs[output]}, 1);
    Window window;
    Dim taps[MAX_RANK];
    if (!node_window(&forward, &window))
        return false;
    Access *gradient = index_map_add_access(map, 0, node_input_shape(node, 0));
    gradient->index[0] = index_map_variable(map, 0);
    gradient->index[1] = index_map_variable(map, 1);
    index_window_reverse(map, gradient, &window, taps);
    return !node_input(node, 1) || index_alongside(map, node, 1, gradient);
}

static unsigned axes_from_own(const Node *node, bool is_single) {
    int rank = node_input_shape(node, 0)->rank, axis = node_axis(node, "axis", rank);
    return axes_between(axis, is_single ? axis + 1 : rank);
}

static bool infer_gradient_along_axis(Inference *inference, const Node *node) {
    return infer_axis(inference, node_int(node, "axis"), node_input_shape(node, 0)->rank,
                      &(int){0}) &&
           infer_like_inputs(inference, node);
}

/* The operators named for opset 13 take one axis, and the others all from theirs on. */
static bool index_softmax_gradient(const Node *node, int output, IndexMap *map) {
    unsigned axes = axes_from_own(node, string_has_suffix(node->op->name, "_13"));
    return output == 0 &&
           index_alongside(map, node, 1, index_across(map, node, 0, axes, LOOP_WHOLE));
}

/* Adds an access to a scale or statistic, which spans the axes in `axes` of the pattern's input. */
static void index_parameter(IndexMap *map, const Node *node, int input, const Access *pattern,
                            unsigned axes) {
    Access *access = index_map_add_access(map, input, node_input_shape(node, input));
    bool keeps_rank = access->shape.rank == pattern->shape.rank;
    for (int axis = pattern->shape.rank - 1, own = access->shape.rank - 1; axis >= 0 && own >= 0;
         axis--) {
        if (axes >> axis & 1 && !dim_is(access->shape.dims[own], 1))
            access->index[own] = pattern->index[axis];
        own -= keeps_rank || axes >> axis & 1;
    }
}

/* Inputs: the gradient, x, the scale and the saved statistics. Outputs: the gradients of x, of the
 * scale and of the bias. */
static bool index_normalization_gradient(const Node *node, int output, IndexMap *map,
                                         unsigned averaged, unsigned scaled) {
    const Access *gradient = output ? index_summed(map, node, 0, scaled)
                                    : index_across(map, node, 0, averaged, LOOP_WHOLE);
    if (output == 2)
        return true;
    for (int input = output ? 3 : 2; input < node->input_count; input++)
        if (node_input(node, input))
            index_parameter(map, node, input, gradient, input == 2 ? scaled : ~averaged);
    return index_alongside(map, node, 1, gradient);
}

static bool index_layer_gradient(const Node *node, int output, IndexMap *map) {
    unsigned axes = axes_from_own(node, false);
    return index_normalization_gradient(node, output, map, axes, axes);
}

static unsigned axes_but_channels(const Node *node) {
    return axes_between(0, node_input_shape(node, 0)->rank) & ~(1U << 1);
}

static bool index_batch_gradient(const Node *node, int output, IndexMap *map) {
    return index_normalization_gradient(node, output, map, axes_but_channels(node), 1U << 1);
}

/* BatchNormalization in training, which also gives the batch's mean and inverse deviation. */
static bool index_batch_internal(const Node *node, int output, IndexMap *map) {
    const Access *x = output ? index_summed(map, node, 0, 1U << 1)
                             : index_across(map, node, 0, axes_but_channels(node), LOOP_WHOLE);
    for (int input = 1; input < node->input_count; input++)
        if (output ? input == output + 2 : input < 3)
            index_parameter(map, node, input, x, 1U << 1);
    return true;
}

/* Inputs: the loss's gradient, the logarithms of the probabilities, the labels, and optional class
 * weights, label to ignore and addend. A mean also divides by what all the labels weigh, which is
 * left out here: they come from outside. */
static bool index_loss_gradient(const Node *node, int output, IndexMap *map) {
    const Access *scores = index_map_add_broadcast(map, 1, node_input_shape(node, 1));
    index_parameter(map, node, 0, scores, ~(1U << 1));
    index_parameter(map, node, 2, scores, ~(1U << 1));
    for (int input = 3; input < node->input_count; input++)
        if (node_input(node, input))
            index_parameter(map, node, input, scores, input == 3 ? 1U << 1 : ~0U);
    return output == 0;
}

static void expand_internal_loss(Builder *builder, const Node *node, Value **outputs) {
    const Tensor *ignored = node_tensor(node, 3);
    if (node_input(node, 3) && (!ignored || tensor_count(ignored) != 1)) {
        builder_fail(builder, "the label to ignore must be one constant");
        return;
    }
    Attribute attributes[] = {
        attribute_string("reduction", node_string(node, "reduction")),
        attribute_int("ignore_index", ignored ? tensor_integer(ignored, 0) : 0)};
    Value **parts =
        build_outputs(builder, "SoftmaxCrossEntropyLoss",
                      VALUES(node_input(node, 0), node_input(node, 1), node_input(node, 2)),
                      (Attributes){attributes, ignored ? 2 : 1}, 2);
    outputs[0] = parts[0];
    outputs[1] = parts[1];
}

/* Concat, which also gives the length of each part for its gradient to be split by. */
static void expand_concat(Builder *builder, const Node *node, Value **outputs) {
    Values parts = node_inputs(node, builder_arena(builder));
    outputs[0] = build_with(builder, "Concat", parts,
                            ATTRIBUTES(attribute_int("axis", node_int(node, "axis"))));
    if (builder->error->failed)
        return;
    int axis = node_axis(node, "axis", value_rank(outputs[0]));
    Value **lengths = ARENA_ARRAY(builder_arena(builder), Value *, parts.count);
    for (int part = 0; part < parts.count; part++)
        lengths[part] = build_sizes(builder, parts.items[part], axis, axis + 1);
    outputs[1] = build_concat(builder, (Values){lengths, parts.count}, 0);
}

/* Inputs 0 to 2 are x, the input weights and the recurrent ones. A letter of the operator's data
 * stands for each output: the gradient of input 0, 1 or 2, of the bias or of the peepholes; a
 * state at every step or a single one; or all the gates at every step. */
static bool infer_recurrent(Inference *inference, const Node *node) {
    if (!infer_rank(inference, 0, 3, 3) || !infer_rank(inference, 2, 3, 3))
        return false;
    const Dim *x = node_input_shape(node, 0)->dims, *r = node_input_shape(node, 2)->dims;
    const Shape shapes[] = {*node_input_shape(node, 0),      *node_input_shape(node, 1),
                            *node_input_shape(node, 2),      {2, {r[0], dim_scale(r[1], 2)}},
                            {2, {r[0], dim_scale(r[2], 3)}}, {4, {x[0], r[0], x[1], r[2]}},
                            {3, {r[0], x[1], r[2]}},         {4, {x[0], r[0], x[1], r[1]}}};
    static const char letters[] = "012bpesg";
    const char *outputs = node->op->data;
    for (int output = 0; outputs[output]; output++)
        infer_output(inference, output, node_element(node, 0),
                     &shapes[strchr(letters, outputs[output]) - letters]);
    return true;
}

/* The first output only says that the update took place. */
static bool infer_update(Inference *inference, const Node *node) {
    return infer_output(inference, 0, ELEMENT_BOOL, &(Shape){1, {dim_of(1)}}) &&
           infer_type(inference, 1, node_input(node, 0)->type);
}

static bool infer_accumulator(Inference *inference, const Node *node) {
    return infer_count(inference, 1, shape_count(node_input_shape(node, 0))) &&
           infer_update(inference, node);
}

bool node_accumulates(const Node *node) {
    return node && node->op && node->op->infer == infer_accumulator;
}

const char *accumulator_weights_name(const Node *node, Arena *arena) {
    static const char suffix[] = "_grad.accumulation.buffer";
    const char *buffer = node_input(node, 0)->name ? node_input(node, 0)->name : "";
    return string_from_bytes(
        arena, buffer, strlen(buffer) - (string_has_suffix(buffer, suffix) ? strlen(suffix) : 0));
}

int optimizer_moment_count(const Node *node) {
    return node->op && node->op->infer == infer_update ? *(const int *)node->op->data : -1;
}

#define TRAINING "com.microsoft", .since = 1
#define REAL_TRAINING(letters) TRAINING, .inputs = (letters), .classes = CLASS_REAL
#define UNCHECKED(letters) REAL_TRAINING(letters), .flags = OPERATOR_ANY_ATTRIBUTES
#define LIKE(inputs) .infer = infer_like_inputs, .data = (inputs)
#define GRADIENT(letters, text) TRAINING, ELEMENTWISE(letters, CLASS_REAL, text)
#define AXIS(fallback)                                                                             \
    { "axis", .type = ATTRIBUTE_INT, .number = (fallback) }
#define GELU_SLOPE(x)                                                                              \
    "(0.5 + 0.5 * erf(" x " * 0.7071067811865476) + 0.3989422804014327 * " x " * exp(-0.5 * " x    \
    " * " x "))"
#define FAST_TANH(x) "tanh(" x " * (0.7978845608028654 + 0.035677408136300125 * " x " * " x "))"
#define FAST_GELU_SLOPE(x)                                                                         \
    "(0.5 + 0.5 * " FAST_TANH(x) " + 0.5 * " x " * (1 - " FAST_TANH(x) " * " FAST_TANH(            \
        x) ") * (0.7978845608028654 + 0.10703222440890037 * " x " * " x "))"
#define SOFTMAX_GRADIENT(fallback)                                                                 \
    REAL_TRAINING("TT"), .attributes = SPECS(AXIS(fallback)), .infer = infer_gradient_along_axis,  \
                         .data = "0", .index = index_softmax_gradient
#define LAYER_GRADIENT(letters, likes)                                                             \
    UNCHECKED(letters), .max_outputs = 3, .attributes = SPECS(AXIS(-1)),                           \
                        .infer = infer_gradient_along_axis, .data = (likes),                       \
                        .index = index_layer_gradient
#define CONVOLUTION_GRADIENT(forward)                                                              \
    REAL_TRAINING("TTT"), .max_outputs = 3, .infer = infer_convolution_gradient,                   \
                          .index = index_convolution_gradient, .data = (forward)
#define POOL_GRADIENT(letters, forward)                                                            \
    .since = 9, .inputs = (letters), .classes = CLASS_REAL, .flags = OPERATOR_ANY_ATTRIBUTES,      \
    .infer = infer_pool_gradient, .index = index_pool_gradient, .data = (forward)
#define RECURRENT(outputs)                                                                         \
    UNCHECKED("TTTn*"), .max_outputs = sizeof(outputs) - 1, .infer = infer_recurrent,              \
                        .data = (outputs)
#define OPTIMIZER(letters, moments)                                                                \
    TRAINING, .inputs = (letters), .max_outputs = 4, .infer = infer_update,                        \
              .data = &(const int){moments},                                                       \
              .flags = OPERATOR_RANDOM | OPERATOR_UNRANKED | OPERATOR_ANY_ATTRIBUTES

const Operator training_operators[] = {
    {"ReluGrad", GRADIENT("TT", "select(y > 0, x, 0)")},
    {"LeakyReluGrad", GRADIENT("TT", "select(y > 0, x, alpha * x)"),
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 0.01F})},
    {"SigmoidGrad", GRADIENT("TT", "x * y * (1 - y)")},
    {"TanhGrad", GRADIENT("TT", "x * (1 - y * y)")},
    {"QuickGeluGrad",
     GRADIENT("TT", "x * sigmoid(alpha * y) * (1 + alpha * y * (1 - sigmoid(alpha * y)))"),
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 1.702F})},
    {"GeluGrad", GRADIENT("TT", "x * " GELU_SLOPE("y"))},
    {"BiasGeluGrad_dX", GRADIENT("TTT", "x * " GELU_SLOPE("(y + z)"))},
    {"FastGeluGrad", GRADIENT("TT", "x * " FAST_GELU_SLOPE("y"))},
    {"BiasFastGeluGrad_dX", GRADIENT("TTT", "x * " FAST_GELU_SLOPE("(y + z)"))},
    {"Scale", UNCHECKED("TN"), .infer = infer_pointwise, .index = index_broadcast_inputs},
    {"DropoutGrad", UNCHECKED("TBrb"), .infer = infer_pointwise, .index = index_broadcast_inputs},
    {"ConvGrad", CONVOLUTION_GRADIENT("Conv"), .attributes = SPECS(CONVOLUTION_SPECS)},
    {"ConvTransposeGrad", CONVOLUTION_GRADIENT("ConvTranspose"),
     .attributes = SPECS(CONVOLUTION_SPECS, {"output_padding", .type = ATTRIBUTE_INTS},
                         {"output_shape", .type = ATTRIBUTE_INTS})},
    {"MaxPoolGrad", POOL_GRADIENT("TI", "MaxPool")},
    {"AveragePoolGrad", POOL_GRADIENT("T", "AveragePool")},
    {"SoftmaxGrad", SOFTMAX_GRADIENT(1)},
    {"SoftmaxGrad_13", SOFTMAX_GRADIENT(-1)},
    {"LogSoftmaxGrad", SOFTMAX_GRADIENT(1)},
    {"LogSoftmaxGrad_13", SOFTMAX_GRADIENT(-1)},
    {"LayerNormalizationGrad", LAYER_GRADIENT("RRRRR", "122")},
    {"SimplifiedLayerNormalizationGrad", LAYER_GRADIENT("RRRR", "12")},
    {"BatchNormInternal", UNCHECKED("TRRRR"), .max_outputs = 5, LIKE("03434"),
     .index = index_batch_internal},
    {"BatchNormalizationGrad", UNCHECKED("TTRRR"), .max_outputs = 3, LIKE("122"),
     .index = index_batch_gradient},
    {"SoftmaxCrossEntropyLossGrad", UNCHECKED("TTIt"), LIKE("1"), .index = index_loss_gradient},
    {"SoftmaxCrossEntropyLossInternalGrad", UNCHECKED("RRIrir"), LIKE("1"),
     .index = index_loss_gradient},
    {"SoftmaxCrossEntropyLossInternal", UNCHECKED("TIti"), .max_outputs = 2,
     .attributes = SPECS({"reduction", .type = ATTRIBUTE_STRING, .string = "mean"}),
     .expand = expand_internal_loss},
    {"GatherGrad", UNCHECKED("IIT"), .infer = infer_scattered, .data = "02"},
    {"GatherNDGrad", UNCHECKED("IIT"), .infer = infer_scattered, .data = "02"},
    {"GatherElementsGrad", UNCHECKED("TII"), .infer = infer_scattered, .data = "10"},
    {"SliceGrad", UNCHECKED("TIIIii"), .infer = infer_scattered, .data = "10"},
    {"ResizeGrad", UNCHECKED("TTrr"), LIKE("1")},
    {"GRUTraining", RECURRENT("esg")},
    {"GRUGrad", RECURRENT("012bs")},
    {"LSTMTraining", RECURRENT("esseg")},
    {"LSTMGrad", RECURRENT("012bssp")},
    {"ConcatTraining", TRAINING, .inputs = "A*", .max_outputs = 2,
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .required = true}),
     .expand = expand_concat},
    {"SplitTraining", TRAINING, .inputs = "AI", .max_outputs = ANY_OUTPUTS,
     .attributes = SPECS(AXIS(0)), .expand = expand_as_standard, .data = "Split"},
    {"ReduceSumTraining", UNCHECKED("TI"), .expand = expand_as_standard, .data = "ReduceSum"},
    {"InPlaceAccumulatorV2", REAL_TRAINING("RRb"), .max_outputs = 2, .flags = OPERATOR_RANDOM,
     .infer = infer_accumulator},
    {"AdamWOptimizer", OPTIMIZER("RIQQQQb", 2)},
    {"SGDOptimizerV2", OPTIMIZER("RQQb", 0)},
    {0},
};
