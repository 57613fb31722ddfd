/* Padding, convolutions, pools and resampling. */
#include "formats/nnef/reader.h"

#include "base/integer.h"

#include <math.h>

typedef enum Border {
    BORDER_CONSTANT,
    BORDER_IGNORE,
    BORDER_REFLECT,
    BORDER_REFLECT_EVEN,
    BORDER_REPLICATE,
} Border;

/* A window over the last `rank` axes of a tensor. */
typedef struct Sliding {
    int rank;
    int64_t size[MAX_RANK], stride[MAX_RANK], dilation[MAX_RANK];
    int64_t before[MAX_RANK], after[MAX_RANK];
    bool is_automatic; /* the padding depends on a symbolic size */
    Border border;
} Sliding;

/* tract spells "replicate" as "replicated". */
static Border read_border(const Call *call) {
    int choice =
        call_choice(call, "border", "constant|ignore|reflect|reflect-even|replicate|replicated");
    return (Border)integer_min(choice, BORDER_REPLICATE);
}

static int64_t bounded(const Call *call, const char *name, int64_t number, int64_t lowest) {
    if (number >= lowest && number <= INT32_MAX)
        return number;
    reader_fail(call->reader, "%lld is out of range for the %s", (long long)number, name);
    return 1;
}

static void read_entries(const Call *call, const char *name, int rank, int64_t *entries) {
    Integers list = call_integers(call, name);
    if (list.count && list.count != rank)
        reader_fail(call->reader, "the %s has %d entries, not %d", name, list.count, rank);
    for (int i = 0; i < rank; i++)
        entries[i] = i < list.count ? bounded(call, name, list.items[i], 1) : 1;
}

/* False if the padding is left to follow from the sizes. */
static bool read_padding(const Call *call, Sliding *window) {
    Item list = call_list(call, "padding");
    if (list.count && list.count != window->rank)
        reader_fail(call->reader, "the padding has %d entries, not %d", list.count, window->rank);
    for (int i = 0; i < list.count && !reader_failed(call->reader); i++) {
        Item pair = list.items[i];
        if (pair.count != 2)
            return reader_fail_kind(call->reader, "a pair of integers", pair).integer;
        window->before[i] =
            bounded(call, "padding", item_integer(call->reader, pair.items[0]), -INT32_MAX);
        window->after[i] =
            bounded(call, "padding", item_integer(call->reader, pair.items[1]), -INT32_MAX);
    }
    return list.count;
}

static int64_t span(const Sliding *window, int axis) {
    return (window->size[axis] - 1) * window->dilation[axis] + 1;
}

/* Reads all but the rank and size. `sizes` are those of the side that the windows lie on. */
static void read_sliding(const Call *call, Sliding *window, const Dim *sizes) {
    read_entries(call, "stride", window->rank, window->stride);
    read_entries(call, "dilation", window->rank, window->dilation);
    window->border = read_border(call);
    if (read_padding(call, window))
        return;
    for (int i = 0; i < window->rank; i++) {
        Dim last = dim_modulo(dim_offset(sizes[i], -1), dim_of(window->stride[i]));
        int64_t total = integer_max(span(window, i) - 1 - last.constant, 0);
        window->is_automatic |= !dim_is_constant(last) && span(window, i) > 1;
        window->before[i] = total / 2;
        window->after[i] = total - total / 2;
    }
}

static Value *build_mirrored(Builder *builder, Value *value, int axis, int64_t before,
                             int64_t after) {
    Value *parts[] = {NULL, value, NULL};
    int64_t bounds[][2] = {{before - 1, INT64_MIN}, {0}, {-1, -1 - after}};
    for (int side = 0; side < 3; side += 2)
        parts[side] = build(builder, "Slice",
                            VALUES(value, build_vector_of(builder, bounds[side][0]),
                                   build_vector_of(builder, bounds[side][1]),
                                   build_vector_of(builder, axis), build_vector_of(builder, -1)));
    return build_concat(builder, (Values){parts + !before, 1 + !!before + !!after}, axis);
}

