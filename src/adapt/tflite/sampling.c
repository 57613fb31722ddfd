/* Operators that interpolate at computed places: each is a weighted sum of a few Gathers. */
#include "adapt/tflite/respell.h"
#include "base/text.h"
#include "ops/resize.h"
#include "ops/window.h"

typedef enum Mode { MODE_NEAREST, MODE_LINEAR, MODE_CUBIC } Mode;
typedef enum Edge { EDGE_ZEROS, EDGE_BORDER, EDGE_REFLECT, EDGE_REFLECT_CENTRES } Edge;

/* The positions along one axis that make each sample, all inside the image, as int32. */
typedef struct Taps {
    int count;
    Value *sources[4], *weights[4];
    Value *size; /* int32 */
} Taps;

static Value *build_extent(Builder *builder, Value *image, int axis) {
    return build_real(builder, build_size_scalar(builder, image, axis));
}

static Value *build_float(Builder *builder, double number) {
    return build_scalar(builder, ELEMENT_FLOAT, number);
}

/* For MODE_NEAREST `place` is rounded already. `a` is the cubic kernel's coefficient. */
static Taps build_taps(Builder *builder, Value *place, Value *extent, Mode mode, Edge edge,
                       double a) {
    static const char *const cubic[] = {"((y + 2) * x - y - 3) * x * x + 1",
                                        "y * (((x - 5) * x + 8) * x - 4)"};
    Taps taps = {.count = 1 << mode, .size = build_cast(builder, extent, ELEMENT_INT32)};
    Value *below = build(builder, "Floor", VALUES(place));
    for (int tap = 0; tap < taps.count; tap++) {
        Value *source =
            build(builder, "Add", VALUES(below, build_float(builder, tap - (mode == MODE_CUBIC))));
        Value *distance = build_formula(builder, "abs(x - y)", place, source, NULL);
        Value *weight = build_formula(builder, mode == MODE_CUBIC ? cubic[tap % 3 == 0] : "1 - x",
                                      distance, build_float(builder, a), NULL);
        if (edge == EDGE_ZEROS)
            weight =
                build_formula(builder, "select(y >= 0 && y < z, x, 0)", weight, source, extent);
        if (edge >= EDGE_REFLECT) {
            Value *period = build_formula(
                builder, edge == EDGE_REFLECT ? "2 * x" : "max(2 * x - 2, 1)", extent, NULL, NULL);
            source = build_formula(builder, "x - floor(x / y) * y", source, period, NULL);
            source = build_formula(builder, "min(x, y - z - x)", source, period,
                                   build_float(builder, edge == EDGE_REFLECT));
        }
        taps.sources[tap] = build_cast(
            builder, build_formula(builder, "max(min(x, y - 1), 0)", source, extent, NULL),
            ELEMENT_INT32);
        taps.weights[tap] = weight;
    }
    return taps;
}

/* An image with its channels last and all other axes merged, so that a pixel is a row. */
typedef struct Sampler {
    Value *pixels;
    Value *last_row; /* set if the image may be empty: a row of zeros, which then stands for all */
    Taps taps[MAX_RANK];
    int rank;
    const char *reducer;
} Sampler;

static Sampler start_sampler(Builder *builder, Value *image) {
    Value *pixels = build_moved(builder, build_real(builder, image), 1, value_rank(image) - 1);
    pixels = build_with(builder, "Flatten", VALUES(pixels), ATTRIBUTES(attribute_int("axis", -1)));
    Value *last_row = NULL;
    if (dim_lowest(shape_product(&image->type.shape, 2, value_rank(image))) < 1) {
        last_row = build_cast(builder, build_size_scalar(builder, pixels, 0), ELEMENT_INT32);
        pixels = build_pad_axis(builder, pixels, 0, 0, 1, NULL);
    }
    return (Sampler){pixels, last_row, .rank = value_rank(image) - 2, .reducer = "Add"};
}

