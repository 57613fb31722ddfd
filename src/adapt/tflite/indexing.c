/* Gathering, scattering, selecting and patterns, in terms of positions that Range counts. */
#include "adapt/tflite/respell.h"
#include "base/text.h"
#include "ops/slicing.h"
#include "ops/window.h"

/* offset * size + position, where the position may count from the end. */
static Value *build_descent(Builder *builder, Value *offset, Value *data, int axis, Value *position,
                            bool wraps) {
    Value *size = build_size_scalar(builder, data, axis);
    position = build_cast(builder, position, ELEMENT_INT64);
    if (wraps)
        position = build_formula(builder, "select(x < 0, x + y, x)", position, size, NULL);
    return offset ? build_formula(builder, "x * y + z", offset, size, position) : position;
}

/* The flat positions that the indices of GatherElements or ScatterElements name. */
static Value *build_element_offsets(Builder *builder, const Node *node) {
    Value *data = node_input(node, 0), *indices = node_input(node, 1), *offset = NULL;
    int along = node_axis(node, "axis", value_rank(data));
    for (int axis = 0; axis < value_rank(data); axis++)
        offset = build_descent(builder, offset, data, axis,
                               axis == along ? indices : build_places(builder, indices, axis),
                               axis == along);
    return offset;
}

/* The same for GatherND or ScatterND. `rows` is the data with the indexed axes merged into one. */
static Value *build_row_offsets(Builder *builder, const Node *node, int batch, Value **rows) {
    Value *data = node_input(node, 0), *indices = node_input(node, 1), *offset = NULL;
    int last = value_rank(indices) - 1;
    if (!dim_is_constant(input_dim(node, 1, last)))
        return *rows = builder_fail(builder, "the number of axes that it indexes is not constant");
    int depth = batch + (int)input_dim(node, 1, last).constant;
    for (int axis = 0; axis < depth; axis++)
        offset = build_descent(
            builder, offset, data, axis,
            axis < batch
                ? build_along(builder, build_positions(builder, indices, axis), axis, last)
                : build_gather(builder, indices, build_integer(builder, axis - batch), last),
            axis >= batch);
    *rows = build_reshape(builder, data,
                          VALUES(build_size_product(builder, data, 0, depth),
                                 build_sizes(builder, data, depth, value_rank(data))));
    return offset ? offset : builder_fail(builder, "it indexes no axis");
}

static Value *respell_gather_elements(Builder *builder, const Node *node, UNUSED Value **outputs) {
    return build_gather(builder, build_flat(builder, node_input(node, 0)),
                        build_element_offsets(builder, node), 0);
}

static Value *respell_gather_nd(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *rows = NULL,
          *offsets = build_row_offsets(builder, node, (int)node_int(node, "batch_dims"), &rows);
    return build_gather(builder, rows, offsets, 0);
}

static bool scatters_rows(const Node *node) {
    return node_is(node, "ScatterND") && value_rank(node_input(node, 1)) == 2 &&
           dim_is(input_dim(node, 1, 1), 1);
}

bool scatter_is_plain(const Node *node, Error *why) {
    ElementType element = node_element(node, 0);
    if (node_string_is(node, "reduction", "mean"))
        return error_set(why, "TFLite takes no mean as it scatters");
    return (scatters_rows(node) && (node_string_is(node, "reduction", "none") ||
                                    element == ELEMENT_FLOAT || element == ELEMENT_INT32)) ||
           error_set(why, "TFLite reduces only float and int32 as it scatters");
}

static Value *build_scattered(Builder *builder, Value *rows, Value *offsets, Value *updates,
                              const char *reduction) {
    offsets = build_unsqueeze(builder, build_flat(builder, offsets), 2);
    updates = build_reshape(builder, updates,
                            VALUES(build_sizes(builder, offsets, 0, 1),
                                   build_sizes(builder, rows, 1, value_rank(rows))));
    return build_with(builder, "ScatterND", VALUES(rows, offsets, updates),
                      ATTRIBUTES(attribute_string("reduction", reduction)));
}

/* The mean counts the data as one term, and that of integers is rounded down. */
static Value *build_scattered_mean(Builder *builder, Value *rows, Value *offsets, Value *updates) {
    Value *one = build_number_like(builder, rows, 1);
    Value *counts = build_scattered(
        builder,
        build(builder, "Expand", VALUES(one, build_sizes(builder, rows, 0, value_rank(rows)))),
        offsets,
        build(builder, "Expand",
              VALUES(one, build_sizes(builder, updates, 0, value_rank(updates)))),
        "add");
    return build_formula(
        builder, element_is(rows->type.element, CLASS_REAL) ? "x / y" : "(x - modulo(x, y)) / y",
        build_scattered(builder, rows, offsets, updates, "add"), counts, NULL);
}

