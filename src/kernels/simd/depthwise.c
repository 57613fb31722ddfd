/* Depthwise convolution: a tile is a few neighbouring outputs of one vector of channels. For the
 * common filters each input of a line is loaded once and added to every output that it reaches. */
#include "kernels/depthwise.h"
#include "kernels/simd/finish.h"

enum { WIDEST_TILE = 8, MOST_TAPS = 7 };

/* Outputs that lie `spacing` apart in one line. With a spacing equal to the dilation they see an
 * undilated filter over every spacing-th input. */
typedef struct Line {
    Finish finish;
    const float *image, *weights;
    const DepthwiseTaps *taps;
    int64_t tap_lines, vectors, vector_weights, tap_step;
    int64_t pixel_stride, spacing, row_step;
    ConvolutionAxis axis;
} Line;

/* The tile whose first output is row `row` of the destination, and has its first tap at `x`. */
typedef void (*TileKernel)(const Line *line, int64_t row, int64_t x);

/* Bit i of `inside` says that input i is not padding. */
VECTOR_INLINE void add_sliding(const Line *line, const float *image, int64_t offset, const float *weights,
                               uint32_t inside, int lanes, int width, int taps, int stride, Vector *sums) {
    Vector factors[MOST_TAPS];
    UNROLLED
    for (int tap = 0; tap < taps; tap++)
        factors[tap] = vector_load(weights + tap * line->tap_step);
    int64_t step = line->spacing * line->pixel_stride;
    UNROLLED
    for (int i = 0; i < (width - 1) * stride + taps; i++, offset += step) {
        if (__builtin_expect(!(inside >> i & 1), false))
            continue;
        Vector x = load_lanes(image + offset, lanes);
        UNROLLED
        for (int tap = 0; tap < taps; tap++) {
            if (i >= tap && (i - tap) % stride == 0 && (i - tap) / stride < width)
                sums[(i - tap) / stride] = vector_fma(x, factors[tap], sums[(i - tap) / stride]);
        }
    }
}

VECTOR_INLINE void add_any(const Line *line, const float *inputs, int64_t x, const float *weights,
                           int lanes, int width, Vector *sums) {
    for (int64_t tap = 0; tap < line->axis.taps; tap++, x += line->axis.dilation) {
        Vector factor = vector_load(weights + tap * line->tap_step);
        UNROLLED
        for (int i = 0; i < width; i++) {
            int64_t at = x + i * line->axis.stride;
            if (__builtin_expect((uint64_t)at < (uint64_t)line->axis.input, true))
                sums[i] = vector_fma(load_lanes(inputs + at * line->pixel_stride, lanes), factor, sums[i]);
        }
    }
}

/* `taps` is 0 for a filter of any size. */
VECTOR_INLINE void tile(const Line *line, int64_t row, int64_t x, int width, int taps, int stride) {
    int64_t first = 0, end = 0;
    if (taps > 0)
        range_inside(x, line->spacing, (width - 1) * stride + taps, line->axis.input, &first, &end);
    uint32_t inside = (1U << end) - (1U << first);
    for (int64_t j = 0; j < line->vectors; j++) {
        const float *image = line->image + j * VECTOR_LANES;
        int lanes = line->finish.lanes[j];
        Vector sums[WIDEST_TILE];
        UNROLLED
        for (int i = 0; i < width; i++)
            sums[i] = line->finish.bias[j];
        for (const DepthwiseTaps *own = line->taps; own < line->taps + line->tap_lines; own++) {
            const float *weights = line->weights + j * line->vector_weights + own->weights * VECTOR_LANES;
            if (taps > 0)
                add_sliding(line, image, own->input + x * line->pixel_stride, weights, inside, lanes, width, taps, stride, sums);
            else
                add_any(line, image + own->input, x, weights, lanes, width, sums);
        }
        finish_tile(&line->finish, row, line->row_step, width, (int)j, 1, sums);
    }
}

#define DEFINE_TILE(taps, stride, width)                                                           \
    static void tile_##taps##_##stride##_##width(const Line *line, int64_t row, int64_t x) {       \
        tile(line, row, x, width, taps, stride);                                                   \
    }
#define DEFINE_TILES(taps, stride)                                                                 \
    DEFINE_TILE(taps, stride, 4) DEFINE_TILE(taps, stride, 7) DEFINE_TILE(taps, stride, 8)
