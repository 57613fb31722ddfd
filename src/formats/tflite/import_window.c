/* Operators on channels-last images. */
#include "formats/tflite/forms.h"
#include "formats/tflite/importer.h"

#include <string.h>

static Value *build_channels_first(Builder *builder, Value *x) {
    return value_rank(x) < 2 ? builder_fail(builder, "an image has too few axes")
                             : build_moved(builder, x, value_rank(x) - 1, 1);
}

static Value *build_channels_last(Builder *builder, Value *x) {
    return builder->error->failed ? x : build_moved(builder, x, 1, value_rank(x) - 1);
}

/* The attributes of a window. The lists have an entry for each of three axes, and 2-D uses the last
 * two. */
typedef struct Sweep {
    int64_t kernel[3], strides[3], dilations[3], pads[6];
    Attribute attributes[5];
    int count;
} Sweep;

static void read_sweep(Builder *builder, const Call *call, const int64_t *kernel, bool is_dilated,
                       Sweep *sweep) {
    const LiteOptions *options = call->options;
    int rank = value_rank(call->inputs[0]) - 2, skipped = 3 - rank;
    *sweep = (Sweep){.strides = {options->stride_d, options->stride_h, options->stride_w},
                     .dilations = {options->dilation_d_factor, options->dilation_h_factor,
                                   options->dilation_w_factor}};
    bool is_constant = true;
    for (int i = 0; i < rank; i++) {
        WindowAxis axis = {kernel[i], sweep->strides[i + skipped],
                           is_dilated ? sweep->dilations[i + skipped] : 1,
                           .input = call->inputs[0]->type.shape.dims[i + 1]};
        if (axis.kernel < 1 || axis.kernel > INT32_MAX || axis.stride < 1 || axis.dilation < 1)
            builder_fail(builder, "its kernel, strides and dilations must be positive");
        else if (options->padding == PADDING_SAME)
            window_pad_same(&axis);
        is_constant &= dim_is_constant(axis.pad_begin) && dim_is_constant(axis.pad_end);
        sweep->kernel[i] = kernel[i];
        sweep->pads[i] = axis.pad_begin.constant;
        sweep->pads[i + rank] = axis.pad_end.constant;
    }
    sweep->attributes[sweep->count++] = attribute_ints("kernel_shape", sweep->kernel, rank);
    sweep->attributes[sweep->count++] = attribute_ints("strides", sweep->strides + skipped, rank);
    sweep->attributes[sweep->count++] = is_constant ? attribute_ints("pads", sweep->pads, 2 * rank)
                                                    : attribute_string("auto_pad", "SAME_UPPER");
    if (is_dilated)
        sweep->attributes[sweep->count++] =
            attribute_ints("dilations", sweep->dilations + skipped, rank);
}

static bool check_weights(Builder *builder, const Value *weights, int rank) {
    return build_check_rank(builder, weights, rank, rank, "its weights") &&
           ((shape_is_constant(&weights->type.shape) &&
             !dim_is(shape_count(&weights->type.shape), 0)) ||
            error_set(builder->error, "the shape of its weights must be constant and not empty"));
}

static Value *import_convolution(Builder *builder, const Call *call) {
    static const int64_t plain[] = {0, 3, 1, 2}, depthwise[] = {3, 0, 1, 2},
                         solid[] = {4, 3, 0, 1, 2};
    Value *x = call->inputs[0];
    int rank = value_rank(x);
    if (!check_weights(builder, call->inputs[1], rank))
        return x;
    Value *weights = build_transpose(builder, call->inputs[1],
                                     rank == 5                        ? solid
                                     : call->op->code == LITE_CONV_2D ? plain
                                                                      : depthwise,
                                     rank);
    const Dim *sizes = weights->type.shape.dims;
    Sweep sweep;
    read_sweep(builder, call, (int64_t[]){sizes[2].constant, sizes[3].constant, sizes[4].constant},
               true, &sweep);
    Dim channels = x->type.shape.dims[rank - 1];
    channels = channels.terms ? lite_input(call->op, 0)->shape.dims[rank - 1] : channels;
    if (channels.terms)
        channels = call->op->code == LITE_DEPTHWISE_CONV_2D
                       ? dim_of(sizes[0].constant / integer_max(call->options->depth_multiplier, 1))
                       : sizes[1];
    sweep.attributes[sweep.count++] =
        attribute_int("group", channels.constant / integer_max(sizes[1].constant, 1));
    return build_channels_last(
        builder, build_with(builder, "Conv",
                            VALUES(build_channels_first(builder, x), weights, call->inputs[2]),
                            (Attributes){sweep.attributes, sweep.count}));
}

