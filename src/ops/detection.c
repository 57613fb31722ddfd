/* The operators of object detectors: RoiAlign, MaxRoiPool and NonMaxSuppression. */
#include "graph/builder.h"
#include "ops/element_opsets.h"
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"
#include "ops/sampling.h"

#include <stdlib.h>

static bool infer_regions(Inference *inference, int columns, int64_t height, int64_t width) {
    const Node *node = inference->node;
    if (!infer_rank(inference, 0, 4, 4) || !infer_rank(inference, 1, 2, 2))
        return false;
    Dim count = input_dim(node, 1, 0);
    return infer_input_shape(inference, 1, SHAPE(count, dim_of(columns)), "rois") &&
           infer_input_shape(inference, 2, SHAPE(count), "batch_indices") &&
           infer_output(inference, 0, node_element(node, 0),
                        SHAPE(count, input_dim(node, 0, 1), dim_of(height), dim_of(width)));
}

static bool regions_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    index_across(map, node, 0, ~(1U << 1), LOOP_WHOLE);
    for (int input = 1; input < node->input_count; input++) {
        Access *access = index_across(map, node, input, ~1U, LOOP_WHOLE);
        access->index[0] = index_map_variable(map, 0);
    }
    return true;
}

static bool check_image(Evaluation *evaluation, double image, const Tensor *x) {
    return (image >= 0 && image < (double)x->dims[0]) ||
           evaluation_fail(evaluation, "a region names image %g of %lld", image,
                           (long long)x->dims[0]);
}

static bool align_infer(Inference *inference, const Node *node) {
    return infer_regions(inference, 4, node_int(node, "output_height"),
                         node_int(node, "output_width"));
}

/* A region along one axis: its bins, each sampled at evenly spaced points. */
typedef struct Bins {
    double start, size;
    int64_t samples;
} Bins;

static bool is_half_pixel(const Node *node) {
    return !node->op->until && node_string_is(node, "coordinate_transformation_mode", "half_pixel");
}

static bool read_bins(Evaluation *evaluation, const Node *node, double from, double to,
                      int64_t count, Bins *bins) {
    enum { MAX_SAMPLES = 1 << 12 };
    float scale = (float)node_real(node, "spatial_scale"), shift = is_half_pixel(node) ? 0.5F : 0;
    float start = (float)from * scale - shift, extent = (float)to * scale - shift - start;
    float size = (is_half_pixel(node) ? extent : fmaxf(extent, 1)) / (float)count;
    int64_t ratio = node_int(node, "sampling_ratio");
    double samples = ratio > 0 ? (double)ratio : ceilf(size);
    if (!(samples <= MAX_SAMPLES))
        return evaluation_fail(evaluation, "a bin needs more than %d samples a side", MAX_SAMPLES);
    *bins = (Bins){start, size, (int64_t)fmax(samples, 0)};
    return true;
}

static Taps bin_taps(const Bins *bins, int64_t bin, int64_t sample, int64_t size) {
    double at =
        bins->start + bins->size * ((double)bin + ((double)sample + 0.5) / (double)bins->samples);
    return at >= -1 && at <= (double)size ? taps_clamped(at, size) : (Taps){0};
}

/* The images with their channels last, so that the taps of a sample serve all channels at once. */
typedef struct Aligning {
    const int64_t *dims;
    const double *image;
    bool averages;
    double *results; /* of one bin, for each channel */
} Aligning;

/* The standard's "max" is over the weighted corners, not over the interpolated samples. */
static void add_sample(const Aligning *aligning, const Taps *down, const Taps *across) {
    int64_t channels = aligning->dims[1];
    double *restrict results = aligning->results;
    for (int64_t c = 0; !aligning->averages && !(down->count && across->count) && c < channels; c++)
        results[c] = fmax(results[c], 0);
    for (int corner = 0; corner < down->count * across->count; corner++) {
        int i = corner / across->count, j = corner % across->count;
        double weight = down->weights[i] * across->weights[j];
        const double *pixel =
            aligning->image +
            (down->sources[i] * aligning->dims[3] + across->sources[j]) * channels;
        for (int64_t c = 0; aligning->averages && c < channels; c++)
            results[c] += weight * pixel[c];
        for (int64_t c = 0; !aligning->averages && c < channels; c++)
            results[c] = fmax(results[c], weight * pixel[c]);
    }
}

