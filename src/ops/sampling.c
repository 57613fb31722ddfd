/* Reading images at computed positions: GridSample, AffineGrid and DeformConv; and Col2Im. */
#include "ops/sampling.h"
#include "ops/resize.h"
#include "ops/window.h"

#include "base/text.h"
#include "graph/builder.h"
#include "ops/element_opsets.h"
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"

double taps_sum(const Taps *taps, const int64_t *dims, int rank, const double *image) {
    if (!rank)
        return *image;
    int64_t stride = 1;
    for (int axis = 1; axis < rank; axis++)
        stride *= dims[axis];
    double total = 0;
    for (int i = 0; i < taps->count; i++)
        total += taps->weights[i] *
                 taps_sum(taps + 1, dims + 1, rank - 1, image + taps->sources[i] * stride);
    return total;
}

/* In the order of the choices of padding_mode. */
typedef enum Border { BORDER_ZEROS, BORDER_EDGE, BORDER_REFLECTION } Border;

typedef struct Sampler {
    int taps; /* 1, 2 or 4 for nearest, linear or cubic */
    Border border;
    bool aligns_corners;
} Sampler;

static double fold(const Sampler *sampler, double x, int64_t size) {
    if (sampler->border == BORDER_REFLECTION) {
        double margin = sampler->aligns_corners ? 0 : 0.5, span = (double)size - 1 + 2 * margin;
        x = span - fabs(span - fmod(fabs(x + margin), 2 * span)) - margin;
    }
    return sampler->border == BORDER_ZEROS ? x : fmin(fmax(x, 0), (double)size - 1);
}

static Taps sample_axis(const Sampler *sampler, double x, int64_t size) {
    Taps taps = {0};
    if (sampler->taps < 4)
        x = fold(sampler, x, size);
    double first = sampler->taps == 1 ? nearbyint(x) : floor(x) - (sampler->taps == 4);
    for (int i = 0; i < sampler->taps; i++) {
        double source = fold(sampler, first + i, size), distance = fabs(first + i - x);
        if (!(source >= 0 && source < (double)size))
            continue;
        taps.sources[taps.count] = (int64_t)source;
        taps.weights[taps.count++] = sampler->taps == 1   ? 1
                                     : sampler->taps == 2 ? 1 - distance
                                                          : cubic_weight(distance, -0.75);
    }
    return taps;
}

Taps taps_clamped(double x, int64_t size) {
    return sample_axis(&(Sampler){2, BORDER_EDGE, false}, x, size);
}

static bool grid_sample_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0), grid = *node_input_shape(node, 1);
    if (!infer_rank(inference, 0, 3, MAX_RANK) || !infer_rank(inference, 1, shape.rank, shape.rank))
        return false;
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = grid.dims[axis - 1];
    return infer_same(inference, &shape.dims[0], grid.dims[0], "batch size") &&
           infer_same(inference, &grid.dims[grid.rank - 1], dim_of(grid.rank - 2),
                      "coordinates in the grid") &&
           infer_output(inference, 0, node_element(node, 0), &shape);
}

static bool grid_sample_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    index_across(map, node, 0, axes_between(2, map->rank), LOOP_WHOLE);
    Access *grid = index_across(map, node, 1, 1U << (map->rank - 1), LOOP_WHOLE);
    for (int axis = 1; axis < map->rank - 1; axis++)
        grid->index[axis] = index_map_variable(map, axis + 1);
    return true;
}

/* The grid lists the coordinates of the last axis first. */
static bool grid_sample_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    Tensor *y = evaluation->outputs[0];
    Sampler sampler = {1 << node_choice(node, "mode"), (Border)node_choice(node, "padding_mode"),
                       node_int(node, "align_corners")};
    int rank = x->rank - 2;
    int64_t points = tensor_product(y, 2, y->rank), area = tensor_product(x, 2, x->rank);
    const double *images = tensor_reals(x, evaluation->scratch);
    const double *grid = input_reals(node, 1, evaluation->scratch);
    for (int64_t point = 0; point < y->dims[0] * points; point++) {
        Taps taps[MAX_RANK] = {0};
        for (int axis = rank - 1; axis >= 0; axis--) {
            double size = (double)x->dims[2 + axis], fraction = (*grid++ + 1) / 2;
            double at = sampler.aligns_corners ? fraction * (size - 1) : fraction * size - 0.5;
            taps[axis] = sample_axis(&sampler, (float)at, x->dims[2 + axis]);
        }
        for (int64_t channel = 0; channel < x->dims[1]; channel++) {
            int64_t plane = point / points * x->dims[1] + channel;
            tensor_set_real(y, plane * points + point % points,
                            taps_sum(taps, x->dims + 2, rank, images + plane * area));
        }
    }
    return true;
}

