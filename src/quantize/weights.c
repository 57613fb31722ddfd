#include "quantize/weights.h"

#include "base/integer.h"

#include <math.h>
#include <string.h>

enum { LONGEST_SPAN = 128 };

/* Weights lie in the mapped file, at any alignment. */
static float real_at(const void *data, int64_t position) {
    float real = 0;
    memcpy(&real, (const char *)data + position * sizeof real, sizeof real);
    return real;
}

/* The weights as runs of consecutive elements that each belong to one channel. */
typedef struct Runs {
    int64_t outer, channels, length;
} Runs;

static Runs runs_of(const Weights *weights) {
    const Tensor *reals = weights->reals;
    if (weights->axis == NO_AXIS)
        return (Runs){1, 1, tensor_count(reals)};
    return (Runs){tensor_product(reals, 0, weights->axis), reals->dims[weights->axis],
                  tensor_product(reals, weights->axis + 1, reals->rank)};
}

Weights weights_measure(const Tensor *reals, int axis, Arena *arena) {
    Weights weights = {reals, .axis = axis};
    Runs runs = runs_of(&weights);
    weights.scales = tensor_create(arena, ELEMENT_FLOAT, &runs.channels, axis != NO_AXIS);
    float *scales = weights.scales->data;
    for (int64_t outer = 0, at = 0; outer < runs.outer; outer++)
        for (int64_t channel = 0; channel < runs.channels; channel++) {
            float largest = scales[channel];
            for (int64_t end = at + runs.length; at < end; at++) {
                float magnitude = fabsf(real_at(reals->data, at));
                largest = magnitude > largest ? magnitude : largest;
            }
            scales[channel] = largest;
        }
    for (int64_t channel = 0; channel < runs.channels; channel++)
        scales[channel] = fmaxf(scales[channel] / HIGHEST_WEIGHT, 1e-15F);
    return weights;
}

/* To the nearest even integer, for magnitudes below 2^22, without a call to libm. */
static float nearest(float real) {
    const float shift = 0x1.8p23F;
    return real + shift - shift;
}

/* Neighbouring inputs are alike, so what counts most is the sum of a window's errors. This rounds
 * the weights that mind least the other way, until that sum is within half a step. */
static void balance(float *codes, const float *exact, int taps) {
    float excess = 0;
    for (int i = 0; i < taps; i++)
        excess += codes[i] - exact[i];
    float sign = copysignf(1, excess);
    for (int flips = (int)nearest(fabsf(excess)); flips > 0; flips--) {
        int best = 0;
        float largest = -INFINITY;
        for (int i = 0; i < taps; i++) {
            float error = sign * (codes[i] - exact[i]);
            best += (error > largest) * (i - best);
            largest = error > largest ? error : largest;
        }
        if (fabsf(codes[best] - sign) <= HIGHEST_WEIGHT)
            codes[best] -= sign;
    }
}

/* Weight i has scales[i * step]. */
static Noise encode_span(const Weights *weights, int64_t at, int count, int taps,
                         const float *scales, int step) {
    float exact[LONGEST_SPAN], codes[LONGEST_SPAN];
    int8_t *bytes = (int8_t *)weights->codes->data + at;
    const void *reals = weights->reals->data;
    for (int i = 0; i < count; i++) {
        exact[i] = real_at(reals, at + i) / scales[i * step];
        codes[i] = nearest(exact[i]);
    }
    for (int i = 0; taps > 1 && i < count; i += taps)
        balance(codes + i, exact + i, taps);
    Noise sums = {0};
    for (int i = 0; i < count; i++) {
        double signal = exact[i] * scales[i * step],
               noise = (codes[i] - exact[i]) * scales[i * step];
        bytes[i] = (int8_t)codes[i];
        sums.signal += signal * signal;
        sums.noise += noise * noise;
    }
    return sums;
}

/* A task is a row: the weights of one channel that lie together, or else one of each channel. */
typedef struct Encoding {
    const Weights *weights;
    Runs runs;
    int taps;
    Noise *noises; /* of each row */
} Encoding;

static void encode_row(void *job, int64_t row, int thread) {
    (void)thread;
    const Encoding *encoding = job;
    Runs runs = encoding->runs;
    int step = runs.length == 1, span = LONGEST_SPAN / encoding->taps * encoding->taps;
    int64_t length = step ? runs.channels : runs.length;
    const float *scales =
        (const float *)encoding->weights->scales->data + (step ? 0 : row % runs.channels);
    for (int64_t start = 0; start < length; start += span) {
        Noise noise = encode_span(encoding->weights, row * length + start,
                                  (int)integer_min(span, length - start), encoding->taps,
                                  scales + start * step, step);
        encoding->noises[row].signal += noise.signal;
        encoding->noises[row].noise += noise.noise;
    }
}

void weights_encode(Weights *weights, ThreadPool *pool, Arena *arena) {
    const Tensor *reals = weights->reals;
    Runs runs = runs_of(weights);
    weights->codes = tensor_reserve(arena, ELEMENT_INT8, reals->dims, reals->rank);
    int64_t window = reals->rank > 2 ? tensor_product(reals, 2, reals->rank) : 1;
    int64_t rows = runs.length == 1 ? runs.outer : runs.outer * runs.channels;
    Encoding encoding = {weights, runs, window <= LONGEST_SPAN ? (int)window : 1,
                         ARENA_ARRAY(arena, Noise, rows)};
    thread_pool_run(pool, rows, encode_row, &encoding);
    for (int64_t row = 0; row < rows; row++) {
        weights->noise.signal += encoding.noises[row].signal;
        weights->noise.noise += encoding.noises[row].noise;
    }
}

void weights_shifts(const Weights *weights, int channel_axis, const double *const *means,
                    double *shifts) {
    const Tensor *reals = weights->reals;
    const float *scales = weights->scales->data;
    const int8_t *codes = weights->codes->data;
    int64_t taps = tensor_product(reals, 2, reals->rank), at = 0;
    for (int64_t row = 0; row < reals->dims[0]; row++)
        for (int64_t column = 0; column < reals->dims[1]; column++) {
            int64_t channel = channel_axis ? column : row;
            float scale = scales[weights->axis == NO_AXIS ? 0 : channel], error = 0;
            for (int64_t end = at + taps; at < end; at++)
                error += (float)codes[at] * scale - real_at(reals->data, at);
            shifts[channel] += error * means[channel][channel_axis ? row : column];
        }
}
