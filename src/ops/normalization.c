/* The normalisations. Each is computed by its expansion, in at least 32 bits. */
#include "base/text.h"
#include "ops/arithmetic_parts.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"

#include <inttypes.h>

typedef struct Moments {
    Value *mean, *centered, *variance;
} Moments;

static Value *mean_square(Builder *builder, Value *x, unsigned mask) {
    return build_reduce(builder, "ReduceMean", build(builder, "Mul", VALUES(x, x)), mask, true);
}

static Moments build_moments(Builder *builder, Value *x, unsigned mask) {
    Value *mean = build_reduce(builder, "ReduceMean", x, mask, true);
    Value *centered = build(builder, "Sub", VALUES(x, mean));
    return (Moments){mean, centered, mean_square(builder, centered, mask)};
}

static Value *inverse_deviation(Builder *builder, const Node *node, Value *variance) {
    Value *epsilon = build_number_like(builder, variance, node_real(node, "epsilon"));
    return build_formula(builder, "1 / sqrt(x + y)", variance, epsilon, NULL);
}

static Value *standardize(Builder *builder, const Node *node, Moments moments) {
    Value *factor = inverse_deviation(builder, node, moments.variance);
    return build(builder, "Mul", VALUES(moments.centered, factor));
}

/* An input with one number for each channel, ready to combine with `x`. */
static Value *channel_input(Builder *builder, const Node *node, int input, const Value *x) {
    Value *numbers = build_cast(builder, node_input(node, input), x->type.element);
    return build_per_channel(builder, numbers, value_rank(x));
}

static Value *scale_channels(Builder *builder, const Node *node, Value *x) {
    Value *scale = channel_input(builder, node, 1, x), *bias = channel_input(builder, node, 2, x);
    return build_formula(builder, "x * y + z", x, scale, bias);
}

/* The inputs after the first must have `count` elements on one axis. */
static bool infer_channel_inputs(Inference *inference, const Node *node, Dim count) {
    for (int input = 1; input < node->input_count; input++)
        if (!infer_rank(inference, input, 1, 1) || !infer_count(inference, input, count))
            return false;
    return infer_like_input(inference, node);
}

static void index_channel_inputs(IndexMap *map, const Node *node) {
    for (int input = 1; input < node->input_count; input++)
        index_per_channel(map, node, input);
}

/* Before opset 14 a BatchNormalization was in training if it had the outputs of training. */
static bool is_training(const Node *node) {
    return node_int(node, "training_mode") || node_gives(node, 1) || node_gives(node, 2);
}

/* The axes that one mean is taken over. */
static unsigned batch_axes(const Node *node) {
    int rank = node_input_shape(node, 0)->rank;
    return 1 | (node_int(node, "spatial") ? axes_between(2, rank) : 0);
}

static bool infer_batch_normalization(Inference *inference, const Node *node) {
    if (!infer_rank(inference, 0, 1, MAX_RANK))
        return false;
    Shape each = shape_reduce(node_input_shape(node, 0), batch_axes(node), false);
    int rank = each.rank ? each.rank : 1;
    for (int input = 1; input < 5; input++)
        if (!infer_rank(inference, input, rank, rank) ||
            !infer_count(inference, input, shape_count(&each)))
            return false;
    for (int output = 1; output < 5; output++)
        infer_type(inference, output, node_input(node, 3)->type);
    return infer_like_input(inference, node);
}

static bool index_batch_normalization(const Node *node, int output, IndexMap *map) {
    if (output != 0)
        return false;
    index_across(map, node, 0, is_training(node) ? batch_axes(node) : 0, LOOP_WHOLE);
    index_channel_inputs(map, node);
    return true;
}

/* Gives a batch's statistic as output `input`, and blended into that input as output `input - 2`.
 */
static void track_statistic(Builder *builder, const Node *node, int input, Value *statistic,
                            Value **outputs) {
    Value *running = node_input(node, input);
    outputs[input] =
        build_cast(builder, build_reshape_like(builder, statistic, running), running->type.element);
    outputs[input - 2] =
        build_formula(builder, "x * z + y * (1 - z)", running, outputs[input],
                      build_number_like(builder, running, node_real(node, "momentum")));
}