static void old_grid_sample_expand(Builder *builder, const Node *node, Value **outputs) {
    const char *mode = node_string(node, "mode");
    outputs[0] = build_with(
        builder, "GridSample", node_inputs(node, builder_arena(builder)),
        ATTRIBUTES(attribute_string("mode", mode[0] == 'b' ? mode + 2 : mode), /* less its "bi" */
                   attribute_string("padding_mode", node_string(node, "padding_mode")),
                   attribute_int("align_corners", node_int(node, "align_corners"))));
}

static bool affine_grid_infer(Inference *inference, const Node *node) {
    Shape size;
    if (!infer_shape_input(inference, 1, &size))
        return false;
    if (size.rank == RANK_UNKNOWN)
        return infer_output(inference, 0, node_element(node, 0), NULL);
    if (size.rank != 4 && size.rank != 5)
        return infer_fail(inference, "size must have 4 or 5 entries");
    Shape shape = shape_reduce(&size, 1U << 1, false);
    Dim rank = dim_of(size.rank - 2);
    shape_append(&shape, rank);
    return infer_input_shape(inference, 0, SHAPE(size.dims[0], rank, dim_offset(rank, 1)),
                             "theta") &&
           infer_output(inference, 0, node_element(node, 0), &shape);
}

/* y[n, ..., k] needs theta[n, k, *] */
static bool affine_grid_index(const Node *node, int output, IndexMap *map) {
    Access *theta = index_map_add_access(map, 0, node_input_shape(node, 0));
    theta->index[0] = index_map_variable(map, 0);
    theta->index[1] = index_map_variable(map, map->rank - 1);
    theta->index[2] = index_map_add_loop(map, LOOP_WHOLE, theta->shape.dims[2]);
    return output == 0;
}

static bool affine_grid_evaluate(Evaluation *evaluation, const Node *node) {
    Tensor *y = evaluation->outputs[0];
    int rank = y->rank - 2;
    bool aligns = node_int(node, "align_corners");
    const double *theta = input_reals(node, 0, evaluation->scratch);
    int64_t position[MAX_RANK] = {0};
    for (int64_t i = 0, count = tensor_count(y); i < count; i++) {
        const double *row = theta + (position[0] * rank + position[rank + 1]) * (rank + 1);
        double total = row[rank];
        for (int axis = 1; axis <= rank; axis++) {
            double at = (double)position[axis], size = (double)y->dims[axis];
            total += row[rank - axis] *
                     ((aligns ? 2 * at / fmax(size - 1, 1) : (2 * at + 1) / size) - 1);
        }
        tensor_set_real(y, i, total);
        position_next(position, y->dims, y->rank);
    }
    return true;
}

/* The places of a kernel along one of `rank` axes; less than 1 if it does not fit. */
static Dim count_positions(const Node *node, Dim image, Dim kernel, int axis, int rank) {
    int64_t pads = window_entry(node, "pads", axis, 0) + window_entry(node, "pads", rank + axis, 0);
    Dim reach = dim_scale(dim_offset(kernel, -1), window_entry(node, "dilations", axis, 1));
    Dim room = dim_subtract(dim_offset(image, pads - 1), reach);
    return dim_offset(dim_floor_divide(room, dim_of(window_entry(node, "strides", axis, 1))), 1);
}

/* The window that the attributes give a kernel of these sizes over an image of these. */
static bool infer_plain_window(Inference *inference, const Dim *image, const Dim *kernel, int rank,
                               Shape *positions) {
    const Node *node = inference->node;
    if (!infer_window_list(inference, "strides", rank, 1) ||
        !infer_window_list(inference, "dilations", rank, 1) ||
        !infer_window_list(inference, "pads", 2 * rank, 0))
        return false;
    *positions = (Shape){.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        positions->dims[axis] = count_positions(node, image[axis], kernel[axis], axis, rank);
        if (dim_highest(positions->dims[axis]) < 1)
            return infer_fail(inference, "the kernel is larger than the padded image");
    }
    return true;
}

/* A window that moves over an image. */
typedef struct Sweep {
    int rank;
    int64_t positions[MAX_RANK], kernel[MAX_RANK];
    int64_t stride[MAX_RANK], dilation[MAX_RANK], pad[MAX_RANK];
} Sweep;

