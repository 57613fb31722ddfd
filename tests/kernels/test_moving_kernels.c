/* Copies, pools, resampling, warps and conversions against their definitions. */
#include "kernels/convert.h"
#include "kernels/lookup.h"
#include "kernels/nest.h"
#include "kernels/reduce.h"
#include "kernels/trial.h"

#include <string.h>

/* Three axes from row-major into any order, with one maybe broadcast. */
static void random_copy(Trial *trial) {
    int64_t sizes[3], steps[3], count = 1, stride = 1,
                                size = trial_one_in(trial, 3) ? 1 << trial_between(trial, 0, 4) : 4;
    NestLoop loops[3];
    for (int i = 2; i >= 0; i--) {
        sizes[i] = trial_between(trial, 1, trial_one_in(trial, 2) ? 40 : 3);
        steps[i] = trial_one_in(trial, 6) ? 0 : count;
        count *= sizes[i];
    }
    int64_t first = trial_between(trial, 0, 2), turn = trial_between(trial, 1, 2), strides[3];
    for (int64_t i = 0, axis = first; i < 3; i++, axis = (axis + turn) % 3) {
        strides[axis] = stride;
        loops[axis] = (NestLoop){sizes[axis], {stride, steps[axis]}, NULL};
        stride *= sizes[axis];
    }
    char *source = trial_bytes(trial, count * size), *target = trial_bytes(trial, count * size);
    Nest nest = {3, 2, loops};
    nest_simplify(&nest);
    nest_order_for_copy(&nest);
    nest_copy(&nest, (size_t)size, source, target, &trial->workers);
    for (int64_t i = 0; i < count; i++) {
        int64_t from = 0, to = 0;
        for (int64_t axis = 0, rest = i; axis < 3; rest /= sizes[axis++]) {
            from += rest % sizes[axis] * steps[axis];
            to += rest % sizes[axis] * strides[axis];
        }
        assert_int_equal(memcmp(target + to * size, source + from * size, (size_t)size), 0);
    }
}

static ConvolutionAxis random_window(Trial *trial) {
    int64_t taps = trial_between(trial, 1, 3), stride = trial_between(trial, 1, 2);
    int64_t input = trial_between(trial, taps, 12), pad = trial_between(trial, 0, taps - 1);
    return (ConvolutionAxis){input, (input + 2 * pad - taps) / stride + 1, taps, stride, 1, pad};
}

static double pool_window(const Pool *pool, int64_t row, int64_t channel) {
    const ConvolutionAxis *down = &pool->axes[1], *across = &pool->axes[2];
    double total = pool->averages ? 0 : -INFINITY, count = 0;
    for (int64_t tap = 0; tap < down->taps * across->taps; tap++) {
        int64_t y = row / across->output * down->stride - down->pad + tap / across->taps;
        int64_t x = row % across->output * across->stride - across->pad + tap % across->taps;
        if (y < 0 || y >= down->input || x < 0 || x >= across->input)
            continue;
        double term = pool->x.data[y * pool->x.strides[1] + x * pool->x.strides[2] + channel];
        total = pool->averages ? total + term : fmax(total, term);
        count++;
    }
    return pool->averages ? total / count : total;
}

static void random_pool(Trial *trial) {
    ConvolutionAxis down = random_window(trial), across = random_window(trial);
    int64_t channels = trial_between(trial, 1, trial_one_in(trial, 2) ? 80 : 3);
    TrialResult result = trial_result(trial, down.output * across.output, channels);
    Pool pool = {trial_one_in(trial, 2),
                 1,
                 channels,
                 {CONVOLUTION_UNUSED_AXIS, down, across},
                 .counted_end = {1, down.input, across.input},
                 .x = {trial_floats(trial, down.input * across.input * channels),
                       0,
                       {0, across.input * channels, channels},
                       1},
                 .y = result.y};
    pool_run(&pool, &trial->workers);
    for (int64_t i = 0; i < result.rows * channels; i++)
        trial_check(&result, i / channels, i % channels,
                    pool_window(&pool, i / channels, i % channels), 1e-6);
}

