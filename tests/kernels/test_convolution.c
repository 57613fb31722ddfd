#include "base/integer.h"
#include "kernels/quantized_product.h"
#include "kernels/trial.h"

/* The input that `tap` joins to `output`, or -1. */
static int64_t input_of(ConvolutionAxis axis, bool transposed, int64_t output, int64_t tap) {
    int64_t input = output * axis.stride + tap * axis.dilation - axis.pad;
    if (transposed) {
        input = output + axis.pad - tap * axis.dilation;
        input = input % axis.stride ? -1 : input / axis.stride;
    }
    return input >= 0 && input < axis.input ? input : -1;
}

/* Adds what `tap` gives each channel of one output pixel to `sums`. */
static void add_tap(const Convolution *convolution, const float *weights, int64_t pixel,
                    int64_t tap, double *sums) {
    const ConvolutionShape *shape = &convolution->shape;
    int64_t offset = 0, taps = 1;
    for (int i = CONVOLUTION_AXES - 1; i >= 0; i--) {
        ConvolutionAxis axis = shape->axes[i];
        int64_t input =
            input_of(axis, shape->transposed, pixel % axis.output, tap / taps % axis.taps);
        if (input < 0)
            return;
        offset += input * convolution->x.strides[i];
        pixel /= axis.output;
        taps *= axis.taps;
    }
    const float *x = convolution->x.data + pixel * convolution->x.batch_stride + offset;
    int64_t inputs = shape->input_channels / shape->groups,
            outputs = shape->output_channels / shape->groups;
    for (int64_t o = 0; o < shape->output_channels; o++) {
        int64_t first = o / outputs * inputs, own = o % outputs;
        for (int64_t c = 0; c < inputs; c++) {
            int64_t pair = shape->transposed ? (first + c) * outputs + own : o * inputs + c;
            sums[o] +=
                (double)x[(first + c) * convolution->x.channel_stride] * weights[pair * taps + tap];
        }
    }
}

static Image random_image(Trial *trial, const ConvolutionShape *shape) {
    bool channels_first = trial_one_in(trial, 3);
    int64_t gap = trial_one_in(trial, 3);
    int64_t size = channels_first ? 1 : shape->input_channels + gap;
    Image x = {0};
    for (int i = CONVOLUTION_AXES - 1; i >= 0; i--) {
        x.strides[i] = size;
        size *= shape->axes[i].input + (i == 2 && trial_one_in(trial, 5));
    }
    x.channel_stride = channels_first ? size : 1;
    x.batch_stride = channels_first ? size * shape->input_channels : size;
    x.data = trial_floats(trial, shape->batch * x.batch_stride);
    return x;
}

static int64_t depth_of(const ConvolutionShape *shape) {
    return convolution_taps(shape->axes) * shape->input_channels / shape->groups;
}

static const double *sums_of(const Convolution *convolution, const float *weights, int64_t pixel,
                             Arena *arena) {
    double *sums = ARENA_ARRAY(arena, double, convolution->shape.output_channels);
    for (int64_t tap = 0; tap < convolution_taps(convolution->shape.axes); tap++)
        add_tap(convolution, weights, pixel, tap, sums);
    return sums;
}

static TrialResult random_result(Trial *trial, const ConvolutionShape *shape) {
    return trial_result(trial, shape->batch * convolution_outputs(shape->axes),
                        shape->output_channels);
}

/* The filter is packed for `hint`, which differs from `shape` at most in its sizes. */
static void check(Trial *trial, const ConvolutionShape *shape, const ConvolutionShape *hint) {
    TrialResult result = random_result(trial, shape);
    const float *weights = trial_floats(trial, depth_of(shape) * shape->output_channels);
    Convolution convolution = {*shape,
                               convolution_pack(hint, weights, &trial->workers, trial->arena),
                               random_image(trial, shape), result.y};
    trial_give_scratch(trial, convolution_scratch_size(&convolution, &trial->workers));
    convolution_run(&convolution, &trial->workers);
    for (int64_t pixel = 0; pixel < result.rows; pixel++) {
        const double *sums = sums_of(&convolution, weights, pixel, trial->arena);
        for (int64_t column = 0; column < result.columns; column++)
            trial_check(&result, pixel, column, sums[column], 5e-6 * sqrt((double)depth_of(shape)));
    }
}