static Value *respell_scatter(Builder *builder, const Node *node, UNUSED Value **outputs) {
    bool averages = node_string_is(node, "reduction", "mean");
    if (scatters_rows(node) && !averages)
        return NULL;
    Value *data = node_input(node, 0), *rows = build_flat(builder, data),
          *updates = node_input(node, 2);
    Value *offsets = node_is(node, "ScatterND") ? build_row_offsets(builder, node, 0, &rows)
                                                : build_element_offsets(builder, node);
    rows = averages
               ? build_scattered_mean(builder, rows, offsets, updates)
               : build_scattered(builder, rows, offsets, updates, node_string(node, "reduction"));
    return build_reshape_like(builder, rows, data);
}

/* Each position of the cache asks which of the update's positions, if any, is written to it. */
static Value *respell_tensor_scatter(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *past = node_input(node, 0), *update = node_input(node, 1), *starts = node_input(node, 2);
    int axis = node_axis(node, "axis", value_rank(past));
    Value *source = build_places(builder, past, axis),
          *length = build_size_scalar(builder, update, axis);
    if (starts)
        source = build(builder, "Sub",
                       VALUES(source, build_along(builder, starts, 0, value_rank(past))));
    if (node_string_is(node, "mode", "circular"))
        source = build(builder, "Mod", VALUES(source, build_size_scalar(builder, past, axis)));
    source = build_formula(builder, "select(x >= 0 && x < y, x, y + z)", source, length,
                           build_places(builder, past, axis));
    source = build(builder, "Expand", VALUES(source, build(builder, "Shape", VALUES(past))));
    return build_with(builder, "GatherElements",
                      VALUES(build_concat(builder, VALUES(update, past), axis), source),
                      ATTRIBUTES(attribute_int("axis", axis)));
}

/* The indices are flat in the shape that the pool's input had, which is then padded. */
static Value *respell_unpool(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0), *sizes[MAX_RANK] = {build_sizes(builder, x, 0, 2)};
    int rank = value_rank(x) - 2;
    for (int i = 0; i < rank; i++) {
        int64_t stride = window_entry(node, "strides", i, 1);
        int64_t rest = window_entry(node, "kernel_shape", i, 1) - stride -
                       window_entry(node, "pads", i, 0) - window_entry(node, "pads", i + rank, 0);
        sizes[i + 1] = build_formula(builder, "x * y + z", build_sizes(builder, x, i + 2, i + 3),
                                     build_integer(builder, stride), build_integer(builder, rest));
    }
    Value *zeros =
        build_zeros(builder, x->type.element,
                    node_input(node, 2) ? VALUES(node_input(node, 2)) : (Values){sizes, rank + 1});
    return build_reshape_like(
        builder,
        build_scattered(builder, build_flat(builder, zeros), node_input(node, 1), x, "none"),
        zeros);
}

bool pad_is_plain(const Node *node, Error *why) {
    Padding padding;
    bool is_plain = node_string_is(node, "mode", "reflect") && node_tensor(node, 1) &&
                    pad_amounts(node, &padding, why);
    for (int axis = 0; is_plain && axis < node_input_shape(node, 0)->rank; axis++) {
        int64_t before = padding.before[axis].constant, after = padding.after[axis].constant;
        is_plain = before >= 0 && after >= 0 &&
                   (!(before + after) ||
                    integer_max(before, after) < dim_highest(input_dim(node, 0, axis)));
    }
    return is_plain || node_string_is(node, "mode", "constant") ||
           error_set(why, "TFLite has no such mode of padding");
}

static Value *respell_pad(Builder *builder, const Node *node, UNUSED Value **outputs) {
    static const char *const sources[] = {
        "min(max(x, 0), y - 1)",
        "modulo(x, y)",
        "y - 1 - abs(modulo(x, max(2 * y - 2, 1)) - y + 1)",
    };
    int mode = string_position_among(node_string(node, "mode"), "edge|wrap|reflect");
    Value *x = node_input(node, 0), *amounts = node_input(node, 1);
    Axes axes = {.count = value_rank(x)};
    if (mode < 0 || pad_is_plain(node, &(Error){0}) ||
        (node_input(node, 3) &&
         !(node_tensor(node, 3) && axes_read(node_tensor(node, 3), value_rank(x), &axes, NULL))))
        return NULL;
    Contents known = value_contents(amounts);
    for (int i = 0; i < axes.count; i++) {
        if (known.count > 0 && dim_is(known.items[i], 0) && dim_is(known.items[i + axes.count], 0))
            continue;
        int axis = node_input(node, 3) ? axes.items[i] : i;
        Value *before = build_gather(builder, amounts, build_integer(builder, i), 0);
        Value *after = build_gather(builder, amounts, build_integer(builder, i + axes.count), 0);
        Value *size = build_size_scalar(builder, x, axis);
        /* What is removed goes first, so the mode works on the part that is kept. */
        Value *kept = build_formula(builder, "x + min(y, 0) + min(z, 0)", size, before, after);
        Value *places =
            build_counting(builder, build_formula(builder, "x + y + z", size, before, after));
        places = build_formula(builder, sources[mode],
                               build_formula(builder, "x - max(y, 0)", places, before, NULL), kept,
                               NULL);
        x = build_gather(builder, x, build_formula(builder, "x - min(y, 0)", places, before, NULL),
                         axis);
    }
    return x;
}