/* Applies the window's padding, and clears it. */
static Value *build_padded(Builder *builder, Value *value, Sliding *window, double fill) {
    int rank = value_rank(value);
    int first = rank - window->rank;
    int64_t pads[2 * MAX_RANK] = {0};
    bool is_needed = false;
    if (window->is_automatic)
        return builder_fail(builder, "this border needs explicit padding on a symbolic size");
    for (int i = 0; i < window->rank && first >= 0; i++) {
        int64_t before = window->before[i];
        int64_t after = window->after[i];
        if (window->border == BORDER_REFLECT_EVEN && (before > 0 || after > 0)) {
            value = build_mirrored(builder, value, first + i, integer_max(before, 0),
                                   integer_max(after, 0));
            before = integer_min(before, 0);
            after = integer_min(after, 0);
        }
        pads[first + i] = before;
        pads[rank + first + i] = after;
        is_needed |= before || after;
        window->before[i] = window->after[i] = 0;
    }
    const char *mode = window->border == BORDER_REFLECT     ? "reflect"
                       : window->border == BORDER_REPLICATE ? "edge"
                                                            : "constant";
    return is_needed
               ? build_with(builder, "Pad",
                            VALUES(value, build_integers(builder, pads, 2 * rank),
                                   fill != 0 ? build_number_like(builder, value, fill) : NULL),
                            ATTRIBUTES(attribute_string("mode", mode)))
               : value;
}

static Item read_pad(Call *call) {
    Value *input = call_tensor(call, "input");
    Sliding window = {.rank = value_rank(input), .border = read_border(call)};
    read_padding(call, &window);
    return item_of_tensor(build_padded(call->builder, input, &window, call_real(call, "value")));
}

/* Leaves the window only padding that an ONNX operator takes: none below 0, and only zeros. */
static Value *build_cropped(Builder *builder, Value *value, Sliding *window) {
    if (window->border > BORDER_IGNORE)
        return build_padded(builder, value, window, 0);
    Sliding crop = {.rank = window->rank};
    for (int i = 0; i < window->rank; i++) {
        crop.before[i] = integer_min(window->before[i], 0);
        crop.after[i] = integer_min(window->after[i], 0);
        window->before[i] -= crop.before[i];
        window->after[i] -= crop.after[i];
    }
    return build_padded(builder, value, &crop, 0);
}

/* A windowed operator on the window's axes from `first` on. */
static Value *build_sliding(Builder *builder, const char *name, Values inputs,
                            const Sliding *window, int first, Attribute other) {
    int rank = window->rank - first;
    int64_t pads[2 * MAX_RANK];
    for (int i = 0; i < rank; i++) {
        pads[i] = window->before[first + i];
        pads[rank + i] = window->after[first + i];
    }
    return build_with(builder, name, inputs,
                      ATTRIBUTES(attribute_ints("kernel_shape", window->size + first, rank),
                                 attribute_ints("strides", window->stride + first, rank),
                                 attribute_ints("dilations", window->dilation + first, rank),
                                 window->is_automatic ? attribute_string("auto_pad", "SAME_UPPER")
                                                      : attribute_ints("pads", pads, 2 * rank),
                                 other));
}

static bool read_filter(const Call *call, const Value *input, const Value *filter,
                        Sliding *window) {
    const Shape *shape = &filter->type.shape;
    if (shape->rank < 3 || shape->rank != value_rank(input) || !shape_is_constant(shape))
        reader_fail(call->reader, "the filter %s does not suit the input %s",
                    shape_text(shape, call->reader->arena),
                    shape_text(&input->type.shape, call->reader->arena));
    if (reader_failed(call->reader))
        return false;
    window->rank = shape->rank - 2;
    for (int i = 0; i < window->rank; i++)
        window->size[i] = bounded(call, "filter", shape->dims[i + 2].constant, 1);
    return true;
}

/* NULL for none. One number serves all channels. */
static Value *read_bias(const Call *call, const Value *input, int64_t channels) {
    Builder *builder = call->builder;
    Item item = call_item(call, "bias");
    if (item.kind <= ITEM_REAL && item_real(call->reader, item) == 0)
        return NULL;
    Value *bias = item_tensor(call->reader, item, input->type.element);
    bias = build_reshape(builder, build_cast(builder, bias, input->type.element),
                         VALUES(build_vector_of(builder, -1)));
    if (dim_is(bias->type.shape.dims[0], 1) && channels != 1)
        bias = build(builder, "Expand", VALUES(bias, build_vector_of(builder, channels)));
    return bias->constant ? build_constant(builder, bias->constant) : bias;
}