static void pool_bin(const Aligning *aligning, const Bins bins[2], int64_t row, int64_t column) {
    int64_t count = bins[0].samples * bins[1].samples, channels = aligning->dims[1];
    for (int64_t c = 0; c < channels; c++)
        aligning->results[c] = aligning->averages || !count ? 0 : -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        Taps down = bin_taps(&bins[0], row, i / bins[1].samples, aligning->dims[2]);
        Taps across = bin_taps(&bins[1], column, i % bins[1].samples, aligning->dims[3]);
        add_sample(aligning, &down, &across);
    }
    for (int64_t c = 0; aligning->averages && count && c < channels; c++)
        aligning->results[c] /= (double)count;
}

static bool align_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    Tensor *y = evaluation->outputs[0];
    if (tensor_count(y) == 0)
        return true;
    int64_t channels = x->dims[1], cells = y->dims[2] * y->dims[3], area = x->dims[2] * x->dims[3];
    double *images = arena_reserve(evaluation->scratch, tensor_count(x), sizeof(double));
    for (int64_t pixel = 0; pixel < x->dims[0] * area; pixel++)
        tensor_load_reals(x, pixel / area * channels * area + pixel % area, area, channels,
                          images + pixel * channels);
    const double *box = input_reals(node, 1, evaluation->scratch);
    double *pooled = arena_reserve(evaluation->scratch, channels * cells, sizeof(double));
    Aligning aligning = {x->dims, NULL, node_string_is(node, "mode", "avg"),
                         ARENA_ARRAY(evaluation->scratch, double, channels)};
    for (int64_t region = 0; region < y->dims[0]; region++, box += 4) {
        int64_t image = tensor_integer(node_tensor(node, 2), region);
        Bins bins[2] = {0};
        if (!check_image(evaluation, (double)image, x) ||
            !read_bins(evaluation, node, box[1], box[3], y->dims[2], &bins[0]) ||
            !read_bins(evaluation, node, box[0], box[2], y->dims[3], &bins[1]))
            return false;
        aligning.image = images + image * area * channels;
        for (int64_t cell = 0; cell < cells; cell++) {
            pool_bin(&aligning, bins, cell / y->dims[3], cell % y->dims[3]);
            for (int64_t c = 0; c < channels; c++)
                pooled[c * cells + cell] = aligning.results[c];
        }
        tensor_store_reals(y, region * channels * cells, channels * cells, pooled);
    }
    return true;
}

static void old_align_expand(Builder *builder, const Node *node, Value **outputs) {
    int count = node->attributes.count;
    Attribute *attributes = ARENA_ARRAY(builder_arena(builder), Attribute, count + 1);
    for (int i = 0; i < count; i++)
        attributes[i] = node->attributes.items[i];
    attributes[count] = attribute_string("coordinate_transformation_mode", "output_half_pixel");
    outputs[0] = build_with(builder, "RoiAlign", node_inputs(node, builder_arena(builder)),
                            (Attributes){attributes, count + 1});
}

static bool pool_infer(Inference *inference, const Node *node) {
    Attribute shape = node_value(node, "pooled_shape");
    if (shape.count != 2)
        return infer_fail(inference, "pooled_shape must have 2 entries");
    return infer_regions(inference, 5, shape.integers[0], shape.integers[1]);
}

/* Where a bin of whole pixels begins and ends. `corners` holds the region's two, 2 apart. */
static void pixel_range(const double *corners, float scale, int64_t bin, int64_t bins, int64_t size,
                        int64_t range[2]) {
    float start = roundf((float)corners[0] * scale), end = roundf((float)corners[2] * scale);
    float step = fmaxf(end - start + 1, 1) / (float)bins;
    range[0] = (int64_t)fmin(fmax(start + floorf((float)bin * step), 0), (double)size);
    range[1] = (int64_t)fmin(fmax(start + ceilf((float)(bin + 1) * step), 0), (double)size);
}