static Value *respell_crop(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0);
    Axes axes;
    axes_from_attribute(node, value_rank(x), &axes, NULL);
    int64_t listed[MAX_RANK];
    for (int i = 0; i < axes.count; i++)
        listed[i] = axes.items[i];
    Value *chosen = build_integers(builder, listed, axes.count);
    Value *growth =
        build(builder, "Sub",
              VALUES(build_cast(builder, node_input(node, 1), ELEMENT_INT64),
                     build_gather(builder, build(builder, "Shape", VALUES(x)), chosen, 0)));
    Value *before = build_formula(builder, "x / 2", growth, NULL, NULL);
    return build(
        builder, "Pad",
        VALUES(
            x,
            build_concat(builder, VALUES(before, build(builder, "Sub", VALUES(growth, before))), 0),
            NULL, chosen));
}

/* Column minus row, for the last two axes. */
static Value *build_diagonals(Builder *builder, Value *x) {
    Value *rows = build_unsqueeze(builder, build_positions(builder, x, value_rank(x) - 2), 2);
    return build(builder, "Sub", VALUES(build_positions(builder, x, value_rank(x) - 1), rows));
}

static Value *respell_triangle(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0),
          *edge = node_input(node, 1) ? node_input(node, 1) : build_integer(builder, 0);
    Value *stays = build(builder, node_int(node, "upper") ? "GreaterOrEqual" : "LessOrEqual",
                         VALUES(build_diagonals(builder, x), edge));
    return build(builder, "Where", VALUES(stays, x, build_number_like(builder, x, 0)));
}

static Value *respell_eye(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *is_on = build(builder, "Equal",
                         VALUES(build_diagonals(builder, node_input(node, 0)),
                                build_integer(builder, node_int(node, "k"))));
    return build_cast(builder, is_on, node->outputs[0]->type.element);
}

static Value *respell_one_hot(Builder *builder, const Node *node, UNUSED Value **outputs) {
    int rank = value_rank(node->outputs[0]), axis = node_axis(node, "axis", rank);
    Value *depth = build_cast(builder, node_input(node, 1), ELEMENT_INT64),
          *values = node_input(node, 2);
    Value *indices = build_unsqueeze(
        builder, build_cast(builder, node_input(node, 0), ELEMENT_INT64), 1U << axis);
    Value *is_hot = build_formula(builder, "select(x < 0, x + y, x) == z", indices, depth,
                                  build_along(builder, build_counting(builder, depth), axis, rank));
    return build(builder, "Where",
                 VALUES(is_hot, build_slice(builder, values, 0, 1, 2),
                        build_slice(builder, values, 0, 0, 1)));
}

static Value *build_true_places(Builder *builder, Value *mask) {
    return build_squeeze(builder, build(builder, "NonZero", VALUES(mask)), 1);
}

static Value *respell_compress(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0), *places = build_true_places(builder, node_input(node, 1));
    return node_attribute(node, "axis")
               ? build_gather(builder, x, places, node_axis(node, "axis", value_rank(x)))
               : build_gather(builder, build_flat(builder, x), places, 0);
}

/* Turns the order round without overflow. */
static Value *build_opposite(Builder *builder, Value *x) {
    return build_formula(builder, element_is(x->type.element, CLASS_REAL) ? "-x" : "0 - x - 1", x,
                         NULL, NULL);
}

static Value *respell_top(Builder *builder, const Node *node, Value **outputs) {
    if (node_int(node, "largest") == 1)
        return NULL;
    if (node_int(node, "largest"))
        return builder_fail(builder, "largest must be 0 or 1");
    Value **top = build_like(
        builder, node, VALUES(build_opposite(builder, node_input(node, 0)), node_input(node, 1)),
        ATTRIBUTES(attribute_int("largest", 1)));
    if (node->output_count > 1)
        outputs[1] = top[1];
    return build_opposite(builder, top[0]);
}