static void expand_batch_normalization(Builder *builder, const Node *node, Value **outputs) {
    Value *x = build_widened(builder, node_input(node, 0)), *y = NULL;
    if (is_training(node)) {
        Moments moments = build_moments(builder, x, batch_axes(node));
        track_statistic(builder, node, 3, moments.mean, outputs);
        track_statistic(builder, node, 4, moments.variance, outputs);
        y = scale_channels(builder, node, standardize(builder, node, moments));
    } else { /* in a form whose constants fold to one factor and one offset */
        Value *inverse = inverse_deviation(builder, node, channel_input(builder, node, 4, x));
        Value *factor = build(builder, "Mul", VALUES(channel_input(builder, node, 1, x), inverse));
        Value *bias = channel_input(builder, node, 2, x),
              *mean = channel_input(builder, node, 3, x);
        y = build_formula(builder, "x * y + z", x, factor,
                          build_formula(builder, "x - y * z", bias, mean, factor));
    }
    outputs[0] = build_cast(builder, y, node_element(node, 0));
}

static int oldest_batch_normalization(const Node *node) {
    if (node_element(node, 1) != node_element(node, 0) && node_element(node, 0))
        return 15;
    return node_element(node, 3) != node_element(node, 1) && node_element(node, 0)
               ? 14
               : oldest_for_element(node);
}

static bool infer_instance_normalization(Inference *inference, const Node *node) {
    return infer_rank(inference, 0, 2, MAX_RANK) &&
           infer_channel_inputs(inference, node, node_input_shape(node, 0)->dims[1]);
}

static bool index_instance_normalization(const Node *node, int output, IndexMap *map) {
    index_across(map, node, 0, axes_between(2, map->rank), LOOP_WHOLE);
    index_channel_inputs(map, node);
    return output == 0;
}

static void expand_instance_normalization(Builder *builder, const Node *node, Value **outputs) {
    Value *x = build_widened(builder, node_input(node, 0));
    Value *y =
        standardize(builder, node, build_moments(builder, x, axes_between(2, value_rank(x))));
    outputs[0] = build_cast(builder, scale_channels(builder, node, y), node_element(node, 0));
}

/* Before opset 21 the scale and bias had one number for each group. */
static bool infer_group_normalization(Inference *inference, const Node *node) {
    if (!infer_rank(inference, 0, 2, MAX_RANK))
        return false;
    int64_t groups = node_int(node, "num_groups");
    Dim channels = node_input_shape(node, 0)->dims[1];
    if (groups < 1 || dim_lowest(dim_modulo(channels, dim_of(groups))) > 0)
        return infer_fail(inference, "%s channels do not split into %" PRId64 " groups",
                          dim_text(channels, inference->arena), groups);
    return infer_channel_inputs(inference, node, node->op->until ? dim_of(groups) : channels);
}

static bool index_group_normalization(const Node *node, int output, IndexMap *map) {
    Access *x = index_across(map, node, 0, axes_between(2, map->rank), LOOP_WHOLE);
    Dim size = dim_floor_divide(x->shape.dims[1], dim_of(node_int(node, "num_groups")));
    Dim channel = x->index[1], group = dim_floor_divide(channel, size);
    x->index[1] = dim_add(dim_multiply(group, size), index_map_add_loop(map, LOOP_WHOLE, size));
    for (int input = 1; input < 3; input++)
        index_map_add_access(map, input, node_input_shape(node, input))->index[0] =
            node->op->until ? group : channel;
    return output == 0;
}