static void sweep_read(const Node *node, Sweep *sweep) {
    for (int axis = 0; axis < sweep->rank; axis++) {
        sweep->stride[axis] = window_entry(node, "strides", axis, 1);
        sweep->dilation[axis] = window_entry(node, "dilations", axis, 1);
        sweep->pad[axis] = window_entry(node, "pads", axis, 0);
    }
}

/* The image coordinates of one tap of the window at one position, both counted row-major. */
static void sweep_locate(const Sweep *sweep, int64_t position, int64_t tap, int64_t *at) {
    for (int axis = sweep->rank - 1; axis >= 0; axis--) {
        at[axis] = position % sweep->positions[axis] * sweep->stride[axis] +
                   tap % sweep->kernel[axis] * sweep->dilation[axis] - sweep->pad[axis];
        position /= sweep->positions[axis];
        tap /= sweep->kernel[axis];
    }
}

enum { IMAGES, WEIGHTS, OFFSETS, BIAS, MASK };

static bool deform_infer(Inference *inference, const Node *node) {
    Shape x = *node_input_shape(node, IMAGES), w = *node_input_shape(node, WEIGHTS), shape;
    int64_t group = node_int(node, "group"), offset_group = node_int(node, "offset_group");
    if (!infer_rank(inference, IMAGES, 3, MAX_RANK) ||
        !infer_rank(inference, WEIGHTS, x.rank, x.rank) ||
        !infer_plain_window(inference, x.dims + 2, w.dims + 2, x.rank - 2, &shape))
        return false;
    if (group < 1 || offset_group < 1 || dim_lowest(dim_modulo(w.dims[0], dim_of(group))) > 0 ||
        dim_lowest(dim_modulo(x.dims[1], dim_of(offset_group))) > 0)
        return infer_fail(inference, "group and offset_group must divide the channels");
    shape = shape_insert(&shape, 0, x.dims[0]);
    Dim taps = dim_scale(shape_product(&w, 2, w.rank), offset_group);
    Shape mask = shape_insert(&shape, 1, taps);
    Shape offsets = shape_insert(&shape, 1, dim_scale(taps, x.rank - 2));
    shape = shape_insert(&shape, 1, w.dims[0]);
    return infer_same(inference, &x.dims[1], dim_scale(w.dims[1], group), "input channels") &&
           infer_input_shape(inference, OFFSETS, &offsets, "offset") &&
           infer_input_shape(inference, MASK, &mask, "mask") &&
           infer_input_shape(inference, BIAS, SHAPE(w.dims[0]), "B") &&
           infer_output(inference, 0, node_element(node, IMAGES), &shape);
}

static bool deform_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    index_across(map, node, IMAGES, ~1U, LOOP_WHOLE);
    index_across(map, node, WEIGHTS, ~1U, LOOP_WHOLE)->index[0] = index_map_variable(map, 1);
    index_across(map, node, OFFSETS, 1U << 1, LOOP_WHOLE);
    index_across(map, node, MASK, 1U << 1, LOOP_WHOLE);
    index_per_channel(map, node, BIAS);
    return true;
}

/* Samples every channel at every tap for one output position of one image. */
static void deform_column(const Node *node, const Sweep *sweep, const double *images, int64_t image,
                          int64_t position, double *column) {
    const Tensor *x = node_tensor(node, IMAGES), *offsets = node_tensor(node, OFFSETS);
    const Tensor *mask = node_tensor(node, MASK);
    int64_t groups = node_int(node, "offset_group"), channels = x->dims[1] / groups;
    int64_t taps = tensor_product(node_tensor(node, WEIGHTS), 2, x->rank);
    int64_t area = tensor_product(x, 2, x->rank), positions = tensor_product(offsets, 2, x->rank);
    for (int64_t i = 0; i < groups * taps; i++) {
        int64_t at[MAX_RANK], row = image * groups * taps + i;
        Taps axes[MAX_RANK] = {0};
        sweep_locate(sweep, position, i % taps, at);
        for (int axis = 0; axis < sweep->rank; axis++) {
            double shift = tensor_real(offsets, (row * sweep->rank + axis) * positions + position);
            axes[axis] =
                sample_axis(&(Sampler){.taps = 2}, (double)at[axis] + shift, x->dims[2 + axis]);
        }
        double factor = mask ? tensor_real(mask, row * positions + position) : 1;
        for (int64_t channel = i / taps * channels; channel < (i / taps + 1) * channels; channel++)
            column[channel * taps + i % taps] =
                factor * taps_sum(axes, x->dims + 2, sweep->rank,
                                  images + (image * x->dims[1] + channel) * area);
    }
}