static void set_output(Trial *trial, ConvolutionAxis *axis, bool transposed) {
    int64_t reach = (axis->taps - 1) * axis->dilation + 1;
    axis->pad = trial_one_in(trial, 2) ? reach / 2 : trial_between(trial, -1, reach);
    int64_t pads = axis->pad + trial_between(trial, 0, reach / 2);
    int64_t output = transposed ? (axis->input - 1) * axis->stride + reach - pads
                                : (axis->input + pads - reach) / axis->stride + 1;
    axis->output = integer_max(output, 1);
}

static ConvolutionShape random_shape(Trial *trial, int64_t groups, int64_t inputs,
                                     int64_t outputs) {
    ConvolutionShape shape = {trial_between(trial, 1, 2),
                              groups,
                              groups * inputs,
                              groups * outputs,
                              {CONVOLUTION_UNUSED_AXIS, CONVOLUTION_UNUSED_AXIS},
                              trial_one_in(trial, 4)};
    int rank = trial_one_in(trial, 8) ? 3 : (int)trial_between(trial, 1, 2);
    for (int i = CONVOLUTION_AXES - rank; i < CONVOLUTION_AXES; i++) {
        int64_t longest = rank == 1 ? 300 : i == 2 && rank == 2 ? 24 : 5;
        ConvolutionAxis *axis = &shape.axes[i];
        axis->input = trial_between(trial, 1, shape.transposed ? longest / 2 : longest);
        axis->taps = trial_between(trial, 1, i == 2 && rank < 3 ? 9 : 3);
        axis->stride =
            trial_one_in(trial, 2) ? 1 : trial_between(trial, 2, 4 - trial_between(trial, 0, 2));
        axis->dilation = trial_one_in(trial, 3) ? trial_between(trial, 2, 4) : 1;
        set_output(trial, axis, shape.transposed);
    }
    return shape;
}

static void dense(Trial *trial) {
    int64_t groups = trial_one_in(trial, 5) ? 2 : 1;
    int64_t inputs = trial_between(trial, 1, trial_one_in(trial, 2) ? 4 : 24 / groups);
    int64_t outputs = trial_between(trial, 1, trial_one_in(trial, 3) ? 4 : 70 / groups);
    ConvolutionShape shape = random_shape(trial, groups, inputs, outputs);
    check(trial, &shape, &shape);
}

/* Deep enough to be taken in slices. */
static void deep(Trial *trial) {
    ConvolutionShape shape = {1, 1, trial_between(trial, 300, 500), trial_between(trial, 5, 70),
                              .axes = {CONVOLUTION_UNUSED_AXIS,
                                       {4, 3, 2, 1, 1, 0},
                                       {9, 4, 3, 2, trial_between(trial, 1, 2), 1}}};
    check(trial, &shape, &shape);
}

static void make_pointwise(ConvolutionShape *shape) {
    for (int i = 0; i < CONVOLUTION_AXES; i++)
        shape->axes[i] = (ConvolutionAxis){shape->axes[i].input, shape->axes[i].input, 1, 1, 1, 0};
}

static void pointwise(Trial *trial) {
    ConvolutionShape shape =
        random_shape(trial, 1, trial_between(trial, 1, 40), trial_between(trial, 1, 40));
    make_pointwise(&shape);
    check(trial, &shape, &shape);
}

static void depthwise(Trial *trial) {
    ConvolutionShape shape = random_shape(trial, trial_between(trial, 2, 70), 1, 1);
    check(trial, &shape, &shape);
}

static void small_groups(Trial *trial) {
    int64_t outputs = 2 << trial_between(trial, 0, 2);
    ConvolutionShape shape = random_shape(trial, trial_between(trial, 2, 80 / outputs),
                                          trial_between(trial, 1, outputs), outputs);
    check(trial, &shape, &shape);
}

/* Packed for an image so small that the taps are taken one by one. */
static void mostly_padding(Trial *trial) {
    ConvolutionShape shape =
        random_shape(trial, 1, trial_between(trial, 32, 60), trial_between(trial, 32, 70));
    shape.transposed = false;
    ConvolutionShape hint = shape;
    for (int i = 0; i < CONVOLUTION_AXES; i++) {
        shape.axes[i].output = integer_min(shape.axes[i].output, 9);
        hint.axes[i].input = hint.axes[i].output = 1;
    }
    check(trial, &shape, &hint);
}

