/* Pools and transposed convolutions beyond TFLite's, and rearrangements of blocks. */
#include "adapt/tflite/respell.h"
#include "formats/tflite/forms.h"

#include <math.h>

static bool is_dilated(const Window *window) {
    for (int i = 0; i < window->rank; i++)
        if (window->axes[i].dilation > 1 && window->axes[i].kernel > 1)
            return true;
    return false;
}

static bool is_flat_pool(const Node *node, const Window *window) {
    return window->rank <= 2 && !is_dilated(window) && !node_gives(node, 1);
}

/* TFLite's average leaves out what SAME pads, and counts what a PAD before it adds. */
static bool divides_rightly(const Node *node, const Window *window) {
    bool counts_pads = node_int(node, "count_include_pad"), overhangs = false;
    for (int i = 0; i < window->rank; i++)
        overhangs |= !dim_is(window->axes[i].overhang, 0);
    return counts_pads ? !overhangs : window_padding(window) >= 0;
}

bool pool_is_plain(const Node *node, Error *why) {
    Window window;
    return (node_window(node, &window) && is_flat_pool(node, &window) &&
            (node_is(node, "MaxPool") || divides_rightly(node, &window))) ||
           error_set(why, "TFLite's pools have no such window");
}

/* With ceil_mode the overhang depends on the size; the most that it can be serves for all, as long
 * as no window starts past the pads, which holds if the kernel is as long as the stride. */
static bool fix_overhangs(Window *window) {
    for (WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++)
        if (axis->overhang.terms && axis->pad_end.constant + axis->stride <= window_span(axis))
            axis->overhang = dim_of(axis->stride - 1);
    return window_is_constant(window);
}

static Value *build_window_padded(Builder *builder, Value *x, const Window *window, double pad,
                                  double overhang) {
    for (int i = 0; i < window->rank; i++)
        x = build_pad_axis(builder, x, i + 2, window->axes[i].pad_begin.constant,
                           window->axes[i].pad_end.constant, build_number_like(builder, x, pad));
    for (int i = 0; i < window->rank; i++)
        x = build_pad_axis(builder, x, i + 2, 0, window->axes[i].overhang.constant,
                           build_number_like(builder, x, overhang));
    return x;
}

/* What one tap of every window reads along an axis. */
static Value *build_tap(Builder *builder, Value *padded, const Window *window, int axis,
                        int64_t tap) {
    const WindowAxis *along = &window->axes[axis];
    int64_t later = (along->kernel - 1 - tap) * along->dilation;
    return build_strided(builder, padded, axis + 2, tap * along->dilation,
                         later ? -later : INT64_MAX, along->stride);
}

/* The mean of each window over an input that is padded already. */
static Value *build_means(Builder *builder, Value *x, const Window *window) {
    int64_t kernel[MAX_RANK], strides[MAX_RANK];
    for (int i = 0; i < window->rank; i++) {
        kernel[i] = window->axes[i].kernel;
        strides[i] = window->axes[i].stride;
    }
    if (window->rank <= 2 && !is_dilated(window))
        return build_with(builder, "AveragePool", VALUES(x),
                          ATTRIBUTES(attribute_ints("kernel_shape", kernel, window->rank),
                                     attribute_ints("strides", strides, window->rank)));
    for (int i = 0; i < window->rank; i++) {
        Value *sum = NULL;
        for (int64_t tap = 0; tap < kernel[i]; tap++)
            sum = build_sum_if_given(builder, build_tap(builder, x, window, i, tap), sum);
        x = build(builder, "Div", VALUES(sum, build_number_like(builder, sum, (double)kernel[i])));
    }
    return x;
}

/* The mean with zeros for padding, over the share of each window that counts. */
static Value *respell_average(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Window window;
    if (pool_is_plain(node, &(Error){0}) || !node_window(node, &window) || !fix_overhangs(&window))
        return NULL;
    Value *x = node_input(node, 0);
    Value *ones = build_zeros(
        builder, x->type.element,
        VALUES(build_integers(builder, INTEGERS(1, 1)), build_sizes(builder, x, 2, value_rank(x))));
    ones = build_formula(builder, "x + 1", ones, NULL, NULL);
    ones = build_window_padded(builder, ones, &window, node_int(node, "count_include_pad") != 0, 0);
    return build(
        builder, "Div",
        VALUES(build_means(builder, build_window_padded(builder, x, &window, 0, 0), &window),
               build_means(builder, ones, &window)));
}

static Value *respell_norm_pool(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Window window;
    if (!node_window(node, &window) || !fix_overhangs(&window))
        return NULL;
    Value *x = node_input(node, 0), *p = build_number_like(builder, x, (double)node_int(node, "p"));
    double count = 1;
    for (int i = 0; i < window.rank; i++)
        count *= (double)window.axes[i].kernel;
    x = build_window_padded(builder, build_formula(builder, "power(abs(x), y)", x, p, NULL),
                            &window, 0, 0);
    return build_formula(builder, "power(x * y, 1 / z)", build_means(builder, x, &window),
                         build_number_like(builder, x, count), p);
}

