#include "kernels/winograd.h"
#include "kernels/simd/finish.h"

enum {
    TILE = WINOGRAD_TILE,
    SIDE = WINOGRAD_SIDE,
    WIDTH = WINOGRAD_VECTORS * VECTOR_LANES,
    MOST_ROWS = VECTOR_REGISTERS < 32 ? 6 : 8,
    CHUNK = 16, /* input channels whose weights are transformed at a time */
};

/* The points are 0, +-NEAR, +-FAR and infinity; these round far less than the customary 1 and 2. */
#define NEAR 0.625F
#define FAR 1.5F
#define NEAR_SQUARE (NEAR * NEAR)
#define FAR_SQUARE (FAR * FAR)

/* y = B' x. The row of a point holds the coefficients of the product of (t - p) over the other
 * finite points p. */
VECTOR_INLINE void input_line(const Vector *x, Vector *y) {
    Vector near_even = x[4] - FAR_SQUARE * x[2], near_odd = x[3] - FAR_SQUARE * x[1];
    Vector far_even = x[4] - NEAR_SQUARE * x[2], far_odd = x[3] - NEAR_SQUARE * x[1];
    y[0] = near_even - NEAR_SQUARE * (x[2] - FAR_SQUARE * x[0]);
    y[1] = near_even + NEAR * near_odd;
    y[2] = near_even - NEAR * near_odd;
    y[3] = far_even + FAR * far_odd;
    y[4] = far_even - FAR * far_odd;
    y[5] = (x[5] - FAR_SQUARE * x[3]) - NEAR_SQUARE * near_odd;
}

/* One element of G w: the polynomial whose coefficients are the three weights, at a point. */
VECTOR_INLINE Vector weight_at(int point, Vector w0, Vector w1, Vector w2) {
    if (point == 0 || point == SIDE - 1)
        return point == 0 ? w0 : w2;
    float size = point < 3 ? NEAR : FAR;
    return vector_fma(w1, vector_splat(point % 2 ? size : -size),
                      vector_fma(w2, vector_splat(size * size), w0));
}

/* y = A' x. Output i takes the i-th power of each point, over the product of the point's distances
 * from the others. */
VECTOR_INLINE void output_line(const Vector *x, Vector *y) {
    const float near = 1 / (2 * NEAR_SQUARE * (NEAR_SQUARE - FAR_SQUARE));
    const float far = 1 / (2 * FAR_SQUARE * (FAR_SQUARE - NEAR_SQUARE));
    Vector near_even = x[1] + x[2], near_odd = x[1] - x[2];
    Vector far_even = x[3] + x[4], far_odd = x[3] - x[4];
    y[0] = 1 / (NEAR_SQUARE * FAR_SQUARE) * x[0] + near * near_even + far * far_even;
    y[1] = near * NEAR * near_odd + far * FAR * far_odd;
    y[2] = near * NEAR_SQUARE * near_even + far * FAR_SQUARE * far_even;
    y[3] = x[5] + near * NEAR_SQUARE * NEAR * near_odd + far * FAR_SQUARE * FAR * far_odd;
}

VECTOR_INLINE void find_pixels(const Convolution *convolution, const WinogradTile *at,
                               const int64_t *taps, const float *zeros,
                               const float *pixels[SIDE][SIDE]) {
    const ConvolutionAxis *axes = convolution->shape.axes;
    const Image *image = &convolution->x;
    int64_t z = axis_input(&axes[0], at->plane % axes[0].output, taps[0]);
    int64_t plane = at->plane / axes[0].output * image->batch_stride + z * image->strides[0];
    int64_t left = axis_position(&axes[2], at->x, taps[2]),
            step = axes[2].stride * axes[2].dilation;
    for (int i = 0; i < SIDE; i++) {
        int64_t y = axis_input(&axes[1], at->y, taps[1] + i * axes[1].stride);
        int64_t line = plane + y * image->strides[1];
        uint64_t width = z >= 0 && y >= 0 ? axes[2].input : 0;
        UNROLLED
        for (int j = 0; j < SIDE; j++) {
            int64_t x = left + j * step;
            pixels[i][j] =
                (uint64_t)x < width ? image->data + (line + x * image->strides[2]) : zeros;
        }
    }
}

VECTOR_INLINE void input_tile(const float *pixels[SIDE][SIDE], int64_t channel, int lanes,
                              float *target, int64_t stride, int64_t next_tile) {
    Vector across[SIDE][SIDE], x[SIDE], y[SIDE];
    UNROLLED
    for (int i = 0; i < SIDE; i++) {
        UNROLLED
        for (int j = 0; j < SIDE; j++) {
            x[j] = load_lanes(pixels[i][j] + channel, lanes);
            if (j >= SIDE - TILE)
                __builtin_prefetch(pixels[i][j] + channel + next_tile);
        }
        input_line(x, across[i]);
    }
    UNROLLED
    for (int j = 0; j < SIDE; j++) {
        UNROLLED
        for (int i = 0; i < SIDE; i++)
            x[i] = across[i][j];
        input_line(x, y);
        UNROLLED
        for (int i = 0; i < SIDE; i++, target += stride)
            vector_store(target, y[i]);
    }
}