/* Filters packed for a large image, which are Winograd's, and for a small one. */
static void three_by_three(Trial *trial) {
    ConvolutionShape shape = {trial_between(trial, 1, 2), 1, trial_between(trial, 8, 90),
                              trial_between(trial, 5, 70), .axes = {CONVOLUTION_UNUSED_AXIS}};
    ConvolutionShape hint = shape;
    int64_t hinted = trial_one_in(trial, 5) ? 2 : 64;
    for (int i = 1; i < CONVOLUTION_AXES; i++) {
        int64_t input = trial_between(trial, 1, shape.input_channels < 20 ? 30 : 9);
        shape.axes[i] = (ConvolutionAxis){input, 0, 3, 1, trial_one_in(trial, 5) ? 2 : 1, 0};
        if (shape.input_channels < 30 && trial_one_in(trial, 2)) {
            shape.axes[i].taps = trial_between(trial, 5, 6);
            shape.axes[i].stride = trial_between(trial, 1, 2);
        }
        set_output(trial, &shape.axes[i], false);
        hint.axes[i] = shape.axes[i];
        hint.axes[i].input = hint.axes[i].output = hinted;
    }
    if (shape.input_channels < 30 && trial_one_in(trial, 2)) {
        shape.axes[0] =
            (ConvolutionAxis){3, 0, trial_between(trial, 1, 3), trial_between(trial, 1, 2), 1, 0};
        set_output(trial, &shape.axes[0], false);
        hint.axes[0] = shape.axes[0];
        hint.axes[0].input = hint.axes[0].output = hinted;
    }
    hint.batch = 1;
    check(trial, &shape, &hint);
}

/* Winograd's method may spread an infinity as NaN over its tile, but a Relu must not hide that. */
static void infinite_input(Trial *trial) {
    ConvolutionAxis axis = {16, 16, 3, 1, 1, 1};
    ConvolutionShape shape = {1, 1, 32, 32, .axes = {CONVOLUTION_UNUSED_AXIS, axis, axis}};
    int64_t size = convolution_outputs(shape.axes) * shape.input_channels;
    float *x = trial_floats(trial, size), *y = trial_floats(trial, size);
    x[trial_between(trial, 0, size - 1)] = trial_one_in(trial, 2) ? INFINITY : -INFINITY;
    const float *weights = trial_floats(trial, depth_of(&shape) * shape.output_channels);
    Formula relu = trial_formula("max(x, 0)", "x", trial->arena);
    Convolution convolution = {
        shape,
        convolution_pack(&shape, weights, &trial->workers, trial->arena),
        image_channels_last(&shape, x),
        {y, shape.output_channels,
         .tail = tail_compile(&relu, &(TailInput){TAIL_ACCUMULATOR}, 1, trial->arena)}};
    trial_give_scratch(trial, convolution_scratch_size(&convolution, &trial->workers));
    convolution_run(&convolution, &trial->workers);
    int spoiled = 0;
    for (int64_t pixel = 0; pixel < convolution_outputs(shape.axes); pixel++) {
        const double *sums = sums_of(&convolution, weights, pixel, trial->arena);
        for (int64_t column = 0; column < shape.output_channels; column++, y++) {
            spoiled += isnan(*y) != 0;
            if (!isnan(*y))
                trial_assert_close(*y, fmax(sums[column], 0), 1e-4);
        }
    }
    assert_true(spoiled <= 8 * 8 * shape.output_channels);
}

static Quantization random_quantization(Trial *trial, float scale) {
    bool is_signed = trial_one_in(trial, 2);
    return (Quantization){is_signed, (int32_t)trial_between(trial, 0, 255) - (is_signed ? 128 : 0),
                          scale};
}

static int32_t byte_value(uint8_t byte, bool is_signed) {
    return is_signed ? (int8_t)byte : byte;
}

/* Random weights, with their values less the zero points in `values`. */
static QuantizedWeights random_weights(Trial *trial, const ConvolutionShape *shape, float *values) {
    int64_t outputs = shape->output_channels, depth = depth_of(shape);
    int32_t *zero_points = ARENA_ARRAY(trial->arena, int32_t, outputs),
            *biases = ARENA_ARRAY(trial->arena, int32_t, outputs);
    QuantizedWeights weights = {trial_bytes(trial, outputs * depth),
                                depth,
                                convolution_taps(shape->axes),
                                trial_one_in(trial, 2),
                                zero_points,
                                biases,
                                trial_floats(trial, outputs)};
    bool symmetric = trial_one_in(trial, 2);
    for (int64_t o = 0; o < outputs; o++) {
        zero_points[o] = (weights.is_signed ? 0 : 128) +
                         (symmetric ? 0 : (int32_t)trial_between(trial, -128, 127));
        biases[o] = (int32_t)trial_between(trial, -9999, 9999);
        for (int64_t i = o * depth; i < (o + 1) * depth; i++)
            values[i] = (float)(byte_value(weights.data[i], weights.is_signed) - zero_points[o]);
    }
    return weights;
}