static Value *convolve(const Call *call, Value *input, Value *filter, int64_t groups) {
    Sliding window = {0};
    if (!read_filter(call, input, filter, &window))
        return input;
    read_sliding(call, &window, input->type.shape.dims + 2);
    groups = groups ? groups : input->type.shape.dims[1].constant;
    Value *bias = read_bias(call, input, filter->type.shape.dims[0].constant);
    input = build_cropped(call->builder, input, &window);
    return build_sliding(call->builder, "Conv", VALUES(input, filter, bias), &window, 0,
                         attribute_int("group", groups));
}

static Value *read_like(const Call *call, const char *name, const Value *pattern) {
    Value *value = item_tensor(call->reader, call_item(call, name), pattern->type.element);
    return build_cast(call->builder, value, pattern->type.element);
}

static Item read_conv(Call *call) {
    Value *input = call_tensor(call, "input");
    return item_of_tensor(
        convolve(call, input, read_like(call, "filter", input), call_integer(call, "groups")));
}

static Item read_quantized_conv(Call *call) {
    Value *sum = convolve(call, read_centered(call, call_tensor(call, "input"), "a0", -1),
                          read_centered(call, call_tensor(call, "filter"), "b0", 0),
                          call_integer(call, "group"));
    return item_of_tensor(read_requantized(call, sum, 1, "output_dt"));
}

/* Reads a window that spreads each element of `sizes`. Its padding is what is cut from the full
 * result; that follows from the output's shape where there is one, and may be negative. */
static void read_reversed(const Call *call, Sliding *window, const Dim *sizes) {
    Integers wanted = call_integers(call, "output_shape");
    int skipped = wanted.count - window->rank;
    Dim outputs[MAX_RANK];
    read_entries(call, "stride", window->rank, window->stride);
    for (int i = 0; i < window->rank; i++)
        outputs[i] = skipped >= 0
                         ? dim_of(bounded(call, "output_shape", wanted.items[skipped + i], 1))
                         : dim_scale(sizes[i], window->stride[i]);
    read_sliding(call, window, outputs);
    if (window->border > BORDER_IGNORE || (wanted.count && skipped < 0))
        reader_fail(call->reader, "it needs a constant border, and a size for each axis or none");
    if (!wanted.count && call_list(call, "padding").count)
        return;
    for (int i = 0; i < window->rank; i++) {
        Dim full =
            dim_offset(dim_scale(dim_offset(sizes[i], -1), window->stride[i]), span(window, i));
        Dim cut = dim_offset(dim_subtract(full, outputs[i]), -window->before[i]);
        if (!dim_is_constant(cut))
            reader_fail(call->reader, "an output_shape needs an input of constant size");
        window->after[i] = bounded(call, "padding", cut.constant, -INT32_MAX);
    }
}

static Value *build_spread(Builder *builder, Value *input, Value *filter, Sliding *window,
                           int64_t groups) {
    Sliding growth = {.rank = window->rank};
    for (int i = 0; i < window->rank; i++) {
        growth.before[i] = integer_max(-window->before[i], 0);
        growth.after[i] = integer_max(-window->after[i], 0);
        window->before[i] += growth.before[i];
        window->after[i] += growth.after[i];
    }
    Value *result = build_sliding(builder, "ConvTranspose", VALUES(input, filter), window, 0,
                                  attribute_int("group", groups));
    return build_padded(builder, result, &growth, 0);
}

/* The standard's filter is [inputs, outputs / groups, ...]; tract's has the two the other way. */
static Value *build_standard_filter(Builder *builder, Value *filter, int64_t groups) {
    int rank = value_rank(filter);
    Value *taps = build_sizes(builder, filter, 2, rank);
    int64_t inputs = filter->type.shape.dims[1].constant;
    int64_t order[MAX_RANK + 1] = {0, 2, 1};
    for (int axis = 3; axis <= rank; axis++)
        order[axis] = axis;
    Value *grouped = build_reshape(
        builder, filter, VALUES(build_integers(builder, INTEGERS(groups, -1, inputs)), taps));
    return build_reshape(
        builder, build_transpose(builder, grouped, order, value_rank(grouped)),
        VALUES(build_integers(builder, INTEGERS(integer_multiply(groups, inputs), -1)), taps));
}