static bool pool_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    Tensor *y = evaluation->outputs[0];
    const double *images = tensor_reals(x, evaluation->scratch);
    const double *boxes = input_reals(node, 1, evaluation->scratch);
    float scale = (float)node_real(node, "spatial_scale");
    int64_t at[4] = {0}, rows[2], columns[2];
    for (int64_t i = 0, count = tensor_count(y); i < count; i++, position_next(at, y->dims, 4)) {
        const double *box = boxes + 5 * at[0];
        if (!check_image(evaluation, box[0], x))
            return false;
        const double *plane =
            images + ((int64_t)box[0] * x->dims[1] + at[1]) * x->dims[2] * x->dims[3];
        pixel_range(box + 2, scale, at[2], y->dims[2], x->dims[2], rows);
        pixel_range(box + 1, scale, at[3], y->dims[3], x->dims[3], columns);
        double largest = rows[0] < rows[1] && columns[0] < columns[1] ? -INFINITY : 0;
        for (int64_t row = rows[0]; row < rows[1]; row++)
            for (int64_t column = columns[0]; column < columns[1]; column++)
                largest = fmax(largest, plane[row * x->dims[3] + column]);
        tensor_set_real(y, i, largest);
    }
    return true;
}

enum { BOXES, SCORES, LIMIT, OVERLAP_THRESHOLD, SCORE_THRESHOLD };

static bool suppress_infer(Inference *inference, const Node *node) {
    for (int input = BOXES; input <= SCORE_THRESHOLD; input++)
        if (input <= SCORES ? !infer_rank(inference, input, 3, 3)
                            : !infer_count(inference, input, dim_of(1)))
            return false;
    return infer_input_shape(
               inference, BOXES,
               SHAPE(input_dim(node, SCORES, 0), input_dim(node, SCORES, 2), dim_of(4)), "boxes") &&
           infer_output(inference, 0, ELEMENT_INT64,
                        SHAPE(dim_fresh_size(inference->symbols), dim_of(3)));
}

typedef struct Candidate {
    float low[2], high[2];
    double score;
    int64_t position;
} Candidate;

static Candidate read_candidate(const double *box, bool is_centred, double score,
                                int64_t position) {
    Candidate candidate = {.score = score, .position = position};
    for (int axis = 0; axis < 2; axis++) {
        float a = (float)box[axis], b = (float)box[2 + axis];
        candidate.low[axis] = is_centred ? a - b / 2 : fminf(a, b);
        candidate.high[axis] = is_centred ? a + b / 2 : fmaxf(a, b);
    }
    return candidate;
}

