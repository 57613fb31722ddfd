#include "kernels/winograd.h"
#include "kernels/simd/finish.h"

enum { SIDE = WINOGRAD_LARGEST_SIDE };

#define NEAR_SQUARE (WINOGRAD_NEAR * WINOGRAD_NEAR)
#define FAR_SQUARE (WINOGRAD_FAR * WINOGRAD_FAR)

/* y = B' x. The row of a point holds the coefficients of the product of (t - p) over the other
 * finite points p. */
VECTOR_INLINE void input_line(int tile, const Vector *x, Vector *y) {
    if (tile == 2) {
        y[0] = x[2] - x[0];
        y[1] = x[2] + x[1];
        y[2] = x[2] - x[1];
        y[3] = x[3] - x[1];
        return;
    }
    Vector near_even = x[4] - FAR_SQUARE * x[2], near_odd = x[3] - FAR_SQUARE * x[1];
    Vector far_even = x[4] - NEAR_SQUARE * x[2], far_odd = x[3] - NEAR_SQUARE * x[1];
    y[0] = near_even - NEAR_SQUARE * (x[2] - FAR_SQUARE * x[0]);
    y[1] = near_even + WINOGRAD_NEAR * near_odd;
    y[2] = near_even - WINOGRAD_NEAR * near_odd;
    y[3] = far_even + WINOGRAD_FAR * far_odd;
    y[4] = far_even - WINOGRAD_FAR * far_odd;
    y[5] = (x[5] - FAR_SQUARE * x[3]) - NEAR_SQUARE * near_odd;
}

/* y = A' x. Output i takes the i-th power of each point. */
VECTOR_INLINE void output_line(int tile, const Vector *x, Vector *y) {
    Vector near_even = x[1] + x[2], near_odd = x[1] - x[2];
    if (tile == 2) {
        y[0] = x[0] + near_even;
        y[1] = x[3] + near_odd;
        return;
    }
    Vector far_even = x[3] + x[4], far_odd = x[3] - x[4];
    y[0] = x[0] + near_even + far_even;
    y[1] = WINOGRAD_NEAR * near_odd + WINOGRAD_FAR * far_odd;
    y[2] = NEAR_SQUARE * near_even + FAR_SQUARE * far_even;
    y[3] = x[5] + NEAR_SQUARE * WINOGRAD_NEAR * near_odd + FAR_SQUARE * WINOGRAD_FAR * far_odd;
}

VECTOR_INLINE void find_pixels(const Convolution *convolution, WinogradTile at, int side,
                               const float *zeros, const float *pixels[SIDE][SIDE]) {
    const ConvolutionAxis *axes = convolution->shape.axes;
    const Image *image = &convolution->x;
    for (int i = 0; i < side; i++) {
        int64_t y = at.y + i * axes[1].dilation - axes[1].pad;
        int64_t line = at.image * image->batch_stride + y * image->strides[1];
        uint64_t width = (uint64_t)y < (uint64_t)axes[1].input ? axes[2].input : 0;
        UNROLLED
        for (int j = 0; j < side; j++) {
            int64_t x = at.x + j * axes[2].dilation - axes[2].pad;
            pixels[i][j] = (uint64_t)x < width ? image->data + (line + x * image->strides[2]) : zeros;
        }
    }
}

VECTOR_INLINE void input_tile(const Convolution *convolution, WinogradTile at, int tile,
                              const float *zeros, float *target, int64_t position_stride) {
    const float *pixels[SIDE][SIDE];
    int side = tile + 2;
    find_pixels(convolution, at, side, zeros, pixels);
    int64_t channels = convolution->shape.input_channels;
    for (int64_t channel = 0; channel < channels; channel += VECTOR_LANES) {
        int lanes = (int)integer_min(channels - channel, VECTOR_LANES);
        Vector across[SIDE][SIDE], x[SIDE], y[SIDE];
        UNROLLED
        for (int i = 0; i < side; i++) {
            UNROLLED
            for (int j = 0; j < side; j++)
                x[j] = load_lanes(pixels[i][j] + channel, lanes);
            input_line(tile, x, across[i]);
        }
        UNROLLED
        for (int j = 0; j < side; j++) {
            UNROLLED
            for (int i = 0; i < side; i++)
                x[i] = across[i][j];
            input_line(tile, x, y);
            UNROLLED
            for (int i = 0; i < side; i++)
                vector_store(target + (j * side + i) * position_stride + channel, y[i]);
        }
    }
}