static Item read_deconv(Call *call) {
    Builder *builder = call->builder;
    Value *input = call_tensor(call, "input");
    Value *filter = read_like(call, "filter", input);
    Sliding window = {0};
    if (!read_filter(call, input, filter, &window))
        return (Item){0};
    int64_t groups = call_integer(call, "groups");
    groups = groups ? groups : input->type.shape.dims[1].constant;
    if (call->reader->document.is_tracts)
        filter = build_standard_filter(builder, filter, groups);
    read_reversed(call, &window, input->type.shape.dims + 2);
    Value *result = build_spread(builder, input, filter, &window, groups);
    Value *bias = read_bias(call, input, result->type.shape.dims[1].constant);
    if (bias && !reader_failed(call->reader))
        result = build(builder, "Add",
                       VALUES(result, build_per_channel(builder, bias, value_rank(result))));
    return item_of_tensor(result);
}

/* A window on one axis, with any others for a batch. */
static Value *build_along(Builder *builder, Value *value, int axis, const Call *call,
                          const Sliding *window,
                          Value *(*apply)(const Call *call, Value *value, Sliding *line)) {
    int rank = value_rank(value);
    Sliding line = {1,
                    {window->size[axis]},
                    {window->stride[axis]},
                    {window->dilation[axis]},
                    {window->before[axis]},
                    {window->after[axis]},
                    window->is_automatic,
                    window->border};
    if (builder->error->failed ||
        (line.size[0] == 1 && line.stride[0] == 1 && !line.before[0] && !line.after[0]))
        return value;
    int64_t order[MAX_RANK];
    for (int i = 0; i < rank; i++)
        order[i] = i == axis ? rank - 1 : i == rank - 1 ? axis : i;
    Value *moved = build_transpose(builder, value, order, rank);
    Value *rows = build_reshape(builder, moved,
                                VALUES(build_size_product(builder, moved, 0, rank - 1),
                                       build_vector_of(builder, 1),
                                       build_sizes(builder, moved, rank - 1, rank)));
    rows = apply(call, rows, &line);
    rows = build_reshape(
        builder, rows,
        VALUES(build_sizes(builder, moved, 0, rank - 1), build_sizes(builder, rows, 2, 3)));
    return builder->error->failed ? rows : build_transpose(builder, rows, order, rank);
}

static Value *build_pool(const Call *call, Value *value, const Sliding *window, int first) {
    bool counts_padding = window->border != BORDER_IGNORE || !call_integer(call, "normalize");
    bool is_maximum = string_equal(call->operation->onnx, "MaxPool");
    return build_sliding(call->builder, call->operation->onnx, VALUES(value), window, first,
                         is_maximum ? attribute_int("ceil_mode", 0)
                                    : attribute_int("count_include_pad", counts_padding));
}

static Value *pool_line(const Call *call, Value *value, Sliding *line) {
    return build_pool(call, value, line, 0);
}

static Sliding read_box(const Call *call, const Value *input) {
    Sliding window = {.rank = value_rank(input)};
    read_entries(call, "size", window.rank, window.size);
    read_sliding(call, &window, input->type.shape.dims);
    return window;
}

static double volume(const Sliding *window) {
    double product = 1;
    for (int i = 0; i < window->rank; i++)
        product *= (double)window->size[i];
    return product;
}

/* tract's maximum ignores the padding under either name. ONNX pools only the axes after the first
 * two, but sums and maxima can be taken axis by axis. */