static void random_resampling(Trial *trial) {
    int64_t input = trial_between(trial, 1, 9), output = trial_between(trial, 1, 9);
    int64_t inner = trial_one_in(trial, 3) ? 1 : trial_between(trial, 2, 40),
            taps = trial_between(trial, 1, 4);
    int64_t *indices = ARENA_ARRAY(trial->arena, int64_t, output * taps);
    for (int64_t i = 0; i < output * taps; i++)
        indices[i] = trial_between(trial, 0, input - 1);
    Resample job = {2,
                    input,
                    output,
                    inner,
                    taps,
                    indices,
                    trial_floats(trial, output * taps),
                    trial_floats(trial, 2 * input * inner),
                    trial_floats(trial, 2 * output * inner)};
    resample_run(&job, &trial->workers);
    for (int64_t i = 0; i < 2 * output * inner; i++) {
        double sum = 0;
        for (int64_t t = i / inner % output * taps, end = t + taps; t < end; t++)
            sum += (double)job.weights[t] *
                   job.x[(i / inner / output * input + indices[t]) * inner + i % inner];
        trial_assert_close(job.y[i], sum, 1e-6);
    }
}

/* Linear interpolation weighs each pixel by how near it is. */
static double nearness(const Warp *warp, double coordinate, int64_t size, int64_t position) {
    double fraction = (coordinate + 1) / 2, last = (double)size - 1;
    double at = warp->aligns_corners ? fraction * last : fraction * (double)size - 0.5;
    return fmax(1 - fabs((warp->repeats_border ? fmin(fmax(at, 0), last) : at) - (double)position),
                0);
}

static void random_warp(Trial *trial) {
    int64_t height = trial_between(trial, 1, 4), width = trial_between(trial, 1, 4);
    int64_t channels = trial_between(trial, 1, 40), points = trial_between(trial, 1, 20);
    float *grid = trial_floats(trial, 2 * points);
    for (int64_t i = 0; i < 2 * points; i++)
        grid[i] *= 2;
    TrialResult result = trial_result(trial, points, channels);
    Warp warp = {1,
                 channels,
                 height,
                 width,
                 points,
                 trial_one_in(trial, 2),
                 trial_one_in(trial, 2),
                 trial_floats(trial, height * width * channels),
                 grid,
                 result.y};
    warp_run(&warp, &trial->workers);
    for (int64_t i = 0; i < points * channels; i++) {
        const float *point = grid + i / channels * 2;
        double sum = 0;
        for (int64_t pixel = 0; pixel < height * width; pixel++)
            sum += nearness(&warp, point[0], width, pixel % width) *
                   nearness(&warp, point[1], height, pixel / width) *
                   warp.x[pixel * channels + i % channels];
        trial_check(&result, i / channels, i % channels, sum, 3e-6);
    }
}

/* Small whole numbers, which every type but bool holds, go there and back. */
static void random_conversion(Trial *trial) {
    static const int64_t sizes[] = {1, 1, 1, 4, 8, 2, 2};
    NumberType type = (NumberType)trial_between(trial, 0, NUMBER_BFLOAT16);
    int64_t count = trial_between(trial, 1, 70);
    float *x = trial_floats(trial, count), *y = trial_floats(trial, count);
    for (int64_t i = 0; i < count; i++)
        x[i] = roundf(100 * (type == NUMBER_UINT8 ? fabsf(x[i]) : x[i]));
    void *numbers = trial_bytes(trial, count * sizes[type]);
    convert_run(&(Convert){type, false, count, x, numbers}, &trial->workers);
    convert_run(&(Convert){type, true, count, numbers, y}, &trial->workers);
    for (int64_t i = 0; i < count; i++)
        trial_assert_close(y[i], type == NUMBER_BOOL ? (float)(x[i] != 0) : x[i], 0);
}

static void test_copies(void **state) {
    trial_repeat(*state, 60, random_copy);
}

static void test_pools(void **state) {
    trial_repeat(*state, 30, random_pool);
}

static void test_resampling(void **state) {
    trial_repeat(*state, 20, random_resampling);
}

static void test_warps(void **state) {
    trial_repeat(*state, 20, random_warp);
}

static void test_conversions(void **state) {
    trial_repeat(*state, 40, random_conversion);
}

int main(void) {
    const struct CMUnitTest tests[] = {ARENA_TEST(test_copies), ARENA_TEST(test_pools),
                                       ARENA_TEST(test_resampling), ARENA_TEST(test_warps),
                                       ARENA_TEST(test_conversions)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