/* Each element's flat position, with the spatial axes the other way round for storage_order 1. */
static Value *build_storage_places(Builder *builder, Value *x, bool reverses) {
    Value *places = build_integer(builder, 0);
    for (int i = 0, rank = value_rank(x); i < rank; i++) {
        int axis = reverses && i >= 2 ? rank + 1 - i : i;
        places = build_formula(builder, "x * y + z", places, build_size_scalar(builder, x, axis),
                               build_along(builder, build_positions(builder, x, axis), axis, rank));
    }
    return places;
}

/* An axis at a time, the last first, so that of equal elements the earliest wins. */
static Value *respell_maximum(Builder *builder, const Node *node, Value **outputs) {
    Window window;
    if (element_is(node_element(node, 0), CLASS_INTEGER) && node->output_count == 1)
        return build_cast(builder,
                          build_like(builder, node,
                                     VALUES(build_real(builder, node_input(node, 0))),
                                     NO_ATTRIBUTES)[0],
                          node_element(node, 0));
    if (!node_window(node, &window) || is_flat_pool(node, &window) || !fix_overhangs(&window) ||
        node_element(node, 0) == ELEMENT_DOUBLE)
        return NULL;
    Value *x = build_window_padded(builder, build_real(builder, node_input(node, 0)), &window,
                                   -INFINITY, -INFINITY),
          *places = NULL;
    if (node_gives(node, 1))
        places = build_window_padded(
            builder,
            build_storage_places(builder, node_input(node, 0), node_int(node, "storage_order")),
            &window, 0, 0);
    for (int axis = window.rank - 1; axis >= 0; axis--) {
        Value *best = build_tap(builder, x, &window, axis, 0),
              *where = places ? build_tap(builder, places, &window, axis, 0) : NULL;
        for (int64_t tap = 1; tap < window.axes[axis].kernel; tap++) {
            Value *next = build_tap(builder, x, &window, axis, tap);
            if (places)
                where = build(builder, "Where",
                              VALUES(build(builder, "Greater", VALUES(next, best)),
                                     build_tap(builder, places, &window, axis, tap), where));
            best = build(builder, "Max", VALUES(best, next));
        }
        x = best;
        places = where;
    }
    outputs[1] = places;
    return build_cast(builder, x, node_element(node, 0));
}

/* TRANSPOSE_CONV gives the full result and at most stride - 1 positions after it. */
bool transposed_convolution_is_plain(const Node *node, Error *why) {
    Window window;
    bool is_plain = node_window(node, &window) && window.rank <= 2 && window.group == 1 &&
                    !is_dilated(&window) && shape_is_constant(node_input_shape(node, 1));
    for (int i = 0; is_plain && i < window.rank; i++)
        is_plain = dim_lowest(window.axes[i].pad_begin) >= 0 &&
                   dim_lowest(window.axes[i].pad_end) > -window.axes[i].stride;
    return is_plain || error_set(why, "TFLite's has no such window");
}

/* Puts stride - 1 zeros after each element. */
static Value *build_spread(Builder *builder, Value *x, int axis, int64_t stride) {
    if (stride == 1)
        return x;
    Value *rows = build_reshape(builder, x,
                                VALUES(build_size_product(builder, x, 0, axis + 1),
                                       build_vector_of(builder, 1),
                                       build_size_product(builder, x, axis + 1, value_rank(x))));
    Value *length =
        build(builder, "Mul",
              VALUES(build_sizes(builder, x, axis, axis + 1), build_integer(builder, stride)));
    return build_reshape(builder, build_pad_axis(builder, rows, 1, 0, stride - 1, NULL),
                         VALUES(build_sizes(builder, x, 0, axis), length,
                                build_sizes(builder, x, axis + 1, value_rank(x))));
}

/* A plain convolution of the spread input with the mirrored kernel. */
static Value *respell_transposed_convolution(Builder *builder, const Node *node,
                                             UNUSED Value **outputs) {
    Window window;
    if (transposed_convolution_is_plain(node, &(Error){0}) || !node_window(node, &window) ||
        !window_is_constant(&window) || !shape_is_constant(node_input_shape(node, 1)))
        return NULL;
    Value *x = node_input(node, 0), *w = node_input(node, 1),
          *taps = build_sizes(builder, w, 2, value_rank(w));
    int64_t inputs = input_dim(node, 1, 0).constant / window.group,
            each = input_dim(node, 1, 1).constant, dilations[MAX_RANK];
    w = build_reshape(builder, w,
                      VALUES(build_integers(builder, INTEGERS(window.group, inputs, each, -1))));
    w = build_moved(builder, build_flipped(builder, w, 3), 1, 2);
    w = build_reshape(builder, w,
                      VALUES(build_integers(builder, INTEGERS(window.group * each, inputs)), taps));
    for (int i = 0; i < window.rank; i++) {
        const WindowAxis *axis = &window.axes[i];
        dilations[i] = axis->dilation;
        x = build_pad_axis(builder, build_spread(builder, x, i + 2, axis->stride), i + 2,
                           window_span(axis) - 1 - axis->pad_begin.constant,
                           window_span(axis) - axis->stride - axis->pad_end.constant, NULL);
    }
    return build_with(builder, "Conv", VALUES(x, w, node_input(node, 2)),
                      ATTRIBUTES(attribute_ints("dilations", dilations, window.rank),
                                 attribute_int("group", window.group)));
}