static Item read_pool(Call *call) {
    Builder *builder = call->builder;
    Value *value = call_tensor(call, "input");
    Sliding window = read_box(call, value);
    bool is_maximum = string_equal(call->operation->onnx, "MaxPool");
    if (is_maximum && window.border == BORDER_CONSTANT && !call->reader->document.is_tracts)
        value = build_padded(builder, value, &window, 0);
    value = build_cropped(builder, value, &window);
    int singly = window.rank >= 3 && window.rank <= 5 ? 2 : window.rank;
    for (int axis = 0; axis < singly; axis++)
        value = build_along(builder, value, axis, call, &window, pool_line);
    if (singly < window.rank)
        value = build_pool(call, value, &window, singly);
    if (!is_maximum && !call_integer(call, "normalize"))
        value = build(builder, "Mul",
                      VALUES(value, build_number_like(builder, value, volume(&window))));
    return item_of_tensor(value);
}

static Value *spread_line(const Call *call, Value *value, Sliding *line) {
    Builder *builder = call->builder;
    Value *ones = build(builder, "Expand",
                        VALUES(build_number_like(builder, value, 1),
                               build_integers(builder, INTEGERS(1, 1, line->size[0]))));
    return build_spread(builder, value, ones, line, 1);
}

static Item read_debox(Call *call) {
    Builder *builder = call->builder;
    Value *value = call_tensor(call, "input");
    Sliding window = {.rank = value_rank(value)};
    read_entries(call, "size", window.rank, window.size);
    read_reversed(call, &window, value->type.shape.dims);
    for (int axis = 0; axis < window.rank; axis++)
        value = build_along(builder, value, axis, call, &window, spread_line);
    if (call_integer(call, "normalize"))
        value = build(builder, "Div",
                      VALUES(value, build_number_like(builder, value, volume(&window))));
    return item_of_tensor(value);
}

/* What each window holds, in row-major order along a new first axis. */
static Value *read_taps(const Call *call) {
    enum { VALUES_OF_TAP = 6 };
    Builder *builder = call->builder;
    Value *input = call_tensor(call, "input");
    Sliding window = read_box(call, input);
    input = build_padded(builder, input, &window, window.border == BORDER_IGNORE ? -INFINITY : 0);
    if (!reader_foresee(call->reader, (int64_t)fmin(volume(&window), INT32_MAX) * VALUES_OF_TAP))
        return input;
    int count = (int)volume(&window);
    Value **taps = ARENA_ARRAY(call->reader->arena, Value *, count);
    for (int tap = 0; tap < count; tap++) {
        int64_t begins[MAX_RANK];
        int64_t ends[MAX_RANK];
        for (int64_t axis = window.rank - 1, rest = tap; axis >= 0; rest /= window.size[axis--]) {
            begins[axis] = rest % window.size[axis] * window.dilation[axis];
            ends[axis] = begins[axis] + 1 - span(&window, (int)axis);
            ends[axis] = ends[axis] ? ends[axis] : INT64_MAX;
        }
        Value *slice = build(builder, "Slice",
                             VALUES(input, build_integers(builder, begins, window.rank),
                                    build_integers(builder, ends, window.rank), NULL,
                                    build_integers(builder, window.stride, window.rank)));
        taps[tap] = build_unsqueeze(builder, slice, 1);
    }
    return build_concat(builder, (Values){taps, count}, 0);
}

static Item read_argmax_pool(Call *call) {
    return item_of_tensor(build_with(call->builder, "ArgMax", VALUES(read_taps(call)),
                                     ATTRIBUTES(attribute_int("keepdims", 0))));
}

static Item read_sample(Call *call) {
    Builder *builder = call->builder;
    Value *index = build_unsqueeze(builder, call_tensor(call, "index"), 1);
    Value *picked = build(builder, "GatherElements", VALUES(read_taps(call), index));
    return item_of_tensor(build(builder, "Squeeze", VALUES(picked, build_axes(builder, 1))));
}