static bool deform_evaluate(Evaluation *evaluation, const Node *node) {
    Tensor *y = evaluation->outputs[0];
    const Tensor *w = node_tensor(node, WEIGHTS);
    Sweep sweep = {.rank = y->rank - 2};
    sweep_read(node, &sweep);
    for (int axis = 0; axis < sweep.rank; axis++) {
        sweep.positions[axis] = y->dims[2 + axis];
        sweep.kernel[axis] = w->dims[2 + axis];
    }
    Arena *arena = evaluation->scratch;
    const double *images = input_reals(node, IMAGES, arena), *weights = tensor_reals(w, arena);
    const double *bias = input_reals(node, BIAS, arena);
    int64_t positions = tensor_product(y, 2, y->rank), depth = tensor_product(w, 1, w->rank);
    int64_t groups = node_int(node, "group"), features = y->dims[1];
    double *column = ARENA_ARRAY(arena, double, integer_multiply(groups, depth));
    for (int64_t i = 0; i < y->dims[0] * positions; i++) {
        deform_column(node, &sweep, images, i / positions, i % positions, column);
        for (int64_t feature = 0; feature < features; feature++) {
            const double *part = column + feature / (features / groups) * depth;
            double total = bias ? bias[feature] : 0;
            for (int64_t k = 0; k < depth; k++)
                total += weights[feature * depth + k] * part[k];
            tensor_set_real(y, (i / positions * features + feature) * positions + i % positions,
                            total);
        }
    }
    return true;
}

static bool columns_infer(Inference *inference, const Node *node) {
    Shape image, block, positions;
    if (!infer_rank(inference, 0, 3, 3) || !infer_shape_input(inference, 1, &image) ||
        !infer_shape_input(inference, 2, &block))
        return false;
    if (image.rank == RANK_UNKNOWN || block.rank == RANK_UNKNOWN)
        return infer_output(inference, 0, node_element(node, 0), NULL);
    if (image.rank != block.rank || dim_is(shape_count(&block), 0))
        return infer_fail(inference,
                          "block_shape needs a positive size for each axis of the image");
    if (!infer_plain_window(inference, image.dims, block.dims, image.rank, &positions))
        return false;
    Dim batch = input_dim(node, 0, 0), taps = shape_count(&block), rows = input_dim(node, 0, 1);
    Dim channels = dim_floor_divide(rows, taps);
    image = shape_insert(&image, 0, channels);
    image = image.rank < MAX_RANK ? shape_insert(&image, 0, batch) : (Shape){.rank = MAX_RANK + 1};
    return infer_input_shape(inference, 0,
                             SHAPE(batch, dim_multiply(channels, taps), shape_count(&positions)),
                             "input") &&
           infer_output(inference, 0, node_element(node, 0), &image);
}

/* y[n,c,p] += x[n, (c,i), (p + pad - i*dilation) / stride], as in a ConvTranspose */
static bool columns_index(const Node *node, int output, IndexMap *map) {
    if (!node_tensor(node, 2))
        return false;
    Window window = {.rank = map->rank - 2};
    Shape image = index_map_output_shape(map), positions = image, rows = image;
    for (int axis = 0; axis < window.rank; axis++) {
        window.axes[axis] = (WindowAxis){tensor_integer(node_tensor(node, 2), axis),
                                         window_entry(node, "strides", axis, 1),
                                         window_entry(node, "dilations", axis, 1),
                                         .pad_begin = dim_of(window_entry(node, "pads", axis, 0))};
        rows.dims[2 + axis] = dim_of(window.axes[axis].kernel);
        positions.dims[2 + axis] =
            count_positions(node, image.dims[2 + axis], rows.dims[2 + axis], axis, window.rank);
    }
    Dim row[MAX_RANK] = {[1] = index_map_variable(map, 1)};
    Access *x = index_map_add_access(map, 0, &positions);
    index_window_reverse(map, x, &window, row + 2);
    x->index[2] = index_flatten(x->index, &positions, 2, map->rank);
    x->index[1] = index_flatten(row, &rows, 1, map->rank);
    x->index[0] = index_map_variable(map, 0);
    x->shape = *node_input_shape(node, 0);
    return output == 0;
}