static void expand_group_normalization(Builder *builder, const Node *node, Value **outputs) {
    Value *x = build_widened(builder, node_input(node, 0));
    Value *groups = build_vector_of(builder, node_int(node, "num_groups"));
    Value *size =
        build(builder, "Div", VALUES(build_size_product(builder, x, 1, value_rank(x)), groups));
    Value *rows = build_reshape(builder, x, VALUES(build_sizes(builder, x, 0, 1), groups, size));
    rows = standardize(builder, node, build_moments(builder, rows, 1U << 2));
    Value *y = node->op->until
                   ? build_reshape_like(builder, scale_channels(builder, node, rows), x)
                   : scale_channels(builder, node, build_reshape_like(builder, rows, x));
    outputs[0] = build_cast(builder, y, node_element(node, 0));
}

static unsigned layer_axes(const Node *node) {
    int rank = node_input_shape(node, 0)->rank;
    return axes_between(node_axis(node, "axis", rank), rank);
}

/* The forms that subtract no mean give the type of their scale. */
static bool infer_layer_normalization(Inference *inference, const Node *node) {
    const Shape *shape = node_input_shape(node, 0);
    ElementType stash = ELEMENT_UNKNOWN;
    int axis = 0;
    if (!infer_axis(inference, node_int(node, "axis"), shape->rank, &axis) ||
        !infer_element(inference, "stash_type", ELEMENT_UNKNOWN, CLASS_ANY, &stash) ||
        !infer_fits(inference, 1, shape) || !infer_fits(inference, 2, shape))
        return false;
    Shape statistics = shape_reduce(shape, layer_axes(node), true);
    return infer_output(inference, 0, node_element(node, 1), shape) &&
           infer_output(inference, 1, stash, &statistics) &&
           infer_output(inference, 2, stash, &statistics);
}

static bool index_layer_normalization(const Node *node, int output, IndexMap *map) {
    index_across(map, node, 0, layer_axes(node), LOOP_WHOLE);
    for (int input = 1; input < node->input_count && output == 0; input++)
        index_if_given(map, node, input);
    return true;
}

static void expand_layer_normalization(Builder *builder, const Node *node, Value **outputs) {
    Value *x = build_widened(builder, node_input(node, 0));
    ElementType stash = element_from_number(node_int(node, "stash_type"));
    bool centers = string_equal(node->op->name, "LayerNormalization");
    Moments moments = centers ? build_moments(builder, x, layer_axes(node))
                              : (Moments){NULL, x, mean_square(builder, x, layer_axes(node))};
    Value *inverse = inverse_deviation(builder, node, moments.variance);
    Value *y = build_formula(builder, "x * y * z", moments.centered, inverse,
                             build_cast(builder, node_input(node, 1), x->type.element));
    if (node_input(node, 2))
        y = build_sum_if_given(builder, y,
                               build_cast(builder, node_input(node, 2), x->type.element));
    outputs[0] = build_cast(builder, y, node_element(node, 1));
    if (centers && node_gives(node, 1))
        outputs[1] = build_cast(builder, moments.mean, stash);
    if (node_gives(node, 1 + centers))
        outputs[1 + centers] = build_cast(builder, inverse, stash);
}

/* The axes of an LpNormalization or MeanVarianceNormalization; false if one is out of range. */
static bool listed_axes(const Node *node, unsigned *mask, Error *error) {
    static const int64_t all_but_channels[] = {0, 2, 3};
    int64_t only = node_int(node, "axis");
    Attribute list = node_is(node, "LpNormalization") ? attribute_ints("axes", &only, 1)
                     : node_attribute(node, "axes")   ? node_value(node, "axes")
                                                      : attribute_ints("axes", all_but_channels, 3);
    Axes axes;
    bool valid = axes_from_list(&list, node_input_shape(node, 0)->rank, &axes, error);
    *mask = axes.mask;
    return valid;
}

static bool infer_over_listed_axes(Inference *inference, const Node *node) {
    unsigned mask = 0;
    return listed_axes(node, &mask, inference->error) && infer_like_input(inference, node);
}

static bool index_over_listed_axes(const Node *node, int output, IndexMap *map) {
    unsigned mask = 0;
    return output == 0 && listed_axes(node, &mask, NULL) &&
           index_across(map, node, 0, mask, LOOP_WHOLE);
}