/* Where the transformed inputs for a piece begin, from a whole vector of channels on.
 */
VECTOR_INLINE float *inputs_at(const ConvolutionShape *shape, const WinogradBlock *block,
                               int64_t piece, int64_t channel) {
    int64_t before = piece * integer_round_up(shape->input_channels, VECTOR_LANES) + channel;
    return block->inputs + before * WINOGRAD_POSITIONS * (block->count + 1);
}

static void transform_inputs(const Convolution *convolution, const WinogradBlock *block) {
    const ConvolutionShape *shape = &convolution->shape;
    int64_t channels = shape->input_channels, stride = (block->count + 1) * VECTOR_LANES;
    for (int64_t piece = 0, pieces = winograd_pieces(shape->axes); piece < pieces; piece++) {
        int64_t taps[CONVOLUTION_AXES];
        winograd_locate_piece(shape->axes, piece, taps);
        float *inputs = inputs_at(shape, block, piece, 0);
        for (int64_t t = 0; t < block->count; t++, inputs += VECTOR_LANES) {
            const float *pixels[SIDE][SIDE];
            find_pixels(convolution, &block->tiles[t], taps, block->zeros, pixels);
            for (int64_t channel = 0; channel < channels; channel += VECTOR_LANES)
                input_tile(pixels, channel, (int)integer_min(channels - channel, VECTOR_LANES),
                           inputs + channel / VECTOR_LANES * WINOGRAD_POSITIONS * stride, stride,
                           TILE * shape->axes[2].stride * convolution->x.strides[2]);
        }
    }
}

/* One column of the positions, for a chunk of the input channels. */
typedef struct Pass {
    Vector weights[SIDE][CHUNK + 1][WINOGRAD_VECTORS];
    int64_t depth, room, channel_weights;
    bool continues;    /* the sums of earlier chunks */
    const char *ahead; /* in the next chunk's weights */
    int64_t ahead_step;
} Pass;

VECTOR_INLINE void transform_weights(Pass *pass, const float *taps, int vectors, int column) {
    for (int64_t k = 0, depth = pass->depth; k < depth; k++, taps += pass->channel_weights) {
        for (int64_t j = 0; j < vectors; j++) {
            Vector lines[3];
            UNROLLED
            for (int64_t i = 0; i < 3; i++) {
                const float *line = taps + 3 * i * WIDTH + j * VECTOR_LANES;
                lines[i] = weight_at(column, vector_load(line), vector_load(line + WIDTH),
                                     vector_load(line + (int64_t)2 * WIDTH));
            }
            UNROLLED
            for (int i = 0; i < SIDE; i++)
                pass->weights[i][k][j] = weight_at(i, lines[0], lines[1], lines[2]);
        }
    }
}

VECTOR_INLINE void multiply_tiles(Pass *pass, const float *inputs, const Vector *weights,
                                  float *target, int rows, int vectors) {

    Vector sums[MOST_ROWS][WINOGRAD_VECTORS];
    UNROLLED
    for (int64_t i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] =
            pass->continues ? vector_load(target + i / vectors * WIDTH + i % vectors * VECTOR_LANES)
                            : vector_zero();
    const char *ahead = pass->ahead;
    for (int64_t left = pass->depth; left > 0; left -= VECTOR_LANES) {
        const float *a = inputs, *end = a + integer_min(left, VECTOR_LANES);
        for (; a != end; a++, weights += WINOGRAD_VECTORS, ahead += pass->ahead_step) {
            UNROLLED
            for (int64_t i = 0; i < rows * vectors; i++) {
                Vector *sum = &sums[i / vectors][i % vectors];
                *sum = vector_fma(vector_splat(a[i / vectors * VECTOR_LANES]), weights[i % vectors],
                                  *sum);
            }
            __builtin_prefetch(ahead);
        }
        inputs += WINOGRAD_POSITIONS * pass->room * VECTOR_LANES;
    }
    pass->ahead = ahead;
    UNROLLED
    for (int64_t i = 0; i < rows * vectors; i++)
        vector_store(target + i / vectors * WIDTH + i % vectors * VECTOR_LANES,
                     sums[i / vectors][i % vectors]);
}

/* Splits the tiles evenly, as a group of fewer than four would wait on its own sums. */
VECTOR_INLINE void multiply_column(Pass *pass, const float *inputs, float *sums, int vectors) {
    for (int i = 0; i < SIDE; i++, inputs += VECTOR_LANES, sums += WIDTH) {
        const Vector *weights = pass->weights[i][0];
        for (int64_t left = pass->room - 1, rows = 0; left > 0; left -= rows) {
            rows = left >= MOST_ROWS + 4 ? MOST_ROWS : left > MOST_ROWS ? (left + 1) / 2 : left;
            UNROLLED
            for (int size = MOST_ROWS; size > 0; size--) {
                if (rows == size)
                    multiply_tiles(pass, inputs, weights, sums, size, vectors);
            }
            inputs += rows * VECTOR_LANES;
            sums += rows * WIDTH;
        }
    }
}

