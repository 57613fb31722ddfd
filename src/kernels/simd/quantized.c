/* Products of bytes. With the zero points p of x and q of w,
 *
 *     sum (x - p)(w - q) = sum x w - p sum (w - q) - q sum x,
 *
 * so the tiles multiply the bytes as they are. Sums wrap, as int32 does in ONNX. */
#include "kernels/simd/requantize.h"

enum { PANEL_VECTORS = VECTOR_REGISTERS / 8, MAX_ROWS = 8 };

typedef struct Pass {
    Finish finish;
    Requantize requantize;
    VectorBits offsets[PANEL_VECTORS], zero_points[PANEL_VECTORS];
    const uint8_t *a;
    int64_t a_stride, first_row, steps;
    const uint32_t *row_sums; /* NULL if no weight has a zero point */
    const uint8_t *panel;
    const uint8_t *ahead; /* in the next panel */
    int64_t ahead_step;
} Pass;

VECTOR_INLINE VectorBits load_words(const void *source) {
    return (VectorBits)vector_load(source);
}

VECTOR_INLINE void tile(Pass *pass, int64_t row, int rows, int vectors) {
    VectorBits sums[MAX_ROWS * PANEL_VECTORS];
    const uint8_t *a[MAX_ROWS], *b = pass->panel, *ahead = pass->ahead;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        a[i] = pass->a + (row + i) * pass->a_stride;
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i * vectors + j] = pass->offsets[j];
    }
    for (int64_t k = 0; k != 4 * pass->steps; k += 4, ahead += pass->ahead_step) {
        VectorBits columns[PANEL_VECTORS];
        UNROLLED
        for (int j = 0; j < vectors; j++, b += sizeof(Vector))
            columns[j] = load_words(b);
        UNROLLED
        for (int i = 0; i < rows; i++) {
            uint32_t word = 0;
            memcpy(&word, a[i] + k, sizeof word);
            UNROLLED
            for (int j = 0; j < vectors; j++)
                sums[i * vectors + j] =
                    vector_dot_bytes(sums[i * vectors + j], (VectorBits){0} + word, columns[j]);
        }
        __builtin_prefetch(ahead);
    }
    pass->ahead = ahead;
    if (pass->row_sums) {
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            sums[i] -= pass->zero_points[i % vectors] * pass->row_sums[row + i / vectors];
    }
    Vector results[MAX_ROWS * PANEL_VECTORS];
    UNROLLED
    for (int i = 0; i < rows * vectors; i++)
        results[i] = (Vector)sums[i];
    if (pass->requantize.result != QUANTIZED_SUMS) {
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            results[i] = vector_from_integers((VectorInt)results[i]);
    }
    requantize_tile(&pass->requantize, &pass->finish, pass->first_row + row, 1, rows, 0, vectors,
                    results);
}

/* AVX2 needs registers to take the bytes apart. */
VECTOR_INLINE int tile_rows(int vectors) {
    return VECTOR_REGISTERS < 32 ? 4 : vectors == PANEL_VECTORS ? 6 : MAX_ROWS;
}

/* A last tile overlaps the one before, unless single rows are cheaper. */
VECTOR_INLINE void tiles(Pass *pass, int64_t count, int vectors) {
    if (vectors > PANEL_VECTORS)
        return;
    int rows = tile_rows(vectors);
    int64_t row = 0;
    for (; count >= rows && row + rows / 3 < count; row += rows)
        tile(pass, integer_min(row, count - rows), rows, vectors);
    for (; row < count; row++)
        tile(pass, row, 1, vectors);
}

static void tiles_1(Pass *pass, int64_t count) {
    tiles(pass, count, 1);
}

static void tiles_2(Pass *pass, int64_t count) {
    tiles(pass, count, 2);
}

static void tiles_3(Pass *pass, int64_t count) {
    tiles(pass, count, 3);
}

static void tiles_4(Pass *pass, int64_t count) {
    tiles(pass, count, 4);
}

static void (*const tiles_by_vectors[])(Pass *, int64_t) = {tiles_1, tiles_2, tiles_3, tiles_4};

/* What turns the input's bytes into those that the dot product takes. */
static uint32_t flip_of(const QuantizedConvolution *convolution) {
    return convolution->x_quantization.is_signed == DOT_IS_SIGNED ? 0 : 0x80808080;
}

static int32_t zero_point_of(const QuantizedConvolution *convolution) {
    return convolution->x_quantization.zero_point +
           (flip_of(convolution) ? DOT_IS_SIGNED ? -128 : 128 : 0);
}

VECTOR_INLINE void copy_bytes(uint8_t *target, const uint8_t *source, int64_t count,
                              uint32_t flip) {
    for (int64_t i = 0; i < count; i += sizeof(Vector)) {
        int size = (int)integer_min(count - i, sizeof(Vector));
        vector_store_raw(target + i, vector_load_raw(source + i, size) ^ flip, size);
    }
}

/* Gathers what one line of taps meets, for `count` neighbouring outputs from `x` on. `line` is NULL
 * in the padding. */