static Value *import_pool(Builder *builder, const Call *call) {
    Sweep sweep;
    read_sweep(builder, call,
               (int64_t[]){call->options->filter_height, call->options->filter_width}, false,
               &sweep);
    Value *x = build_channels_first(builder, call->inputs[0]);
    bool squares = call->op->code == LITE_L2_POOL_2D;
    x = build_with(builder, call->op->code == LITE_MAX_POOL_2D ? "MaxPool" : "AveragePool",
                   VALUES(squares ? build(builder, "Mul", VALUES(x, x)) : x),
                   (Attributes){sweep.attributes, sweep.count});
    return build_channels_last(builder, squares ? build(builder, "Sqrt", VALUES(x)) : x);
}

/* The full result is longer than the one wanted by `excess` on each axis. Half of that, rounded
 * down, is cut from the front; what it lacks is added at the back. */
static Value *build_transposed(Builder *builder, Value *x, Value *weights, Value *bias,
                               const int64_t *strides, Value *excess) {
    Attribute attributes[3] = {attribute_ints("strides", strides, 2)};
    Contents known = value_contents(excess);
    int64_t pads[4], spare[2];
    bool is_constant = known.count == 2;
    for (int i = 0; is_constant && i < 2; i++) {
        int64_t total = known.items[i].constant;
        is_constant = dim_is_constant(known.items[i]) && total > -strides[i];
        pads[i] = integer_max(total, 0) / 2;
        pads[i + 2] = integer_max(total, 0) - pads[i];
        spare[i] = integer_max(-total, 0);
    }
    attributes[1] = attribute_ints("pads", pads, 4);
    attributes[2] = attribute_ints("output_padding", spare, 2);
    weights = build_transpose(builder, weights, (int64_t[]){3, 0, 1, 2}, 4);
    Value *y =
        build_with(builder, "ConvTranspose",
                   VALUES(build_channels_first(builder, x), weights, is_constant ? bias : NULL),
                   (Attributes){attributes, is_constant ? 3 : 1});
    if (is_constant)
        return build_channels_last(builder, y);
    Value *before = build_formula(builder, "0 - max(x, 0) / 2", excess, NULL, NULL);
    Value *amounts = build_concat(
        builder, VALUES(before, build_formula(builder, "0 - x - y", excess, before, NULL)), 0);
    y = build(builder, "Pad", VALUES(y, amounts, NULL, build_integers(builder, INTEGERS(2, 3))));
    return build_sum_if_given(builder, build_channels_last(builder, y), bias);
}

static Value *import_transposed_convolution(Builder *builder, const Call *call) {
    Value *weights = call->inputs[1], *x = call->inputs[2];
    int64_t strides[] = {call->options->stride_h, call->options->stride_w};
    if (!check_weights(builder, weights, 4) || !build_check_rank(builder, x, 4, 4, "its input"))
        return x;
    Value *full =
        build_formula(builder, "(x - 1) * y + z", build_sizes(builder, x, 1, 3),
                      build_integers(builder, strides, 2), build_sizes(builder, weights, 1, 3));
    Value *wanted = build_slice(builder, build_long(builder, call->inputs[0]), 0, 1, 3);
    return build_transposed(builder, x, weights, call->inputs[3], strides,
                            build(builder, "Sub", VALUES(full, wanted)));
}