/* The samples have the shape that `row` and the taps broadcast to, and then the channels. */
static Value *build_samples(Builder *builder, const Sampler *sampler, int axis, Value *row,
                            Value *weight) {
    if (axis == sampler->rank && sampler->last_row)
        row = build(builder, "Min", VALUES(row, sampler->last_row));
    if (axis == sampler->rank)
        return build(builder, "Mul",
                     VALUES(build_gather(builder, sampler->pixels, row, 0),
                            build_unsqueeze(builder, weight, 1U << value_rank(weight))));
    const Taps *taps = &sampler->taps[axis];
    Value *total = NULL;
    for (int tap = 0; tap < taps->count; tap++) {
        Value *term =
            build_samples(builder, sampler, axis + 1,
                          build_formula(builder, "x * y + z", row, taps->size, taps->sources[tap]),
                          weight ? build(builder, "Mul", VALUES(weight, taps->weights[tap]))
                                 : taps->weights[tap]);
        total = total ? build(builder, sampler->reducer, VALUES(total, term)) : term;
    }
    return total;
}

static Value *build_image_numbers(Builder *builder, Value *images, int rank) {
    return build_cast(builder, build_along(builder, build_positions(builder, images, 0), 0, rank),
                      ELEMENT_INT32);
}

static Mode read_mode(const Node *node) {
    return (Mode)string_position_among(node_string(node, "mode"), "nearest|linear|cubic");
}

static Value *respell_grid_sample(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0), *grid = build_real(builder, node_input(node, 1));
    if (x->type.element == ELEMENT_DOUBLE || value_rank(x) > 5)
        return NULL;
    Sampler sampler = start_sampler(builder, x);
    bool aligns = node_int(node, "align_corners");
    Edge edge =
        (Edge)string_position_among(node_string(node, "padding_mode"), "zeros|border|reflection");
    edge = edge == EDGE_REFLECT && aligns ? EDGE_REFLECT_CENTRES : edge;
    for (int axis = 0; axis < sampler.rank; axis++) {
        Value *extent = build_extent(builder, x, axis + 2);
        Value *place = build_gather(builder, grid, build_integer(builder, sampler.rank - 1 - axis),
                                    sampler.rank + 1);
        place = build_formula(builder, aligns ? "(x + 1) / 2 * (y - 1)" : "((x + 1) * y - 1) / 2",
                              place, extent, NULL);
        if (read_mode(node) == MODE_NEAREST)
            place = build(builder, "Round", VALUES(place));
        sampler.taps[axis] = build_taps(builder, place, extent, read_mode(node), edge, -0.75);
    }
    Value *samples = build_samples(builder, &sampler, 0,
                                   build_image_numbers(builder, x, sampler.rank + 1), NULL);
    return build_cast(builder, build_moved(builder, samples, sampler.rank + 1, 1), x->type.element);
}

static Value *respell_affine_grid(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *theta = node_input(node, 0), *sizes = node_input(node, 1), *grid = NULL;
    int rank = value_rank(node->outputs[0]) - 2;
    if (rank < 2)
        return NULL;
    theta = build_unsqueeze(builder, theta, axes_between(1, rank + 1));
    grid = build_gather(builder, theta, build_integer(builder, rank), rank + 2);
    for (int axis = 0; axis < rank; axis++) {
        Value *size = build_gather(builder, sizes, build_integer(builder, axis + 2), 0);
        Value *steps = build_formula(
            builder,
            node_int(node, "align_corners") ? "2 * x / max(y - 1, 1) - 1" : "(2 * x + 1) / y - 1",
            build_cast(builder, build_counting(builder, size), theta->type.element),
            build_cast(builder, size, theta->type.element), NULL);
        grid = build_formula(
            builder, "x + y * z", grid, build_along(builder, steps, axis + 1, rank + 2),
            build_gather(builder, theta, build_integer(builder, rank - 1 - axis), rank + 2));
    }
    return grid;
}

/* Along one axis, [regions, bins * samples]. Every bin gets as many samples as the largest needs:
 * the spare ones repeat its last, and weigh nothing in an average. */