/* A transposed convolution whose kernel puts each channel at its own tap. */
static Value *respell_columns(Builder *builder, const Node *node, UNUSED Value **outputs) {
    const Tensor *image = node_tensor(node, 1), *block = node_tensor(node, 2);
    if (!image || !block)
        return NULL;
    Value *x = node_input(node, 0);
    int rank = (int)tensor_count(image);
    int64_t sizes[MAX_RANK] = {-1, 1}, spare[MAX_RANK];
    for (int i = 0; i < rank; i++) {
        int64_t span = (tensor_integer(block, i) - 1) * window_entry(node, "dilations", i, 1) + 1;
        int64_t room = tensor_integer(image, i) + window_entry(node, "pads", i, 0) +
                       window_entry(node, "pads", i + rank, 0) - span;
        sizes[1] *= tensor_integer(block, i);
        sizes[i + 2] = room / window_entry(node, "strides", i, 1) + 1;
        spare[i] = room % window_entry(node, "strides", i, 1);
    }
    Value *w =
        build(builder, "EyeLike",
              VALUES(build_zeros(builder, x->type.element,
                                 VALUES(build_integers(builder, INTEGERS(sizes[1], sizes[1]))))));
    w = build_reshape(builder, w,
                      VALUES(build_integers(builder, INTEGERS(sizes[1], 1)), node_input(node, 2)));
    Attribute attributes[4] = {attribute_ints("output_padding", spare, rank)};
    for (int i = 0; i < node->attributes.count; i++)
        attributes[i + 1] = node->attributes.items[i];
    Value *planes = build_with(
        builder, "ConvTranspose",
        VALUES(build_reshape(builder, x, VALUES(build_integers(builder, sizes, rank + 2))), w),
        (Attributes){attributes, node->attributes.count + 1});
    Value *channels = build(
        builder, "Div", VALUES(build_sizes(builder, x, 1, 2), build_integer(builder, sizes[1])));
    return build_reshape(builder, planes,
                         VALUES(build_sizes(builder, x, 0, 1), channels, node_input(node, 1)));
}

/* CRD differs from DCR only in the order of the channels. The Gather that reorders them is moved
 * into the weights if a convolution comes just before. */
static Value *build_channels_reordered(Builder *builder, Value *x, int64_t rows, int64_t columns) {
    Value *order =
        build_reshape(builder, build_counting(builder, build_integer(builder, rows * columns)),
                      VALUES(build_integers(builder, INTEGERS(rows, columns))));
    order = build_flat(builder, build_moved(builder, order, 0, 1));
    const Node *source = x->producer;
    if (!node_is(source, "Conv") || node_int(source, "group") != 1 || !value_only_reader(x) ||
        !node_tensor(source, 1))
        return build_gather(builder, x, order, 1);
    Value *bias =
        node_input(source, 2) ? build_gather(builder, node_input(source, 2), order, 0) : NULL;
    return build_like(
        builder, source,
        VALUES(node_input(source, 0), build_gather(builder, node_input(source, 1), order, 0), bias),
        NO_ATTRIBUTES)[0];
}

static Value *respell_blocks(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0);
    if (node_string_is(node, "mode", "DCR") || !dim_is_constant(input_dim(node, 0, 1)))
        return NULL;
    int64_t area = node_int(node, "blocksize") * node_int(node, "blocksize"),
            channels = input_dim(node, 0, 1).constant;
    bool spreads = node_is(node, "DepthToSpace");
    x = spreads ? build_channels_reordered(builder, x, channels / area, area) : x;
    x = build_like(builder, node, VALUES(x), ATTRIBUTES(attribute_string("mode", "DCR")))[0];
    return spreads ? x : build_channels_reordered(builder, x, area, channels);
}

const Respelling window_respellings[] = {
    {"AveragePool", respell_average},
    {"LpPool", respell_norm_pool},
    {"MaxPool", respell_maximum},
    {"ConvTranspose", respell_transposed_convolution},
    {"Col2Im", respell_columns},
    {"DepthToSpace|SpaceToDepth", respell_blocks},
    {0},
};