Value *import_biased_transposed_convolution(Builder *builder, const Call *call) {
    enum { SAME = 1 };
    struct {
        int32_t padding, stride_width, stride_height;
    } options = {0};
    Value *x = call->inputs[0], *weights = call->inputs[1];
    if (call->op->custom_options.size >= sizeof options)
        memcpy(&options, call->op->custom_options.data, sizeof options);
    int64_t strides[] = {options.stride_height, options.stride_width};
    if (!check_weights(builder, weights, 4) || strides[0] < 1 || strides[1] < 1)
        return builder_fail(builder, "its options give no strides");
    Value *excess = build_formula(
        builder, options.padding == SAME ? "max(z - modulo(x - 1, y) - 1, 0)" : "0 * z",
        build_sizes(builder, x, 1, 3), build_integers(builder, strides, 2),
        build_sizes(builder, weights, 1, 3));
    return build_transposed(builder, x, weights, call->inputs[2], strides, excess);
}

static Value *build_picked(Builder *builder, Value *x, const Shape *shape,
                           const LiteOptions *options) {
    for (int axis = 2; axis < 4; axis++) {
        int64_t count = shape->dims[axis].constant;
        Tensor *sources = tensor_create(builder_arena(builder), ELEMENT_INT64, &count, 1);
        for (int64_t i = 0; i < count; i++)
            tensor_set_integer(
                sources, i, nearest_source(options, i, x->type.shape.dims[axis].constant, count));
        x = build_gather(builder, x, build_constant(builder, sources), axis);
    }
    return x;
}

static Value *import_resize(Builder *builder, const Call *call) {
    const LiteOptions *options = call->options;
    Value *x = build_channels_first(builder, call->inputs[0]),
          *sizes = build_long_vector(builder, call->inputs[1]);
    bool is_nearest = call->op->code == LITE_RESIZE_NEAREST_NEIGHBOR,
         is_centred = options->half_pixel_centers || options->align_corners;
    Value *y = build_with(
        builder, "Resize",
        VALUES(x, NULL, NULL,
               build_concat(builder, VALUES(build_sizes(builder, x, 0, 2), sizes), 0)),
        ATTRIBUTES(attribute_string("mode", is_nearest ? "nearest" : "linear"),
                   attribute_string("coordinate_transformation_mode", options->align_corners
                                                                          ? "align_corners"
                                                                      : is_centred ? "half_pixel"
                                                                                   : "asymmetric"),
                   attribute_string("nearest_mode", is_centred ? "round_prefer_ceil" : "floor")));
    /* The two divide in another order, and so may break a tie differently. */
    enum { MAX_COMPARED = 1 << 16 };
    bool is_compared = is_nearest && !builder->error->failed;
    for (int axis = 2; axis < 4; axis++)
        is_compared &= !x->type.shape.dims[axis].terms && !y->type.shape.dims[axis].terms &&
                       y->type.shape.dims[axis].constant <= MAX_COMPARED;
    if (is_compared && !(resize_picks_alike(y->producer, 2, options) &&
                         resize_picks_alike(y->producer, 3, options)))
        y = build_picked(builder, x, &y->type.shape, options);
    return build_channels_last(builder, y);
}

static Value *import_blocks(Builder *builder, const Call *call) {
    return build_channels_last(
        builder,
        build_with(builder, call->op->code == LITE_DEPTH_TO_SPACE ? "DepthToSpace" : "SpaceToDepth",
                   VALUES(build_channels_first(builder, call->inputs[0])),
                   ATTRIBUTES(attribute_int("blocksize", call->options->block_size))));
}