static Taps build_region_taps(Builder *builder, const Node *node, int axis, Value **shape) {
    Value *boxes = build(builder, "Mul",
                         VALUES(build_real(builder, node_input(node, 1)),
                                build_float(builder, node_real(node, "spatial_scale"))));
    bool is_centred = node_string_is(node, "coordinate_transformation_mode", "half_pixel");
    boxes = build_unsqueeze(
        builder, build(builder, "Sub", VALUES(boxes, build_float(builder, is_centred ? 0.5 : 0))),
        6);
    Value *start = build_gather(builder, boxes, build_integer(builder, 1 - axis), 3),
          *end = build_gather(builder, boxes, build_integer(builder, 3 - axis), 3);
    Value *bins = build_integer(builder, node_int(node, axis ? "output_width" : "output_height"));
    Value *step = build_formula(builder, is_centred ? "(y - x) / z" : "max(y - x, 1) / z", start,
                                end, build_real(builder, bins));
    Value *needed = node_int(node, "sampling_ratio") > 0
                        ? build_float(builder, (double)node_int(node, "sampling_ratio"))
                        : build(builder, "Ceil", VALUES(step));
    Value *most = build_cast(builder,
                             build_formula(builder, "max(x, 1)",
                                           build_reduce(builder, "ReduceMax", needed,
                                                        axes_between(0, value_rank(needed)), false),
                                           NULL, NULL),
                             ELEMENT_INT64);
    Value *sample = build_real(builder, build_counting(builder, most)),
          *extent = build_extent(builder, node_input(node, 0), axis + 2);
    Value *place = build_formula(
        builder, "z + (min(x, y - 1) + 0.5) / max(y, 1)", sample, needed,
        build_unsqueeze(builder, build_real(builder, build_counting(builder, bins)), 2));
    place = build_formula(builder, "x + y * z", start, step, place);
    Value *share = build_formula(
        builder, node_string_is(node, "mode", "avg") ? "(x < y) / max(y, 1)" : "0 * x + (y > 0)",
        sample, needed, NULL);
    share = build_formula(builder, "select(y >= -1 && y <= z, x, 0)", share, place, extent);
    Taps taps =
        build_taps(builder, build_formula(builder, "min(max(x, 0), y - 1)", place, extent, NULL),
                   extent, MODE_LINEAR, EDGE_BORDER, 0);
    Value *count = build_unsqueeze(builder, build(builder, "Mul", VALUES(bins, most)), 1),
          *one = build_vector_of(builder, 1);
    Values line = VALUES(build_vector_of(builder, -1), axis ? one : count, axis ? count : one);
    for (int tap = 0; tap < taps.count; tap++) {
        taps.sources[tap] = build_reshape(builder, taps.sources[tap], line);
        taps.weights[tap] =
            build_reshape(builder, build(builder, "Mul", VALUES(taps.weights[tap], share)), line);
    }
    *shape = build_concat(
        builder, VALUES(build_unsqueeze(builder, bins, 1), build_unsqueeze(builder, most, 1)), 0);
    return taps;
}

static Value *respell_roi_align(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0), *bins[2];
    if (x->type.element == ELEMENT_DOUBLE)
        return NULL;
    bool averages = node_string_is(node, "mode", "avg");
    Sampler sampler = start_sampler(builder, x);
    sampler.reducer = averages ? "Add" : "Max";
    for (int axis = 0; axis < 2; axis++)
        sampler.taps[axis] = build_region_taps(builder, node, axis, &bins[axis]);
    Value *images =
        build_cast(builder, build_unsqueeze(builder, node_input(node, 2), 6), ELEMENT_INT32);
    Value *samples = build_reshape(builder, build_samples(builder, &sampler, 0, images, NULL),
                                   VALUES(build_sizes(builder, images, 0, 1), bins[0], bins[1],
                                          build_sizes(builder, x, 1, 2)));
    samples = build_reduce(builder, averages ? "ReduceSum" : "ReduceMax", samples,
                           1U << 2 | 1U << 4, false);
    return build_cast(builder, build_moved(builder, samples, 3, 1), x->type.element);
}

/* Along each axis in turn, the maximum over the positions that a mask leaves to each bin. */
static Value *respell_roi_pool(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0), *rois = build_unsqueeze(builder, node_input(node, 1), 6);
    Value *scale = build_number_like(builder, x, node_real(node, "spatial_scale"));
    Value *boxes =
        build_formula(builder, "select(x < 0, -1, 1) * floor(abs(x * y) + 0.5)", rois, scale, NULL);
    x = build_gather(
        builder, x,
        build_cast(builder,
                   build_gather(builder, node_input(node, 1), build_integer(builder, 0), 1),
                   ELEMENT_INT64),
        0);
    for (int axis = 0; axis < 2; axis++) {
        Value *start = build_gather(builder, boxes, build_integer(builder, 2 - axis), 3),
              *end = build_gather(builder, boxes, build_integer(builder, 4 - axis), 3);
        Value *bins = build_integer(builder, window_entry(node, "pooled_shape", axis, 1));
        Value *step = build_formula(builder, "max(y - x + 1, 1) / z", start, end,
                                    build_cast(builder, bins, x->type.element));
        Value *bin = build_unsqueeze(
            builder, build_cast(builder, build_counting(builder, bins), x->type.element), 2);
        Value *place = build(
            builder, "Sub",
            VALUES(build_cast(builder, build_positions(builder, x, 2), x->type.element), start));
        Value *is_inside =
            build_formula(builder, "x >= floor(y * z) && x < ceil((y + 1) * z)", place, bin, step);
        x = build_formula(builder, "select(y, x, -inf)",
                          build_unsqueeze(builder, build_moved(builder, x, 2, 3), 1U << 3),
                          build_unsqueeze(builder, is_inside, 6), NULL);
        x = build_reduce(builder, "ReduceMax", x, 1U << 4, false);
    }
    return build_formula(builder, "select(x == -inf, 0, x)", x, NULL, NULL);
}