static void expand_mean_variance(Builder *builder, const Node *node, Value **outputs) {
    Value *x = build_widened(builder, node_input(node, 0));
    unsigned mask = 0;
    listed_axes(node, &mask, builder->error);
    Moments moments = build_moments(builder, x, mask);
    Value *y = build_formula(builder, "x / (sqrt(y) + z)", moments.centered, moments.variance,
                             build_number_like(builder, x, node_real(node, "epsilon")));
    outputs[0] = build_cast(builder, y, node_element(node, 0));
}

static void expand_lp_normalization(Builder *builder, const Node *node, Value **outputs) {
    Value *x = build_widened(builder, node_input(node, 0));
    unsigned mask = 0;
    int64_t order = node_int(node, "p");
    listed_axes(node, &mask, builder->error);
    if (order != 1 && order != 2)
        builder_fail(builder, "p is %" PRId64 " but must be 1 or 2", order);
    Value *norm = build_reduce(builder, order == 1 ? "ReduceL1" : "ReduceL2", x, mask, true);
    Value *y = build_formula(builder, "x / select(y == 0, 1, y)", x, norm, NULL);
    outputs[0] = build_cast(builder, y, node_element(node, 0));
}

static bool infer_local_response(Inference *inference, const Node *node) {
    if (node_int(node, "size") < 1 || node_int(node, "size") > INT32_MAX)
        return infer_fail(inference, "size cannot be %" PRId64, node_int(node, "size"));
    return infer_rank(inference, 0, 2, MAX_RANK) && infer_like_input(inference, node);
}

static bool index_local_response(const Node *node, int output, IndexMap *map) {
    int64_t size = node_int(node, "size");
    Access *x = index_across(map, node, 0, 0, LOOP_WHOLE);
    Dim neighbour = index_map_add_loop(map, LOOP_WHOLE, dim_of(size));
    x->index[1] = dim_add(x->index[1], dim_offset(neighbour, -((size - 1) / 2)));
    access_require(map, x, x->index[1], x->shape.dims[1]);
    return output == 0;
}

/* The mean of the squares is a pool along the channels. */
static void expand_local_response(Builder *builder, const Node *node, Value **outputs) {
    Value *x = build_widened(builder, node_input(node, 0));
    int64_t size = node_int(node, "size");
    Value *squares = build_reshape(
        builder, build(builder, "Mul", VALUES(x, x)),
        VALUES(build_sizes(builder, x, 0, 1), build_vector_of(builder, 1),
               build_sizes(builder, x, 1, 2), build_size_product(builder, x, 2, value_rank(x))));
    Value *means =
        build_with(builder, "AveragePool", VALUES(squares),
                   ATTRIBUTES(attribute_ints("kernel_shape", INTEGERS(size, 1)),
                              attribute_ints("pads", INTEGERS((size - 1) / 2, 0, size / 2, 0)),
                              attribute_int("count_include_pad", 1)));
    Value *base = build_formula(builder, "x * y + z", build_reshape_like(builder, means, x),
                                build_number_like(builder, x, node_real(node, "alpha")),
                                build_number_like(builder, x, node_real(node, "bias")));
    Value *y = build_formula(builder, "x / power(y, z)", x, base,
                             build_number_like(builder, x, node_real(node, "beta")));
    outputs[0] = build_cast(builder, y, node_element(node, 0));
}

#define EPSILON                                                                                    \
    { "epsilon", .type = ATTRIBUTE_REAL, .number = 1e-5F }
#define GROUP_NORMALIZATION                                                                        \
    .inputs = "TTT", .classes = CLASS_REAL, .attributes = group_attributes,                        \
    .infer = infer_group_normalization, .index = index_group_normalization,                        \
    .expand = expand_group_normalization
#define LAYER_NORMALIZATION                                                                        \
    .classes = CLASS_REAL, .attributes = layer_attributes, .infer = infer_layer_normalization,     \
    .index = index_layer_normalization, .expand = expand_layer_normalization