static Value *import_local_response(Builder *builder, const Call *call) {
    const LiteOptions *options = call->options;
    int64_t size = 2 * options->radius + 1;
    return build_channels_last(
        builder, build_with(builder, "LRN", VALUES(build_channels_first(builder, call->inputs[0])),
                            ATTRIBUTES(attribute_int("size", size),
                                       attribute_real("alpha", options->alpha * (double)size),
                                       attribute_real("beta", options->beta),
                                       attribute_real("bias", options->bias))));
}

/* Moves a factor `block` from the front of axis 0 to the back of `axis`, or the other way. */
static Value *build_exchanged(Builder *builder, Value *x, int axis, int64_t block, bool to_batch) {
    Value *factor = build_vector_of(builder, block), *batch = build_sizes(builder, x, 0, 1),
          *length = build_sizes(builder, x, axis, axis + 1);
    Value *between = build_sizes(builder, x, 1, axis),
          *rest = build_sizes(builder, x, axis + 1, value_rank(x));
    Value *new_batch = build(builder, to_batch ? "Mul" : "Div", VALUES(batch, factor)),
          *new_length = build(builder, to_batch ? "Div" : "Mul", VALUES(length, factor));
    x = build_reshape(builder, x,
                      to_batch ? VALUES(batch, between, new_length, factor, rest)
                               : VALUES(factor, new_batch, between, length, rest));
    if (!builder->error->failed)
        x = build_moved(builder, x, to_batch ? axis + 1 : 0, to_batch ? 0 : axis + 1);
    return build_reshape(builder, x, VALUES(new_batch, between, new_length, rest));
}

static Value *import_batching(Builder *builder, const Call *call) {
    Value *x = call->inputs[0];
    int64_t blocks[2 * MAX_RANK], pairs[2 * MAX_RANK];
    int count = import_integers(builder, call->inputs[1], blocks);
    if (import_integers(builder, call->inputs[2], pairs) != 2 * count || count >= value_rank(x))
        return builder_fail(builder, "its blocks do not fit its input");
    bool to_batch = call->op->code == LITE_SPACE_TO_BATCH_ND;
    for (int step = 0; step < count && !builder->error->failed; step++) {
        int i = to_batch ? count - 1 - step : step;
        int64_t before = integer_clamp(pairs[2 * i], 0, INT32_MAX),
                after = integer_clamp(pairs[2 * i + 1], 0, INT32_MAX);
        if (blocks[i] < 1)
            return builder_fail(builder, "its blocks must be positive");
        x = build_exchanged(builder,
                            to_batch ? build_pad_axis(builder, x, i + 1, before, after, NULL) : x,
                            i + 1, blocks[i], to_batch);
        x = to_batch ? x : build_slice(builder, x, i + 1, before, after ? -after : INT64_MAX);
    }
    return x;
}

const ImportRow window_importers[] = {
    ROW(CONV_2D, import_convolution, 2, .rank = 4),
    ROW(DEPTHWISE_CONV_2D, import_convolution, 2, .rank = 4),
    ROW(CONV_3D, import_convolution, 2, .rank = 5),
    ROW(TRANSPOSE_CONV, import_transposed_convolution, 3),
    ROW(MAX_POOL_2D, import_pool, 1, .rank = 4),
    ROW(AVERAGE_POOL_2D, import_pool, 1, .rank = 4),
    ROW(L2_POOL_2D, import_pool, 1, .rank = 4),
    ROW(RESIZE_BILINEAR, import_resize, 2, .rank = 4),
    ROW(RESIZE_NEAREST_NEIGHBOR, import_resize, 2, .rank = 4),
    ROW(DEPTH_TO_SPACE, import_blocks, 1, .rank = 4),
    ROW(SPACE_TO_DEPTH, import_blocks, 1, .rank = 4),
    ROW(LOCAL_RESPONSE_NORMALIZATION, import_local_response, 1, .rank = 4),
    ROW(SPACE_TO_BATCH_ND, import_batching, 3),
    ROW(BATCH_TO_SPACE_ND, import_batching, 3),
    {0},
};