static void transform_inputs(const Convolution *convolution, const WinogradTile *tiles,
                             int64_t count, const float *zeros, WinogradValues target) {
    for (int64_t t = 0; t < count; t++, target.data += target.tile_stride) {
        if (convolution->filter->tile == 2)
            input_tile(convolution, tiles[t], 2, zeros, target.data, target.position_stride);
        else
            input_tile(convolution, tiles[t], 4, zeros, target.data, target.position_stride);
    }
}

static int64_t first_row(const ConvolutionAxis *axes, WinogradTile at) {
    return (at.image * axes[1].output + at.y) * axes[2].output + at.x;
}

VECTOR_INLINE void output_tile(const ConvolutionAxis *axes, const Finish *finish, WinogradTile at,
                               int tile, const float *source, int64_t position_stride, int vector) {
    int side = tile + 2;
    Vector down[SIDE][SIDE], x[SIDE], y[SIDE];
    UNROLLED
    for (int j = 0; j < side; j++) {
        UNROLLED
        for (int i = 0; i < side; i++, source += position_stride)
            x[i] = vector_load(source);
        output_line(tile, x, down[j]);
    }
    int64_t row = first_row(axes, at), step = axes[2].dilation;
    UNROLLED
    for (int i = 0; i < tile; i++, row += axes[1].dilation * axes[2].output) {
        if (at.y + i * axes[1].dilation >= axes[1].output)
            break;
        UNROLLED
        for (int j = 0; j < side; j++)
            x[j] = down[j][i];
        output_line(tile, x, y);
        UNROLLED
        for (int j = 0; j < tile; j++)
            y[j] += finish->bias[vector];
        if (at.x + (tile - 1) * step < axes[2].output) {
            finish_tile(finish, row, step, tile, vector, 1, y);
            continue;
        }
        Vector ragged[] = {y[0], y[1], y[tile - 2]};
        for (int j = 0; at.x + j * step < axes[2].output; j++)
            finish_tile(finish, row + j * step, 1, 1, vector, 1, &ragged[j]);
    }
}

/* Runs the rest of the tail on `count` tiles that continue one another's lines. */
static void finish_tiles(const Convolution *convolution, WinogradTile at, int64_t count,
                         int64_t column, int64_t columns) {
    const ConvolutionAxis *axes = convolution->shape.axes;
    int tile = convolution->filter->tile;
    int64_t width = integer_min(count * tile, integer_ceil_divide(axes[2].output - at.x, axes[2].dilation));
    for (int i = 0; i < tile && at.y < axes[1].output; i++, at.y += axes[1].dilation)
        finish_rest_spaced(&convolution->y, first_row(axes, at), axes[2].dilation, column, width, columns);
}

static void transform_outputs(const Convolution *convolution, const WinogradTile *tiles,
                              int64_t count, WinogradValues source, int64_t column, int64_t columns) {
    const ConvolutionAxis *axes = convolution->shape.axes;
    int tile = convolution->filter->tile;
    Finish finish;
    finish_begin(&finish, &convolution->y, column, columns);
    for (int64_t t = 0, finished = 0; t < count; t++, source.data += source.tile_stride) {
        for (int64_t j = 0; j * VECTOR_LANES < columns; j++) {
            const float *values = source.data + j * VECTOR_LANES;
            if (tile == 2)
                output_tile(axes, &finish, tiles[t], 2, values, source.position_stride, (int)j);
            else
                output_tile(axes, &finish, tiles[t], 4, values, source.position_stride, (int)j);
        }
        if (t + 1 == count || tiles[t + 1].x != tiles[t].x + tile * axes[2].dilation) {
            finish_tiles(convolution, tiles[finished], t + 1 - finished, column, columns);
            finished = t + 1;
        }
    }
}

const WinogradKernels KERNEL(winograd_kernels) = {transform_inputs, transform_outputs};