#define TILES(taps, stride)                                                                        \
    {taps, stride, {[4] = tile_##taps##_##stride##_4, [7] = tile_##taps##_##stride##_7, [8] = tile_##taps##_##stride##_8}}

DEFINE_TILES(3, 1)
DEFINE_TILES(3, 2)
DEFINE_TILES(5, 1)
DEFINE_TILES(5, 2)
DEFINE_TILES(7, 1)
DEFINE_TILES(0, 0)
DEFINE_TILE(0, 0, 1)

typedef struct Family {
    int taps, stride;
    TileKernel by_width[WIDEST_TILE + 1];
} Family;

static const Family families[] = {TILES(3, 1), TILES(3, 2), TILES(5, 1), TILES(5, 2), TILES(7, 1), TILES(0, 0)};

static const Family *choose_family(const ConvolutionAxis *axis, int64_t outputs) {
    bool slides = outputs >= 4 * axis->dilation && (axis->dilation == 1 || axis->stride == 1);
    const Family *family = families;
    while (family->taps > 0 && !(slides && family->taps == axis->taps && family->stride == axis->stride))
        family++;
    return family;
}

/* A last tile that would be ragged overlaps the one before instead. */
static void run_line(const Line *line, const Family *family, int64_t row, int64_t x, int64_t count) {
    int width = count < 4 ? 1 : count < 7 ? 4 : 7;
    if (count >= 8 && (count + 7) / 8 < (count + 6) / 7)
        width = 8;
    TileKernel kernel = width == 1 ? tile_0_0_1 : family->by_width[width];
    for (int64_t next = 0; next < count; next += width) {
        int64_t i = integer_min(next, count - width);
        kernel(line, row + i * line->row_step, x + i * line->spacing * line->axis.stride);
    }
}

static int64_t list_taps(const DepthwisePart *part, int64_t z, int64_t y) {
    const Phase *phase = part->phase;
    const int64_t *strides = part->convolution->x.strides;
    int64_t count = 0;
    for (int64_t i = 0; i < phase->axes[0].taps; i++) {
        for (int64_t j = 0; j < phase->axes[1].taps; j++) {
            int64_t plane = z * phase->axes[0].stride - phase->axes[0].pad + i * phase->axes[0].dilation;
            int64_t line = y * phase->axes[1].stride - phase->axes[1].pad + j * phase->axes[1].dilation;
            if (plane >= 0 && plane < phase->axes[0].input && line >= 0 && line < phase->axes[1].input)
                part->taps[count++] = (DepthwiseTaps){plane * strides[0] + line * strides[1],
                    phase->first_tap + i * phase->tap_steps[0] + j * phase->tap_steps[1]};
        }
    }
    return count;
}

static void run(const DepthwisePart *part) {
    const Convolution *convolution = part->convolution;
    const Phase *phase = part->phase;
    const ConvolutionAxis *axes = phase->axes;
    int64_t outputs = part->end_output - part->first_output, taps = convolution_taps(convolution->shape.axes);
    const Family *family = choose_family(&axes[2], outputs);
    Line line;
    line.weights = convolution->filter->weights + part->first_channel * taps;
    line.taps = part->taps;
    line.vectors = integer_ceil_divide(part->channels, VECTOR_LANES);
    line.vector_weights = taps * VECTOR_LANES;
    line.tap_step = phase->tap_steps[2] * VECTOR_LANES;
    line.pixel_stride = convolution->x.strides[2];
    line.spacing = family->taps > 0 ? axes[2].dilation : 1;
    line.row_step = line.spacing * phase->row_steps[2];
    line.axis = axes[2];
    finish_begin(&line.finish, &convolution->y, part->first_channel, part->channels);
    for (int64_t index = part->first_line; index < part->end_line; index++) {
        int64_t y = index % axes[1].output, z = index / axes[1].output % axes[0].output;
        int64_t image = index / axes[1].output / axes[0].output;
        int64_t row = image * convolution_outputs(convolution->shape.axes) + phase->first_row +
                      z * phase->row_steps[0] + y * phase->row_steps[1] + part->first_output * phase->row_steps[2];
        line.image = convolution->x.data + image * convolution->x.batch_stride + part->first_channel;
        line.tap_lines = list_taps(part, z, y);
        for (int64_t i = 0; i < line.spacing; i++)
            run_line(&line, family, row + i * phase->row_steps[2], (part->first_output + i) * axes[2].stride - axes[2].pad,
                     integer_ceil_divide(outputs - i, line.spacing));
        finish_rest_spaced(&convolution->y, row, phase->row_steps[2], part->first_channel, outputs, part->channels);
    }
}

const DepthwiseKernels KERNEL(depthwise_kernels) = {run};