/* Where each tap of each window lies along an axis before its offset: [taps, outputs]. */
static Value *build_undeformed(Builder *builder, const Node *node, int axis) {
    int64_t kernel[] = {input_dim(node, 1, 2).constant, input_dim(node, 1, 3).constant};
    int64_t sizes[] = {kernel[0] * kernel[1],
                       input_dim(node, 2, 2).constant * input_dim(node, 2, 3).constant};
    Tensor *places = tensor_create(builder_arena(builder), ELEMENT_FLOAT, sizes, 2);
    for (int64_t i = 0, width = input_dim(node, 2, 3).constant; i < tensor_count(places); i++) {
        int64_t tap = i / sizes[1], output = i % sizes[1];
        tensor_set_integer(places, i,
                           (axis ? output % width : output / width) *
                                   window_entry(node, "strides", axis, 1) +
                               (axis ? tap % kernel[1] : tap / kernel[1]) *
                                   window_entry(node, "dilations", axis, 1) -
                               window_entry(node, "pads", axis, 0));
    }
    return build_constant(builder, places);
}

/* Samples every tap, with each group of offsets as an image of its own, and then convolves 1x1. */
static Value *respell_deformed(Builder *builder, const Node *node, UNUSED Value **outputs) {
    enum { X, WEIGHTS, OFFSETS, BIAS, MASK };
    Value *x = node_input(node, X), *w = node_input(node, WEIGHTS),
          *offsets = node_input(node, OFFSETS);
    if (value_rank(x) != 4 || x->type.element != ELEMENT_FLOAT ||
        !shape_is_constant(&w->type.shape) || shape_product(&offsets->type.shape, 1, 4).terms)
        return NULL;
    int64_t channels = input_dim(node, WEIGHTS, 1).constant * node_int(node, "group");
    int64_t taps = shape_product(&w->type.shape, 2, 4).constant,
            cells = shape_product(&offsets->type.shape, 2, 4).constant;
    Value *area = build_sizes(builder, offsets, 2, 4);
    x = build_reshape(
        builder, x,
        VALUES(build_integers(builder, INTEGERS(-1, channels / node_int(node, "offset_group"))),
               build_sizes(builder, x, 2, 4)));
    offsets = build_reshape(builder, offsets,
                            VALUES(build_integers(builder, INTEGERS(-1, taps, 2, cells))));
    Sampler sampler = start_sampler(builder, x);
    for (int axis = 0; axis < 2; axis++) {
        Value *place = build(builder, "Add",
                             VALUES(build_gather(builder, offsets, build_integer(builder, axis), 2),
                                    build_undeformed(builder, node, axis)));
        sampler.taps[axis] = build_taps(builder, place, build_extent(builder, x, axis + 2),
                                        MODE_LINEAR, EDGE_ZEROS, 0);
    }
    Value *mask = node_input(node, MASK)
                      ? build_reshape(builder, node_input(node, MASK),
                                      VALUES(build_integers(builder, INTEGERS(-1, taps, cells))))
                      : NULL;
    Value *samples = build_moved(
        builder, build_samples(builder, &sampler, 0, build_image_numbers(builder, x, 3), mask), 3,
        1);
    samples = build_reshape(builder, samples,
                            VALUES(build_integers(builder, INTEGERS(-1, channels * taps)), area));
    w = build_reshape(
        builder, w,
        VALUES(build_sizes(builder, w, 0, 1), build_integers(builder, INTEGERS(-1, 1, 1))));
    return build_with(builder, "Conv", VALUES(samples, w, node_input(node, BIAS)),
                      ATTRIBUTES(attribute_int("group", node_int(node, "group"))));
}