static void multiply_chunk(Pass *pass, const float *taps, const float *inputs, float *sums,
                           int vectors) {
    for (int column = 0; column < SIDE; column++) {
        UNROLLED
        for (int point = 0; point < SIDE; point++) {
            if (column == point)
                transform_weights(pass, taps, vectors, point);
        }
        if (vectors == 1)
            multiply_column(pass, inputs, sums, 1);
        else
            multiply_column(pass, inputs, sums, WINOGRAD_VECTORS);
        inputs += SIDE * pass->room * VECTOR_LANES;
        sums += SIDE * pass->room * WIDTH;
    }
}

static void multiply(const ConvolutionShape *shape, const WinogradBlock *block, const float *panel,
                     int vectors) {
    Pass pass;
    pass.room = block->count + 1;
    int64_t pieces = winograd_pieces(shape->axes);
    pass.channel_weights = pieces * 9 * WIDTH;
    pass.ahead_step =
        sizeof(float[9][WIDTH]) / WINOGRAD_POSITIONS / integer_ceil_divide(block->count, MOST_ROWS);
    for (int64_t channel = 0; channel < shape->input_channels; channel += CHUNK) {
        const float *taps = panel + channel * pass.channel_weights;
        pass.depth = integer_min(CHUNK, shape->input_channels - channel);
        pass.ahead = (const char *)(taps + pass.depth * pass.channel_weights);
        for (int64_t piece = 0; piece < pieces; piece++) {
            pass.continues = channel + piece > 0;
            multiply_chunk(&pass, taps + piece * 9 * WIDTH, inputs_at(shape, block, piece, channel),
                           block->sums, vectors);
        }
    }
}

static int64_t first_row(const ConvolutionAxis *axes, const WinogradTile *at) {
    return (at->plane * axes[1].output + at->y) * axes[2].output + at->x;
}

static void output_tile(const ConvolutionAxis *axes, const Finish *finish, const WinogradTile *at,
                        const float *source, int64_t stride, int vector) {
    Vector down[SIDE][TILE], x[SIDE], y[TILE];
    UNROLLED
    for (int j = 0; j < SIDE; j++) {
        UNROLLED
        for (int i = 0; i < SIDE; i++, source += stride)
            x[i] = vector_load(source);
        output_line(x, down[j]);
    }
    int64_t row = first_row(axes, at), step = axes[2].dilation;
    UNROLLED
    for (int i = 0; i < TILE; i++, row += axes[1].dilation * axes[2].output) {
        if (at->y + i * axes[1].dilation >= axes[1].output)
            break;
        UNROLLED
        for (int j = 0; j < SIDE; j++)
            x[j] = down[j][i];
        output_line(x, y);
        UNROLLED
        for (int j = 0; j < TILE; j++)
            y[j] += finish->bias[vector];
        if (at->x + (TILE - 1) * step < axes[2].output) {
            finish_tile(finish, row, step, TILE, vector, 1, y);
            continue;
        }
        Vector ragged[] = {y[0], y[1], y[2]};
        for (int j = 0; at->x + j * step < axes[2].output; j++)
            finish_tile(finish, row + j * step, 1, 1, vector, 1, &ragged[j]);
    }
}

/* Runs the rest of the tail on `count` tiles that continue one another's lines. */
static void finish_tiles(const Convolution *convolution, WinogradTile at, int64_t count,
                         int64_t column, int64_t columns) {
    const ConvolutionAxis *axes = convolution->shape.axes;
    int64_t width =
        integer_min(count * TILE, integer_ceil_divide(axes[2].output - at.x, axes[2].dilation));
    for (int i = 0; i < TILE && at.y < axes[1].output; i++, at.y += axes[1].dilation)
        finish_rest_spaced(&convolution->y, first_row(axes, &at), axes[2].dilation, column, width,
                           columns);
}

static void run_panel(const Convolution *convolution, const WinogradBlock *block, int64_t index) {
    const ConvolutionAxis *axes = convolution->shape.axes;
    const PackedMatrix *b = convolution->filter->matrices;
    int64_t column = index * WIDTH, columns = integer_min(WIDTH, b->columns - column);
    int vectors = (int)integer_ceil_divide(columns, VECTOR_LANES);
    multiply(&convolution->shape, block, packed_panel(b, index).values, vectors);
    Finish finish;
    finish_begin(&finish, &convolution->y, column, columns);
    const WinogradTile *tiles = block->tiles;
    for (int64_t t = 0, finished = 0; t < block->count; t++) {
        for (int64_t j = 0; j < vectors; j++)
            output_tile(axes, &finish, &tiles[t], block->sums + t * WIDTH + j * VECTOR_LANES,
                        (block->count + 1) * WIDTH, (int)j);
        if (t + 1 == block->count || tiles[t + 1].x != tiles[t].x + TILE * axes[2].dilation) {
            finish_tiles(convolution, tiles[finished], t + 1 - finished, column, columns);
            finished = t + 1;
        }
    }
}

const WinogradKernels KERNEL(winograd_kernels) = {transform_inputs, run_panel};