static Item read_resize(Call *call) {
    Builder *builder = call->builder;
    Value *input = call_tensor(call, "input");
    Value *scales = call_has(call, "scales")
                        ? item_tensor(call->reader, call_item(call, "scales"), ELEMENT_FLOAT)
                        : NULL;
    /* tract_onnx_resize has one parameter for both, and tells them apart by their type. */
    bool has_sizes = !scales || element_is(scales->type.element, CLASS_INTEGER);
    Value *sizes = has_sizes ? call_sizes(call, scales ? "scales" : "sizes") : NULL;
    Value *crop = call_has(call, "roi") ? call_tensor(call, "roi") : NULL;
    double coefficient = call_has(call, "cubic_coeff_a") ? call_real(call, "cubic_coeff_a") : -0.75;
    return item_of_tensor(build_with(
        builder, "Resize", VALUES(input, crop, has_sizes ? NULL : scales, sizes),
        ATTRIBUTES(attribute_string("coordinate_transformation_mode",
                                    call_string(call, "coord_transformer")),
                   attribute_string("mode", call_string(call, "interpolator")),
                   attribute_string("nearest_mode", call_string(call, "nearest_mode")),
                   attribute_real("cubic_coeff_a", coefficient),
                   attribute_int("exclude_outside", call_integer(call, "exclude_outside")),
                   attribute_int("antialias", call_integer(call, "antialias")),
                   attribute_real("extrapolation_value", call_real(call, "extrapolation_value")))));
}

static Item read_upsample(Call *call) {
    static const char *const modes[] = {"align_corners", "half_pixel", "asymmetric"};
    Builder *builder = call->builder;
    int method = call_choice(call, "method", "aligned|symmetric|asymmetric");
    if (method)
        call_choice(call, "border", "replicate|reflect-even");
    Value *factors = build_concat(
        builder, VALUES(build_integers(builder, INTEGERS(1, 1)), call_sizes(call, "factor")), 0);
    return item_of_tensor(build_with(
        builder, "Resize",
        VALUES(call_tensor(call, "input"), NULL, build_cast(builder, factors, ELEMENT_FLOAT)),
        ATTRIBUTES(attribute_string("mode", "linear"),
                   attribute_string("coordinate_transformation_mode", modes[method]))));
}

static Item read_grid_sample(Call *call) {
    static const char *const modes[] = {"linear", "nearest", "cubic"};
    return item_of_tensor(build_with(
        call->builder, "GridSample", VALUES(call_tensor(call, "input"), call_tensor(call, "grid")),
        ATTRIBUTES(
            attribute_string("mode", modes[call_choice(call, "mode", "bilinear|nearest|bicubic")]),
            attribute_string("padding_mode", call_string(call, "padding_mode")),
            attribute_int("align_corners", call_integer(call, "align_corners")))));
}

#define RESIZING                                                                                   \
    "coord_transformer = 'half_pixel', interpolator = 'nearest', nearest_mode = 'floor'"
#define SAMPLING "input, grid, mode = 'bilinear', padding_mode = 'zeros', align_corners = false"

const Operation operations_of_windows[] = {
    {"pad", "input, padding, border = 'constant', value = 0.0", .read = read_pad},
    {"conv", "input, filter, bias = 0.0, " WINDOW ", groups = 1", .read = read_conv},
    {"deconv", "input, filter, bias = 0.0, " WINDOW ", output_shape = [], groups = 1",
     .read = read_deconv},
    {"box", "input, size, " WINDOW ", normalize = false", "AveragePool", .read = read_pool},
    {"max_pool", "input, size, " WINDOW, "MaxPool", .read = read_pool},
    {"debox", "input, size, " WINDOW ", output_shape = [], normalize = false", .read = read_debox},
    {"argmax_pool", "input, size, " WINDOW, .read = read_argmax_pool},
    {"sample", "input, index, size, " WINDOW, .read = read_sample},
    {"multilinear_upsample", "input, factor, method = 'symmetric', border = 'replicate'",
     .read = read_upsample},
    {"tract_core_qconv",
     "input, filter, bias = 0, group, " WINDOW ", " REQUANTIZING ", output_dt = ''",
     .read = read_quantized_conv},
    {"tract_core_resize", "input, scales = false, sizes = false, " RESIZING, .read = read_resize},
    {"tract_onnx_resize",
     "input, scales, roi = false, " RESIZING ", cubic_coeff_a = -0.75, exclude_outside = false, "
     "antialias = false, extrapolation_value = 0.0",
     .read = read_resize},
    {"tract_core_grid_sample", SAMPLING, .read = read_grid_sample},
    {"tract_onnx_grid_sample", SAMPLING, .read = read_grid_sample},
    {0},
};