#define OVER_LISTED_AXES                                                                           \
    .inputs = "T", .classes = CLASS_REAL, .infer = infer_over_listed_axes,                         \
    .index = index_over_listed_axes

static const AttributeSpec group_attributes[] = {
    EPSILON,
    {"num_groups", .type = ATTRIBUTE_INT, .required = true},
    {"stash_type", .type = ATTRIBUTE_INT, .number = ELEMENT_FLOAT},
    {0},
};

static const AttributeSpec layer_attributes[] = {
    EPSILON,
    {"axis", .type = ATTRIBUTE_INT, .number = -1},
    {"stash_type", .type = ATTRIBUTE_INT, .number = ELEMENT_FLOAT},
    {0},
};

const Operator normalization_operators[] = {
    /* With spatial=0, in opsets 7 and 8, the parameters have the shape of a whole sample. */
    {"BatchNormalization", .since = 7, .flags = OPERATOR_WEIGHTED, .inputs = "TRRRR",
     .classes = CLASS_REAL, .max_outputs = 5,
     .attributes = SPECS(EPSILON, {"momentum", .type = ATTRIBUTE_REAL, .number = 0.9F},
                         {"spatial", .type = ATTRIBUTE_INT, .number = 1},
                         {"training_mode", .type = ATTRIBUTE_INT, .since = 14}),
     .infer = infer_batch_normalization, .index = index_batch_normalization,
     .expand = expand_batch_normalization, .oldest_opset = oldest_batch_normalization,
     ELEMENT_OPSETS(.bfloat16 = 14)},
    {"InstanceNormalization", .since = 6, .flags = OPERATOR_WEIGHTED, .inputs = "TTT",
     .classes = CLASS_REAL, .attributes = SPECS(EPSILON), .infer = infer_instance_normalization,
     .index = index_instance_normalization, .expand = expand_instance_normalization,
     LATER_TYPES(.bfloat16 = 22)},
    {"GroupNormalization", .since = 18, .until = 21, GROUP_NORMALIZATION},
    {"GroupNormalization", .since = 21, .flags = OPERATOR_WEIGHTED, GROUP_NORMALIZATION},
    /* onnxruntime's tools write these two into the default domain at any opset. */
    {"LayerNormalization", .since = 1, .until = 17, .inputs = "TRr", .max_outputs = 3,
     LAYER_NORMALIZATION},
    {"SimplifiedLayerNormalization", .since = 1, .inputs = "TR", .max_outputs = 2,
     LAYER_NORMALIZATION},
    {"LayerNormalization", .since = 17, .flags = OPERATOR_WEIGHTED, .inputs = "TTt",
     .max_outputs = 3, LAYER_NORMALIZATION},
    {"RMSNormalization", .since = 23, .flags = OPERATOR_WEIGHTED, .inputs = "TR",
     LAYER_NORMALIZATION},
    {"MeanVarianceNormalization", .since = 9, OVER_LISTED_AXES,
     .attributes = SPECS({"axes", .type = ATTRIBUTE_INTS, .has_no_default = true},
                         {"epsilon", .type = ATTRIBUTE_REAL, .number = 1e-9F, .since = 29}),
     .expand = expand_mean_variance, LATER_TYPES(.bfloat16 = 13)},
    {"LpNormalization", .since = 1, .flags = OPERATOR_ALONG_AXIS, OVER_LISTED_AXES,
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .number = -1},
                         {"p", .type = ATTRIBUTE_INT, .number = 2}),
     .expand = expand_lp_normalization, LATER_TYPES(.bfloat16 = 22)},
    {"LRN", .since = 1, .inputs = "T", .classes = CLASS_REAL,
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 1e-4F},
                         {"beta", .type = ATTRIBUTE_REAL, .number = 0.75},
                         {"bias", .type = ATTRIBUTE_REAL, .number = 1},
                         {"size", .type = ATTRIBUTE_INT, .required = true}),
     .infer = infer_local_response, .index = index_local_response, .expand = expand_local_response,
     LATER_TYPES(.bfloat16 = 13)},
    {0},
};