static void gather_line(const QuantizedPart *part, const uint8_t *line, int64_t x, int64_t count,
                        uint8_t *target) {
    const ConvolutionShape *shape = &part->convolution->shape;
    ConvolutionAxis axis = shape->axes[2];
    int64_t pixel = shape->input_channels, channels = pixel / shape->groups,
            stride = part->gathered_stride;
    uint32_t flip = flip_of(part->convolution);
    bool contiguous = line && axis.dilation == 1 && channels == pixel;
    for (int64_t at = x * axis.stride - axis.pad; count > 0;
         count--, at += axis.stride, target += stride) {
        if (contiguous && at >= 0 && at + axis.taps <= axis.input) {
            copy_bytes(target, line + at * pixel, axis.taps * pixel, flip);
            continue;
        }
        for (int64_t tap = 0; tap < axis.taps; tap++) {
            int64_t input = at + tap * axis.dilation;
            if (line && input >= 0 && input < axis.input)
                copy_bytes(target + tap * channels, line + input * pixel, channels, flip);
            else
                memset(target + tap * channels, zero_point_of(part->convolution), channels);
        }
    }
}

static void gather(const QuantizedPart *part) {
    const ConvolutionShape *shape = &part->convolution->shape;
    const ConvolutionAxis *axes = shape->axes;
    int64_t channels = shape->input_channels / shape->groups;
    const uint8_t *data = part->convolution->x + part->group * channels;
    for (int64_t row = 0, count = 0; row < part->rows; row += count) {
        int64_t x = (part->first_row + row) % axes[2].output,
                index = (part->first_row + row) / axes[2].output;
        int64_t image = index / axes[1].output / axes[0].output;
        count = integer_min(part->rows - row, axes[2].output - x);
        uint8_t *target = part->gathered + row * part->gathered_stride;
        for (int64_t i = 0; i < axes[0].taps * axes[1].taps;
             i++, target += axes[2].taps * channels) {
            int64_t z =
                axis_input(&axes[0], index / axes[1].output % axes[0].output, i / axes[1].taps);
            int64_t y = axis_input(&axes[1], index % axes[1].output, i % axes[1].taps);
            int64_t line = (image * axes[0].input + z) * axes[1].input + y;
            gather_line(part,
                        z < 0 || y < 0 ? NULL : data + line * axes[2].input * shape->input_channels,
                        x, count, target);
        }
    }
}

static uint32_t sum_row(const uint8_t *row, int64_t count) {
    VectorBits sums = {0};
    for (int64_t i = 0; i < count; i += sizeof(Vector))
        sums = vector_dot_bytes(
            sums, vector_load_raw(row + i, (int)integer_min(count - i, sizeof(Vector))),
            (VectorBits){0} + 0x01010101);
    uint32_t sum = 0;
    for (int lane = 0; lane < VECTOR_LANES; lane++)
        sum += sums[lane];
    return sum;
}

static void run_panel(const QuantizedPart *part, Pass *pass, int64_t index) {
    const QuantizedConvolution *convolution = part->convolution;
    const QuantizedFilter *filter = convolution->filter;
    const PackedMatrix *b = &filter->layout;
    int64_t column = part->group * b->columns + index * b->panel_width;
    int64_t columns = integer_min(b->panel_width, b->columns - index * b->panel_width);
    int vectors = (int)integer_ceil_divide(columns, VECTOR_LANES);
    finish_begin(&pass->finish, &convolution->y, column, columns);
    requantize_begin(&pass->requantize, convolution, column);
    for (int64_t j = 0; j < vectors; j++) {
        int64_t at = column + j * VECTOR_LANES;
        pass->offsets[j] = load_words(filter->biases + at) -
                           load_words(filter->sums + at) * (uint32_t)zero_point_of(convolution);
        pass->zero_points[j] = load_words(filter->zero_points + at);
    }
    pass->panel = (const uint8_t *)filter->panels +
                  (part->group * b->panel_count + index) * b->panel_size * 4;
    pass->ahead = pass->panel + b->panel_size * 4;
    pass->ahead_step = integer_min(64, b->panel_width * 4 * tile_rows(vectors) / part->rows + 1);
    tiles_by_vectors[vectors - 1](pass, part->rows);
    finish_rest(&convolution->y, part->first_row, column, part->rows, columns);
}

static void run(const QuantizedPart *part) {
    const ConvolutionShape *shape = &part->convolution->shape;
    const QuantizedFilter *filter = part->convolution->filter;
    int64_t channels = shape->input_channels / shape->groups;
    bool in_place = channels % 4 == 0 && !flip_of(part->convolution);
    for (int axis = 0; axis < CONVOLUTION_AXES; axis++)
        in_place &= axis_is_pointwise(&shape->axes[axis]);
    if (!in_place)
        gather(part);
    Pass pass;
    pass.a = in_place ? part->convolution->x + part->first_row * shape->input_channels +
                            part->group * channels
                      : part->gathered;
    pass.a_stride = in_place ? shape->input_channels : part->gathered_stride;
    pass.first_row = part->first_row;
    pass.steps = filter->layout.depth;
    uint32_t row_sums[QUANTIZED_BLOCK_ROWS];
    pass.row_sums = filter->has_zero_points ? row_sums : NULL;
    for (int64_t row = 0; pass.row_sums && row < part->rows; row++)
        row_sums[row] =
            sum_row(pass.a + row * pass.a_stride, channels * convolution_taps(shape->axes));
    for (int64_t index = part->first_panel; index < part->end_panel; index++)
        run_panel(part, &pass, index);
}

const QuantizedKernels KERNEL(quantized_kernels) = {run};