/* Where each output position lies on the input, in the same single-precision steps as Resize. */
static Value *build_resized_places(Builder *builder, const Node *node, Value *before, Value *after,
                                   Value *scale) {
    static const char *const roundings[] = {"floor(x)", "ceil(x)", "floor(x + 0.5)",
                                            "ceil(x - 0.5)"};
    Value *places =
        build_real(builder, build_counting(builder, build_cast(builder, after, ELEMENT_INT64)));
    const char *mode = node_string(node, "coordinate_transformation_mode");
    if (string_equal(mode, "align_corners"))
        places = build_formula(builder, "x * (y - 1) / max(z - 1, 1)", places, before, after);
    else if (string_equal(mode, "asymmetric"))
        places = build_formula(builder, "x / y", places, scale, NULL);
    else if (string_equal(mode, "pytorch_half_pixel"))
        places =
            build_formula(builder, "select(z > 1, (x + 0.5) / y - 0.5, 0)", places, scale, after);
    else if (string_equal(mode, "half_pixel"))
        places = build_formula(builder, "(x + 0.5) / y - 0.5", places, scale, NULL);
    else
        return builder_fail(builder, "%s needs constant sizes", mode);
    int rounding = string_position_among(node_string(node, "nearest_mode"),
                                         "floor|ceil|round_prefer_ceil|round_prefer_floor");
    return read_mode(node) == MODE_NEAREST
               ? build_formula(builder, roundings[rounding], places, NULL, NULL)
               : places;
}

static Value *build_resized_axis(Builder *builder, const Node *node, Value *x, int axis,
                                 int entry) {
    Value *before = build_extent(builder, x, axis), *after = NULL, *scale = NULL;
    if (node_input(node, 3) && !dim_is(input_dim(node, 3, 0), 0)) {
        after = build_real(
            builder, build_gather(builder, node_input(node, 3), build_integer(builder, entry), 0));
        scale = build(builder, "Div", VALUES(after, before));
    } else {
        scale = build_gather(builder, node_input(node, 2), build_integer(builder, entry), 0);
        after = build_formula(builder, "floor(x * y)", before, scale, NULL);
    }
    Taps taps = build_taps(builder, build_resized_places(builder, node, before, after, scale),
                           before, read_mode(node), EDGE_BORDER, node_real(node, "cubic_coeff_a"));
    if (taps.count == 1)
        return build_gather(builder, x, taps.sources[0], axis);
    Value *total = NULL;
    for (int tap = 0; tap < taps.count; tap++) {
        Value *weights = build_cast(
            builder, build_along(builder, taps.weights[tap], axis, value_rank(x)), x->type.element);
        total = build_sum_if_given(
            builder,
            build(builder, "Mul",
                  VALUES(build_gather(builder, x, taps.sources[tap], axis), weights)),
            total);
    }
    return total;
}

/* Only for sizes that are not constant: the operator's own expansion has tables for the others. */
static Value *respell_resize(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0);
    Axes axes;
    axes_from_attribute(node, value_rank(x), &axes, NULL);
    bool has_tables = true, stays[MAX_RANK];
    Arena *arena = arena_create(builder_arena(builder));
    for (int i = 0; i < axes.count; i++) {
        ResizeAxis table;
        bool is_known = resize_short_axis(node, axes.items[i], &table, arena);
        stays[i] = is_known && table.is_identity;
        has_tables &= is_known;
    }
    arena_destroy(arena);
    if (has_tables || node_int(node, "antialias") || node_int(node, "exclude_outside") ||
        !node_string_is(node, "keep_aspect_ratio_policy", "stretch") ||
        (read_mode(node) != MODE_NEAREST && !element_is(x->type.element, CLASS_REAL)))
        return NULL;
    for (int i = 0; i < axes.count; i++)
        x = stays[i] ? x : build_resized_axis(builder, node, x, axes.items[i], i);
    return x;
}

const Respelling sampling_respellings[] = {
    {"GridSample", respell_grid_sample},
    {"AffineGrid", respell_affine_grid},
    {"RoiAlign", respell_roi_align},
    {"MaxRoiPool", respell_roi_pool},
    {"DeformConv", respell_deformed},
    {"Resize", respell_resize},
    {0},
};