static Value *respell_arg_extreme(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0);
    int axis = node_axis(node, "axis", value_rank(x));
    if (node_int(node, "select_last_index")) {
        Value *first = build_like(builder, node, VALUES(build_flipped(builder, x, axis)),
                                  ATTRIBUTES(attribute_int("select_last_index", 0)))[0];
        return build_formula(builder, "y - 1 - x", first, build_size_scalar(builder, x, axis),
                             NULL);
    }
    if (x->type.element != ELEMENT_INT64)
        return NULL;
    Value *best = build_reduce(builder, node_is(node, "ArgMax") ? "ReduceMax" : "ReduceMin", x,
                               1U << axis, true);
    Value *is_best = build_cast(builder, build(builder, "Equal", VALUES(x, best)), ELEMENT_INT32);
    return build_with(builder, "ArgMax", VALUES(is_best), node_attributes(node));
}

/* The values in rising order, then where each was. Equal ones keep their order. */
static Value **build_sorted(Builder *builder, Value *x) {
    return build_outputs(builder, "TopK", VALUES(x, build_sizes(builder, x, 0, 1)),
                         ATTRIBUTES(attribute_int("largest", 0)), 2);
}

/* The place of each element among the distinct ones, in rising order. */
static Value *build_ranks(Builder *builder, Value *vector) {
    return build_outputs(builder, "Unique", VALUES(vector), NO_ATTRIBUTES, 3)[2];
}

/* A number for each slice along the axis that orders them as their elements do, first to last. */
static Value *build_slice_keys(Builder *builder, Value *x, int axis) {
    enum { MAX_COLUMNS = 256 };
    Value *rows = build(builder, "Flatten", VALUES(build_moved(builder, x, axis, 0))), *keys = NULL;
    Dim columns = rows->type.shape.dims[1];
    if (!dim_is_constant(columns) || columns.constant < 1 || columns.constant > MAX_COLUMNS)
        return builder_fail(builder, "its slices are not of a small constant size");
    for (int64_t column = 0; column < columns.constant; column++) {
        Value *ranks =
            build_ranks(builder, build_gather(builder, rows, build_integer(builder, column), 1));
        keys = keys ? build_formula(builder, "x * y + z", build_ranks(builder, keys),
                                    build_size_scalar(builder, rows, 0), ranks)
                    : ranks;
    }
    return keys;
}

static Value *respell_unique(Builder *builder, const Node *node, Value **outputs) {
    Value *data = node_input(node, 0);
    bool has_slices = node_attribute(node, "axis") && value_rank(data) > 1;
    int axis = has_slices ? node_axis(node, "axis", value_rank(data)) : 0;
    Value *x = has_slices ? build_slice_keys(builder, data, axis) : build_flat(builder, data);
    Value **sorted = build_sorted(builder, x);
    Value *places = build_positions(builder, x, 0);
    Value *previous =
        build_gather(builder, sorted[0], build_formula(builder, "x - 1", places, NULL, NULL), 0);
    Value *is_new = build_formula(builder, "x == 0 || !y", places,
                                  build(builder, "Equal", VALUES(sorted[0], previous)), NULL);
    Value *starts = build_true_places(builder, is_new);
    Value *ends = build_slice(
        builder, build_concat(builder, VALUES(starts, build_sizes(builder, x, 0, 1)), 0), 0, 1,
        INT64_MAX);
    Value *groups =
        build(builder, "CumSum",
              VALUES(build_cast(builder, is_new, ELEMENT_INT64), build_integer(builder, 0)));
    outputs[1] = build_gather(builder, sorted[1], starts, 0);
    outputs[2] = build_gather(builder, build_formula(builder, "x - 1", groups, NULL, NULL),
                              build_sorted(builder, sorted[1])[1], 0);
    outputs[3] = build(builder, "Sub", VALUES(ends, starts));
    if (!node_int(node, "sorted")) {
        Value **arrival = build_sorted(builder, outputs[1]);
        outputs[1] = arrival[0];
        outputs[2] = build_gather(builder, build_sorted(builder, arrival[1])[1], outputs[2], 0);
        outputs[3] = build_gather(builder, outputs[3], arrival[1], 0);
    }
    return build_gather(builder, has_slices ? data : x, outputs[1], axis);
}

const Respelling index_respellings[] = {
    {"GatherElements", respell_gather_elements},
    {"GatherND", respell_gather_nd},
    {"ScatterND|ScatterElements", respell_scatter},
    {"TensorScatter", respell_tensor_scatter},
    {"MaxUnpool", respell_unpool},
    {"Pad", respell_pad},
    {"CenterCropPad", respell_crop},
    {"Trilu", respell_triangle},
    {"EyeLike", respell_eye},
    {"OneHot", respell_one_hot},
    {"Compress", respell_compress},
    {"TopK", respell_top},
    {"ArgMax|ArgMin", respell_arg_extreme},
    {"Unique", respell_unique},
    {0},
};
