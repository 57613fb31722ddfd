/* DFT and STFT. */
#include "graph/builder.h"
#include "graph/evaluation.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"

#include <complex.h>
#include <math.h>

typedef double complex Complex;

/* A forward transform of any length in n log n: radix 2 for a power of two, and otherwise a
 * convolution with a chirp (Bluestein). */
typedef struct Transform {
    int64_t length, padded;
    Complex *data; /* `length` samples in, `length` bins out */
    Complex *roots, *chirp, *filter;
} Transform;

static Complex turn(double fraction) {
    return cos(2 * M_PI * fraction) - I * sin(2 * M_PI * fraction);
}

static void butterflies(const Transform *transform, Complex *data) {
    int64_t size = transform->padded;
    for (int64_t i = 1, reversed = 0; i < size; i++) {
        int64_t bit = size / 2;
        for (; reversed & bit; bit /= 2)
            reversed ^= bit;
        reversed |= bit;
        if (i < reversed) {
            Complex swapped = data[i];
            data[i] = data[reversed];
            data[reversed] = swapped;
        }
    }
    for (int64_t half = 1, step = size / 2; half < size; half *= 2, step /= 2)
        for (Complex *pair = data; pair < data + size; pair += 2 * half)
            for (int64_t i = 0; i < half; i++) {
                Complex odd = pair[half + i] * transform->roots[i * step];
                pair[half + i] = pair[i] - odd;
                pair[i] += odd;
            }
}

static Transform transform_plan(int64_t length, Arena *arena) {
    bool is_power = (length & (length - 1)) == 0;
    Transform transform = {.length = length, .padded = 1};
    while (transform.padded < (is_power ? length : 2 * length))
        transform.padded *= 2;
    int64_t size = transform.padded;
    transform.data = ARENA_ARRAY(arena, Complex, size);
    transform.roots = ARENA_ARRAY(arena, Complex, size / 2);
    for (int64_t i = 0; i < size / 2; i++)
        transform.roots[i] = turn((double)i / (double)size);
    if (is_power)
        return transform;
    transform.chirp = ARENA_ARRAY(arena, Complex, length);
    transform.filter = ARENA_ARRAY(arena, Complex, size);
    for (int64_t i = 0, square = 0; i < length; i++) {
        transform.chirp[i] = turn((double)square / (double)(2 * length));
        transform.filter[i] = transform.filter[(size - i) % size] = conj(transform.chirp[i]);
        square = (square + 2 * i + 1) % (2 * length);
    }
    butterflies(&transform, transform.filter);
    return transform;
}

static void convolve_chirp(const Transform *transform) {
    Complex *data = transform->data;
    for (int64_t i = 0; i < transform->padded; i++)
        data[i] = i < transform->length ? data[i] * transform->chirp[i] : 0;
    butterflies(transform, data);
    for (int64_t i = 0; i < transform->padded; i++)
        data[i] = conj(data[i] * transform->filter[i]);
    butterflies(transform, data);
    for (int64_t i = 0; i < transform->length; i++)
        data[i] = conj(data[i]) * transform->chirp[i] / (double)transform->padded;
}

/* A real signal's first and middle bins are exactly real, so that their phase is not noise. */
static void transform_run(const Transform *transform, bool is_real) {
    Complex *data = transform->data;
    if (transform->chirp)
        convolve_chirp(transform);
    else
        butterflies(transform, data);
    if (is_real)
        data[0] = creal(data[0]);
    if (is_real && transform->length % 2 == 0)
        data[transform->length / 2] = creal(data[transform->length / 2]);
}

static Complex sample_at(const double *reals, int64_t position, int64_t parts) {
    return parts == 1 ? reals[position] : reals[2 * position] + I * reals[2 * position + 1];
}

static bool infer_parts(Inference *inference, const Shape *signal, bool must_be_real) {
    Dim parts = signal->dims[signal->rank - 1];
    return !dim_is_constant(parts) || parts.constant == 1 ||
           (parts.constant == 2 && !must_be_real) ||
           infer_fail(inference, "the last axis of %s must be 1%s",
                      shape_text(signal, inference->arena), must_be_real ? "" : " or 2");
}

static Dim bin_count(Dim length, bool is_one_sided) {
    return is_one_sided ? dim_offset(dim_floor_divide(length, dim_of(2)), 1) : length;
}