/* Where sweep_locate leads, as a row-major position in an image of these sizes, or -1 outside it.
 */
static int64_t sweep_place(const Sweep *sweep, int64_t position, int64_t tap, const int64_t *dims) {
    int64_t at[MAX_RANK], place = 0;
    sweep_locate(sweep, position, tap, at);
    for (int axis = 0; axis < sweep->rank && place >= 0; axis++)
        place = at[axis] >= 0 && at[axis] < dims[axis] ? place * dims[axis] + at[axis] : -1;
    return place;
}

static bool columns_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    Tensor *y = evaluation->outputs[0];
    Sweep sweep = {.rank = y->rank - 2};
    sweep_read(node, &sweep);
    int64_t taps = 1, positions = x->dims[2], area = tensor_product(y, 2, y->rank);
    for (int axis = 0; axis < sweep.rank; axis++) {
        taps *= sweep.kernel[axis] = tensor_integer(node_tensor(node, 2), axis);
        sweep.positions[axis] = count_positions(node, dim_of(y->dims[2 + axis]),
                                                dim_of(sweep.kernel[axis]), axis, sweep.rank)
                                    .constant;
    }
    if (!tensor_count(y))
        return true;
    double *sums = ARENA_ARRAY(evaluation->scratch, double, tensor_count(y));
    double *row = ARENA_ARRAY(evaluation->scratch, double, positions);
    int64_t *places = ARENA_ARRAY(evaluation->scratch, int64_t, positions);
    for (int64_t tap = 0; tap < taps; tap++) {
        for (int64_t position = 0; position < positions; position++)
            places[position] = sweep_place(&sweep, position, tap, y->dims + 2);
        for (int64_t plane = 0; plane < y->dims[0] * y->dims[1]; plane++) {
            tensor_load_reals(x, (plane * taps + tap) * positions, 1, positions, row);
            for (int64_t position = 0; position < positions; position++)
                if (places[position] >= 0)
                    sums[plane * area + places[position]] += row[position];
        }
    }
    return evaluation_store(evaluation, node, 0, sums);
}

#define GRID_HOOKS                                                                                 \
    .flags = OPERATOR_NEEDS_FLOAT, .inputs = "NR", .infer = grid_sample_infer,                     \
    .index = grid_sample_index, .evaluate = grid_sample_evaluate
#define GRID_SPECS                                                                                 \
    {"align_corners", .type = ATTRIBUTE_INT}, {                                                    \
        "padding_mode", .type = ATTRIBUTE_STRING, .string = "zeros",                               \
                        .choices = "zeros|border|reflection"                                       \
    }
#define SWEEP_SPECS                                                                                \
    {"dilations", .type = ATTRIBUTE_INTS}, {"pads", .type = ATTRIBUTE_INTS}, {                     \
        "strides", .type = ATTRIBUTE_INTS                                                          \
    }

const Operator sampling_operators[] = {
    {"GridSample", .since = 20, GRID_HOOKS, .oldest_opset = bfloat16_since_22,
     .attributes = SPECS(GRID_SPECS, {"mode", .type = ATTRIBUTE_STRING, .string = "linear",
                                      .choices = "nearest|linear|cubic"})},
    {"GridSample", .since = 16, .until = 20, GRID_HOOKS, .expand = old_grid_sample_expand,
     .attributes = SPECS(GRID_SPECS, {"mode", .type = ATTRIBUTE_STRING, .string = "bilinear",
                                      .choices = "nearest|bilinear|bicubic"})},
    {"AffineGrid", .since = 20, .inputs = "RI",
     .attributes = SPECS({"align_corners", .type = ATTRIBUTE_INT}), .infer = affine_grid_infer,
     .index = affine_grid_index, .evaluate = affine_grid_evaluate},
    {"DeformConv", .since = 19, .inputs = "TTTtt", .classes = CLASS_REAL,
     .attributes = SPECS(SWEEP_SPECS, {"group", .type = ATTRIBUTE_INT, .number = 1},
                         {"kernel_shape", .type = ATTRIBUTE_INTS},
                         {"offset_group", .type = ATTRIBUTE_INT, .number = 1}),
     .infer = deform_infer, .index = deform_index, .evaluate = deform_evaluate,
     .oldest_opset = bfloat16_since_22},
    {"Col2Im", .since = 18, .inputs = "NII", .attributes = SPECS(SWEEP_SPECS),
     .infer = columns_infer, .index = columns_index, .evaluate = columns_evaluate},
    {0},
};