static void check_quantized(const QuantizedConvolution *convolution, const TrialResult *result,
                            int64_t pixel, int64_t column, double sum, float scale) {
    int64_t at = pixel * convolution->y.row_stride + column;
    scale *= convolution->x_quantization.scale;
    const ByteRange *range = &convolution->range;
    if (convolution->result == QUANTIZED_SUMS) {
        trial_assert_close(((const int32_t *)convolution->y.data)[at], sum, 0);
    } else if (convolution->result == QUANTIZED_FLOATS) {
        trial_check(result, pixel, column, sum * scale, 1e-6 * (1 + fabs(sum * scale)));
    } else {
        int64_t rounded = llrintf((float)sum * (scale / range->quantization.scale));
        assert_int_equal(
            byte_value(convolution->bytes[at], range->quantization.is_signed),
            integer_clamp(rounded + range->quantization.zero_point, range->low, range->high));
    }
}

static void quantized(Trial *trial) {
    ConvolutionShape shape =
        trial_one_in(trial, 3)
            ? random_shape(trial, trial_between(trial, 2, 70), 1, 1)
            : random_shape(trial, trial_one_in(trial, 5) ? 2 : 1, trial_between(trial, 1, 20),
                           trial_between(trial, 1, 70));
    if (trial_one_in(trial, 4))
        make_pointwise(&shape);
    shape.transposed = false;
    const ConvolutionAxis *axes = shape.axes;
    TrialResult result = random_result(trial, &shape);
    float *values = ARENA_ARRAY(trial->arena, float, shape.output_channels *depth_of(&shape));
    QuantizedWeights weights = random_weights(trial, &shape, values);
    int64_t inputs =
        shape.batch * axes[0].input * axes[1].input * axes[2].input * shape.input_channels;
    QuantizedConvolution convolution = {
        shape,
        quantized_pack(&shape, &weights, trial->workers.isa, trial->arena),
        trial_bytes(trial, inputs),
        random_quantization(trial, 2e-5F),
        trial_between(trial, 0, QUANTIZED_BYTES),
        result.y,
        trial_bytes(trial, result.rows * result.y.row_stride),
        byte_range(random_quantization(trial, 0.01F))};
    convolution.range.low += (int32_t)trial_between(trial, 0, 9);
    if (convolution.result != QUANTIZED_FLOATS)
        convolution.y.tail = NULL;
    trial_give_scratch(trial, quantized_scratch_size(&convolution, &trial->workers));
    quantized_run(&convolution, &trial->workers);

    float *x = ARENA_ARRAY(trial->arena, float, inputs);
    KERNEL_SELECT(byte_kernels, trial->workers.isa)
        ->dequantize(convolution.x, inputs,
                     &(Quantization){convolution.x_quantization.is_signed,
                                     convolution.x_quantization.zero_point, 1},
                     x);
    Convolution plain = {shape, .x = image_channels_last(&shape, x)};
    for (int64_t pixel = 0; pixel < result.rows; pixel++) {
        const double *sums = sums_of(&plain, values, pixel, trial->arena);
        for (int64_t column = 0; column < result.columns; column++)
            check_quantized(&convolution, &result, pixel, column,
                            sums[column] + weights.biases[column], weights.scales[column]);
    }
}

static void test_quantized(void **state) {
    trial_repeat(*state, 100, quantized);
}

static void test_dense_and_grouped(void **state) {
    trial_repeat(*state, 120, dense);
    trial_repeat(*state, 4, deep);
    trial_repeat(*state, 40, small_groups);
    trial_repeat(*state, 15, mostly_padding);
}

static void test_pointwise(void **state) {
    trial_repeat(*state, 20, pointwise);
}

static void test_depthwise(void **state) {
    trial_repeat(*state, 120, depthwise);
}

static void test_three_by_three(void **state) {
    trial_repeat(*state, 40, three_by_three);
    trial_repeat(*state, 2, infinite_input);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_dense_and_grouped), ARENA_TEST(test_pointwise),
        ARENA_TEST(test_quantized),         ARENA_TEST(test_depthwise),
        ARENA_TEST(test_three_by_three),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