static int64_t dft_axis(const Node *node) {
    return node->op->until ? node_int(node, "axis") : input_integer(node, 2, -2);
}

static bool knows_axis(const Node *node) {
    return !node_input(node, 2) || node_tensor(node, 2);
}

static bool dft_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    bool one_sided = node_int(node, "onesided"), to_real = one_sided && node_int(node, "inverse");
    int axis = 0;
    if (!infer_rank(inference, 0, 2, MAX_RANK) || !infer_count(inference, 2, dim_of(1)) ||
        !infer_parts(inference, &shape, one_sided && !to_real) ||
        !infer_axis(inference, dft_axis(node), shape.rank, &axis))
        return false;
    if (axis == shape.rank - 1)
        return infer_fail(inference, "the last axis holds the parts of a number, not a signal");
    Dim length = to_real ? dim_scale(dim_offset(shape.dims[axis], -1), 2) : shape.dims[axis];
    if (node_input(node, 1) && !infer_scalar_size(inference, 1, &length))
        return false;
    if (knows_axis(node) && dim_highest(length) < 1)
        return infer_fail(inference, "the length must be positive");
    if (knows_axis(node))
        shape.dims[axis] = bin_count(length, one_sided && !to_real);
    else if (one_sided || node_input(node, 1))
        shape = shape_fresh(inference->symbols, shape.rank);
    shape.dims[shape.rank - 1] = dim_of(to_real ? 1 : 2);
    return infer_output(inference, 0, node_element(node, 0), &shape);
}

static bool dft_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    if (!knows_axis(node))
        return false;
    unsigned mask = 1U << integer_modulo(dft_axis(node), map->rank) | 1U << (map->rank - 1);
    index_across(map, node, 0, mask, LOOP_WHOLE);
    return true;
}

/* The inverse is the forward transform between two conjugations. */
static bool dft_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    Tensor *y = evaluation->outputs[0];
    if (!tensor_count(y))
        return true;
    int axis = (int)integer_modulo(dft_axis(node), x->rank), last = x->rank - 1;
    bool inverse = node_int(node, "inverse"), to_real = y->dims[last] == 1;
    int64_t size = x->dims[axis], bins = y->dims[axis], inner = tensor_product(x, axis + 1, last);
    int64_t length = to_real ? bins : input_integer(node, 1, size);
    Transform transform = transform_plan(length, evaluation->scratch);
    const double *reals = tensor_reals(x, evaluation->scratch);
    for (int64_t line = 0; line < tensor_product(x, 0, axis) * inner; line++) {
        for (int64_t i = 0; i < length; i++) {
            bool mirrored = to_real && i > length / 2;
            int64_t from = mirrored ? length - i : i;
            int64_t position = (line / inner * size + from) * inner + line % inner;
            Complex sample = from < size ? sample_at(reals, position, x->dims[last]) : 0;
            transform.data[i] = inverse != mirrored ? conj(sample) : sample;
        }
        transform_run(&transform, x->dims[last] == 1);
        for (int64_t i = 0; i < bins; i++) {
            Complex bin = inverse ? conj(transform.data[i]) / (double)length : transform.data[i];
            int64_t position = (line / inner * bins + i) * inner + line % inner;
            tensor_store_reals(y, position * y->dims[last], y->dims[last],
                               (double[]){creal(bin), cimag(bin)});
        }
    }
    return true;
}

static void old_dft_expand(Builder *builder, const Node *node, Value **outputs) {
    outputs[0] = build_with(
        builder, "DFT",
        VALUES(node_input(node, 0), node_input(node, 1), build_integer(builder, dft_axis(node))),
        ATTRIBUTES(attribute_int("inverse", node_int(node, "inverse")),
                   attribute_int("onesided", node_int(node, "onesided"))));
}

enum { SIGNAL, FRAME_STEP, WINDOW, FRAME_LENGTH };