static int compare_candidates(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static bool overlaps(const Candidate *a, const Candidate *b, float threshold) {
    float common = 1, area_a = 1, area_b = 1;
    /* Most pairs lie apart, which comparisons tell sooner than calls of fminf do. */
    if (a->high[0] <= b->low[0] || b->high[0] <= a->low[0] || a->high[1] <= b->low[1] ||
        b->high[1] <= a->low[1])
        return false;
    for (int axis = 0; axis < 2; axis++) {
        common *= fmaxf(fminf(a->high[axis], b->high[axis]) - fmaxf(a->low[axis], b->low[axis]), 0);
        area_a *= a->high[axis] - a->low[axis];
        area_b *= b->high[axis] - b->low[axis];
    }
    return common > 0 && common / (area_a + area_b - common) > threshold;
}

/* Moves the survivors to the front, best first, and returns how many there are. */
static int64_t suppress(Candidate *candidates, int64_t count, int64_t limit, float threshold) {
    qsort(candidates, count, sizeof *candidates, compare_candidates);
    int64_t kept = 0;
    for (int64_t i = 0; i < count && kept < limit; i++) {
        int64_t other = 0;
        while (other < kept && !overlaps(&candidates[other], &candidates[i], threshold))
            other++;
        if (other == kept)
            candidates[kept++] = candidates[i];
    }
    return kept;
}

static bool suppress_evaluate(Evaluation *evaluation, const Node *node) {
    Arena *arena = evaluation->scratch;
    const int64_t *dims = node_tensor(node, SCORES)->dims;
    const double *boxes = input_reals(node, BOXES, arena),
                 *scores = input_reals(node, SCORES, arena);
    double least = input_real(node, SCORE_THRESHOLD, -INFINITY);
    bool is_centred = node_int(node, "center_point_box");
    Candidate *candidates = ARENA_ARRAY(arena, Candidate, dims[2]);
    LIST(int64_t) rows = {0};
    for (int64_t line = 0; dims[2] && line < dims[0] * dims[1]; line++, scores += dims[2]) {
        int64_t image = line / dims[1], count = 0;
        for (int64_t i = 0; i < dims[2]; i++)
            if (scores[i] > least)
                candidates[count++] =
                    read_candidate(boxes + 4 * (image * dims[2] + i), is_centred, scores[i], i);
        count = suppress(candidates, count, input_integer(node, LIMIT, 0),
                         (float)input_real(node, OVERLAP_THRESHOLD, 0));
        for (int64_t i = 0; i < count; i++) {
            LIST_PUSH(arena, &rows, image);
            LIST_PUSH(arena, &rows, line % dims[1]);
            LIST_PUSH(arena, &rows, candidates[i].position);
        }
    }
    Tensor *y = evaluation_allocate(evaluation, 0, ELEMENT_INT64, INTEGERS(rows.count / 3, 3));
    if (y && rows.count)
        tensor_store_integers(y, 0, rows.count, rows.items);
    return y;
}

#define ALIGN_HOOKS                                                                                \
    .flags = OPERATOR_NEEDS_FLOAT, .inputs = "TTI", .classes = CLASS_REAL, .infer = align_infer,   \
    .index = regions_index, .evaluate = align_evaluate
#define ALIGN_SPECS                                                                                \
    {"mode", .type = ATTRIBUTE_STRING, .string = "avg", .choices = "avg|max"},                     \
        {"output_height", .type = ATTRIBUTE_INT, .number = 1},                                     \
        {"output_width", .type = ATTRIBUTE_INT, .number = 1},                                      \
        {"sampling_ratio", .type = ATTRIBUTE_INT}, {                                               \
        "spatial_scale", .type = ATTRIBUTE_REAL, .number = 1                                       \
    }

const Operator detection_operators[] = {
    {"RoiAlign", .since = 16, ALIGN_HOOKS, .oldest_opset = bfloat16_since_22,
     .attributes =
         SPECS(ALIGN_SPECS, {"coordinate_transformation_mode", .type = ATTRIBUTE_STRING,
                             .string = "half_pixel", .choices = "half_pixel|output_half_pixel"})},
    {"RoiAlign", .since = 10, .until = 16, ALIGN_HOOKS, .attributes = SPECS(ALIGN_SPECS),
     .expand = old_align_expand},
    {"MaxRoiPool", .since = 1, .flags = OPERATOR_NEEDS_FLOAT | OPERATOR_JUMPS, .inputs = "TT",
     .classes = CLASS_REAL,
     .attributes = SPECS({"pooled_shape", .type = ATTRIBUTE_INTS, .required = true},
                         {"spatial_scale", .type = ATTRIBUTE_REAL, .number = 1}),
     .infer = pool_infer, .index = regions_index, .evaluate = pool_evaluate,
     .oldest_opset = bfloat16_since_22},
    {"NonMaxSuppression", .since = 10, .flags = OPERATOR_NEEDS_FLOAT | OPERATOR_JUMPS,
     .inputs = "RRirr", .attributes = SPECS({"center_point_box", .type = ATTRIBUTE_INT}),
     .infer = suppress_infer, .evaluate = suppress_evaluate},
    {0},
};