/* Exporters also leave out a real signal's last axis. */
static bool stft_infer(Inference *inference, const Node *node) {
    const Shape *signal = node_input_shape(node, SIGNAL);
    bool one_sided = node_int(node, "onesided");
    Dim step;
    if (!infer_rank(inference, SIGNAL, 2, 3) || !infer_rank(inference, WINDOW, 1, 1) ||
        (signal->rank == 3 && !infer_parts(inference, signal, false)) ||
        !infer_scalar_size(inference, FRAME_STEP, &step))
        return false;
    Dim length = node_input(node, WINDOW) ? input_dim(node, WINDOW, 0) : signal->dims[1];
    if (node_input(node, FRAME_LENGTH) && !infer_scalar_size(inference, FRAME_LENGTH, &length))
        return false;
    if (dim_is(step, 0) || dim_is(length, 0) ||
        dim_compare_less(signal->dims[1], length) == TRUTH_YES)
        return infer_fail(inference, "the step must be positive, and a frame must fit the signal");
    Dim frames = dim_offset(dim_floor_divide(dim_subtract(signal->dims[1], length), step), 1);
    return infer_count(inference, WINDOW, length) &&
           infer_output(inference, 0, node_element(node, SIGNAL),
                        SHAPE(signal->dims[0], frames, bin_count(length, one_sided), dim_of(2)));
}

/* y[b, f, *, *] needs x[b, f * step + i, *] */
static bool stft_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    Value *given = node_input(node, FRAME_LENGTH);
    if (!node_tensor(node, FRAME_STEP) || (given && !node_tensor(node, FRAME_LENGTH)))
        return false;
    Dim length = given                      ? dim_of(input_integer(node, FRAME_LENGTH, 0))
                 : node_input(node, WINDOW) ? input_dim(node, WINDOW, 0)
                                            : input_dim(node, SIGNAL, 1);
    Access *x = index_map_add_access(map, SIGNAL, node_input_shape(node, SIGNAL));
    x->index[0] = index_map_variable(map, 0);
    x->index[1] = dim_add(dim_scale(index_map_variable(map, 1), input_integer(node, FRAME_STEP, 0)),
                          index_map_add_loop(map, LOOP_WHOLE, length));
    if (x->shape.rank == 3)
        x->index[2] = index_map_add_loop(map, LOOP_WHOLE, x->shape.dims[2]);
    index_whole(map, node, WINDOW);
    return true;
}

static bool stft_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, SIGNAL), *given = node_tensor(node, WINDOW);
    Tensor *y = evaluation->outputs[0];
    int64_t length = input_integer(node, FRAME_LENGTH, given ? given->dims[0] : x->dims[1]);
    int64_t step = input_integer(node, FRAME_STEP, 0), parts = x->rank == 3 ? x->dims[2] : 1;
    const double *reals = tensor_reals(x, evaluation->scratch);
    const double *window = input_reals(node, WINDOW, evaluation->scratch);
    Transform transform = transform_plan(length, evaluation->scratch);
    for (int64_t frame = 0; frame < y->dims[0] * y->dims[1]; frame++) {
        int64_t start = frame / y->dims[1] * x->dims[1] + frame % y->dims[1] * step;
        for (int64_t i = 0; i < length; i++)
            transform.data[i] = sample_at(reals, start + i, parts) * (window ? window[i] : 1);
        transform_run(&transform, parts == 1);
        tensor_store_reals(y, frame * y->dims[2] * 2, y->dims[2] * 2, (double *)transform.data);
    }
    return true;
}

#define DFT_HOOKS                                                                                  \
    .flags = OPERATOR_NEEDS_FLOAT, .classes = CLASS_REAL, .infer = dft_infer, .index = dft_index,  \
    .evaluate = dft_evaluate

const Operator fourier_operators[] = {
    {"DFT", .since = 20, .inputs = "Tii", DFT_HOOKS,
     .attributes = SPECS({"inverse", .type = ATTRIBUTE_INT}, {"onesided", .type = ATTRIBUTE_INT})},
    {"DFT", .since = 17, .until = 20, .inputs = "Ti", DFT_HOOKS, .expand = old_dft_expand,
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .number = 1},
                         {"inverse", .type = ATTRIBUTE_INT}, {"onesided", .type = ATTRIBUTE_INT})},
    {"STFT", .since = 17, .flags = OPERATOR_NEEDS_FLOAT, .inputs = "TIti", .classes = CLASS_REAL,
     .attributes = SPECS({"onesided", .type = ATTRIBUTE_INT, .number = 1}), .infer = stft_infer,
     .index = stft_index, .evaluate = stft_evaluate},
    {0},
};
