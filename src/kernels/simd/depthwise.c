/* Depthwise convolution: a tile is a few neighbouring outputs of one vector of channels. For the
 * common filters each input of a line is loaded once and added to every output that it reaches.
 * Small groups go the same way, with a line of taps for each of their input channels. */
#include "kernels/depthwise.h"
#include "kernels/simd/requantize.h"

enum { WIDEST_TILE = 8, MOST_TAPS = 9 };

/* Outputs that lie `spacing` apart in one line. With a spacing equal to the dilation they see an
 * undilated filter over every spacing-th input. */
typedef struct Line {
    Finish finish;
    Requantize requantize;
    ByteReader reader;
    Vector starts[FINISH_VECTORS];     /* of the sums */
    VectorBits biases[FINISH_VECTORS]; /* for integer results, as a float might round them */
    VectorInt group_starts;            /* for each lane, the first input lane of its group */
    int input_lanes[FINISH_VECTORS];
    const char *image;
    const float *weights;
    const DepthwiseTaps *taps;
    int64_t tap_lines, vectors, vector_inputs, vector_weights, tap_step;
    int64_t pixel_stride, spacing, row_step;
    ConvolutionAxis axis;
} Line;

typedef enum Source { FLOATS, BYTES, GROUPS } Source;

/* What a tile's code is compiled for. `taps` is 0 for a filter of any size. */
typedef struct Form {
    Source source;
    int taps, stride, width;
} Form;

VECTOR_INLINE int64_t item_size(Form form) {
    return form.source == BYTES ? 1 : sizeof(float);
}

/* How many lanes of the input a vector of outputs reads, and in GROUPS which one each takes. */
typedef struct Lanes {
    Vector taken;
    int count;
} Lanes;

VECTOR_INLINE Vector load_input(const Line *line, Form form, const char *source,
                                const Lanes *lanes) {
    if (form.source == BYTES)
        return read_bytes(line->reader, (const uint8_t *)source, lanes->count);
    Vector x = load_lanes((const float *)source, lanes->count);
    return form.source == GROUPS ? vector_permute(x, lanes->taken) : x;
}

/* The inputs of a tile, of which the first `before` and the last `after` are padding. Neither is
 * more than half the taps. */
typedef struct Inputs {
    int64_t step; /* in bytes */
    int64_t before, after;
} Inputs;

/* `source` is the first input that is never padding. */
VECTOR_INLINE void add_sliding(const Line *line, Form form, const char *source, Inputs inputs,
                               const float *weights, int64_t tap_step, const Lanes *lanes,
                               Vector *sums) {
    Vector factors[MOST_TAPS];
    UNROLLED
    for (int tap = 0; tap < form.taps; tap++)
        factors[tap] = vector_load(weights + tap * tap_step);
    int count = (form.width - 1) * form.stride + form.taps, edge = form.taps / 2;
    UNROLLED
    for (int i = 0; i < count; i++) {
        if ((i < edge && i < inputs.before) || (count - i <= edge && count - i <= inputs.after))
            continue;
        Vector x = load_input(line, form, source + (i - edge) * inputs.step, lanes);
        UNROLLED
        for (int tap = 0; tap < form.taps; tap++) {
            int output = (i - tap) / form.stride;
            if (i >= tap && (i - tap) % form.stride == 0 && output < form.width)
                sums[output] = vector_fma(x, factors[tap], sums[output]);
        }
    }
}

/* `source` is the start of the input's line. */
VECTOR_INLINE void add_any(const Line *line, Form form, const char *source, int64_t x,
                           const float *weights, const Lanes *lanes, Vector *sums) {
    int64_t step = line->spacing * line->axis.stride, size = line->axis.input,
            stride = line->pixel_stride * item_size(form);
    for (int64_t tap = 0; tap < line->axis.taps; tap++, x += line->axis.dilation) {
        Vector factor = vector_load(weights + tap * line->tap_step);
        UNROLLED
        for (int i = 0; i < form.width; i++) {
            if (__builtin_expect((uint64_t)(x + i * step) < (uint64_t)size, true))
                sums[i] =
                    vector_fma(load_input(line, form, source + (x + i * step) * stride, lanes),
                               factor, sums[i]);
        }
    }
}

VECTOR_INLINE void store_sums(const Line *line, Form form, int64_t row, int vector, Vector *sums) {
    if (form.source != BYTES) {
        finish_tile(&line->finish, row, line->row_step, form.width, vector, 1, sums);
        return;
    }
    if (line->requantize.result == QUANTIZED_SUMS) {
        UNROLLED
        for (int i = 0; i < form.width; i++)
            sums[i] = (Vector)((VectorBits) __builtin_convertvector(sums[i], VectorInt) +
                               line->biases[vector]);
    }
    requantize_tile(&line->requantize, &line->finish, row, line->row_step, form.width, vector, 1,
                    sums);
}

/* The tile whose first output is row `row` of the destination, and has its first tap at `x`. */
VECTOR_INLINE void tile(const Line *line, Form form, int64_t row, int64_t x) {
    Inputs inputs = {line->spacing * line->pixel_stride * item_size(form), 0, 0};
    int64_t last = x + ((form.width - 1) * form.stride + form.taps - 1) * line->spacing;
    UNROLLED
    for (int i = 0; i < form.taps / 2; i++) {
        inputs.before += x + i * line->spacing < 0;
        inputs.after += last - i * line->spacing >= line->axis.input;
    }
    const char *image = line->image;
    if (form.taps > 0)
        image += (x + form.taps / 2 * line->spacing) * line->pixel_stride * item_size(form);
    const float *weights = line->weights;
    const DepthwiseTaps *first = line->taps, *end = first + line->tap_lines;
    int64_t tap_step = line->tap_step;
    int64_t vector_size =
        (form.source == GROUPS ? line->vector_inputs : VECTOR_LANES) * item_size(form);
    for (int j = 0; j < line->vectors; j++, image += vector_size, weights += line->vector_weights) {

        Vector sums[WIDEST_TILE];
        UNROLLED
        for (int i = 0; i < form.width; i++)
            sums[i] = line->starts[j];
        for (const DepthwiseTaps *own = first; own != end; own++) {
            const char *source = image + own->input * item_size(form);
            Lanes lanes = {(Vector)(line->group_starts + own->member), line->input_lanes[j]};
            if (form.taps > 0)
                add_sliding(line, form, source, inputs, weights + own->weights * VECTOR_LANES,
                            tap_step, &lanes, sums);
            else
                add_any(line, form, source, x, weights + own->weights * VECTOR_LANES, &lanes, sums);
        }
        store_sums(line, form, row, j, sums);
    }
}

typedef void (*TileKernel)(const Line *line, int64_t row, int64_t x);

#define TILE(source, taps, stride, width) tile_##source##_##taps##_##stride##_##width
#define DEFINE_TILE(source, taps, stride, width)                                                   \
    static void TILE(source, taps, stride, width)(const Line *line, int64_t row, int64_t x) {      \
        tile(line, (Form){source, taps, stride, width}, row, x);                                   \
    }
#define DEFINE_FAMILY(...)                                                                         \
    DEFINE_TILE(__VA_ARGS__, 4) DEFINE_TILE(__VA_ARGS__, 7) DEFINE_TILE(__VA_ARGS__, 8)
#define FAMILY(source, ...)                                                                        \
    {                                                                                              \
        source, __VA_ARGS__, {                                                                     \
            [1] = TILE(source, 0, 0, 1), [4] = TILE(source, __VA_ARGS__, 4),                       \
            [7] = TILE(source, __VA_ARGS__, 7), [8] = TILE(source, __VA_ARGS__, 8)                 \
        }                                                                                          \
    }

DEFINE_FAMILY(FLOATS, 3, 1)
DEFINE_FAMILY(FLOATS, 3, 2)
DEFINE_FAMILY(FLOATS, 5, 1)
DEFINE_FAMILY(FLOATS, 5, 2)
DEFINE_FAMILY(FLOATS, 7, 1)
DEFINE_FAMILY(FLOATS, 9, 1)
DEFINE_FAMILY(FLOATS, 0, 0)
DEFINE_TILE(FLOATS, 0, 0, 1)
DEFINE_FAMILY(BYTES, 3, 1)
DEFINE_FAMILY(BYTES, 3, 2)
DEFINE_FAMILY(BYTES, 5, 1)
DEFINE_FAMILY(BYTES, 0, 0)
DEFINE_TILE(BYTES, 0, 0, 1)
DEFINE_FAMILY(GROUPS, 3, 1)
DEFINE_FAMILY(GROUPS, 3, 2)
DEFINE_FAMILY(GROUPS, 0, 0)
DEFINE_TILE(GROUPS, 0, 0, 1)

typedef struct Family {
    Source source;
    int taps, stride;
    TileKernel by_width[WIDEST_TILE + 1];
} Family;

static const Family families[] = {FAMILY(FLOATS, 3, 1), FAMILY(FLOATS, 3, 2), FAMILY(FLOATS, 5, 1),
                                  FAMILY(FLOATS, 5, 2), FAMILY(FLOATS, 7, 1), FAMILY(FLOATS, 9, 1),
                                  FAMILY(FLOATS, 0, 0), FAMILY(BYTES, 3, 1),  FAMILY(BYTES, 3, 2),
                                  FAMILY(BYTES, 5, 1),  FAMILY(BYTES, 0, 0),  FAMILY(GROUPS, 3, 1),
                                  FAMILY(GROUPS, 3, 2), FAMILY(GROUPS, 0, 0)};

/* The family for so many taps and such a stride, or else that for any. */
static const Family *find_family(Source source, int64_t taps, int64_t stride) {
    const Family *family = families;
    while (family->source != source ||
           (family->taps > 0 && (family->taps != taps || family->stride != stride)))
        family++;
    return family;
}

/* A last tile that would be ragged overlaps the one before instead. */
static void run_line(const Line *line, const Family *family, int64_t row, int64_t x,
                     int64_t count) {
    int width = count < 4 ? 1 : count < 7 || count == 9 || count == 10 ? 4 : 7;
    if (count >= 8 && (count + 7) / 8 < (count + 6) / 7)
        width = 8;
    int64_t step = line->spacing * line->axis.stride, edge = family->taps / 2 * line->spacing;
    for (int64_t next = 0; next < count; next += width) {
        int64_t i = integer_min(next, count - width), at = x + i * step;
        bool slides = at + edge >= 0 && at + edge + (width - 1) * step < line->axis.input;
        (slides ? family : find_family(family->source, 0, 0))
            ->by_width[width](line, row + i * line->row_step, at);
    }
}

static int64_t list_taps(const DepthwisePart *part, int64_t members, int64_t z, int64_t y) {
    const Phase *phase = part->phase;
    const ConvolutionShape *shape = &part->convolution->shape;
    const int64_t *strides = part->convolution->x.strides;
    int64_t count = 0;
    for (int64_t i = 0; i < phase->axes[0].taps; i++) {
        for (int64_t j = 0; j < phase->axes[1].taps; j++) {
            int64_t plane = axis_input(&phase->axes[0], z, i),
                    line = axis_input(&phase->axes[1], y, j);
            int64_t tap = phase->first_tap + i * phase->tap_steps[0] + j * phase->tap_steps[1];
            for (int32_t member = 0; plane >= 0 && line >= 0 && member < members; member++)
                part->taps[count++] =
                    (DepthwiseTaps){plane * strides[0] + line * strides[1],
                                    tap + member * convolution_taps(shape->axes), member};
        }
    }
    return count;
}

static void begin_sums(Line *line, const DepthwisePart *part) {
    finish_begin(&line->finish, &part->convolution->y, part->first_channel, part->channels);
    memcpy(line->starts, line->finish.bias, sizeof line->starts);
    if (!part->quantized)
        return;
    requantize_begin(&line->requantize, part->quantized, part->first_channel);
    line->reader = byte_reader(&part->quantized->x_quantization);
    const int32_t *biases = part->quantized->filter->biases + part->first_channel;
    memcpy(line->biases, biases, sizeof line->biases);
    for (int j = 0; j < FINISH_VECTORS && part->quantized->result != QUANTIZED_SUMS; j++)
        line->starts[j] = vector_from_integers((VectorInt)line->biases[j]);
}

/* A group has `members` input channels, and 2 to the power `shift` output channels. */
static void place_groups(Line *line, int members, int shift) {
    line->group_starts = (vector_lane_numbers() >> shift) * members;
    line->vector_inputs = (int64_t)(VECTOR_LANES >> shift) * members;
    for (int j = 0; j < FINISH_VECTORS; j++)
        line->input_lanes[j] = (line->finish.lanes[j] >> shift) * members;
}

static void run(const DepthwisePart *part) {
    const Convolution *convolution = part->convolution;
    const Phase *phase = part->phase;
    const ConvolutionAxis *axes = phase->axes;
    int members = (int)(convolution->shape.input_channels / convolution->shape.groups);
    int shift = __builtin_ctzll(convolution->shape.output_channels / convolution->shape.groups);
    int64_t outputs = part->end_output - part->first_output,
            taps = members * convolution_taps(convolution->shape.axes);
    bool slides = outputs >= 4 * axes[2].dilation && (axes[2].dilation == 1 || axes[2].stride == 1);
    const Family *family = find_family(part->quantized ? BYTES
                                       : shift > 0     ? GROUPS
                                                       : FLOATS,
                                       slides ? axes[2].taps : 0, axes[2].stride);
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
    begin_sums(&line, part);
    place_groups(&line, members, shift);
    int64_t y = part->first_line % axes[1].output, plane = part->first_line / axes[1].output;
    int64_t z = plane % axes[0].output, image = plane / axes[0].output;
    int64_t whole = outputs / line.spacing, longer = outputs % line.spacing;
    for (int64_t index = part->first_line; index < part->end_line; index++, y++) {
        if (y == axes[1].output) {
            y = 0;
            z = ++plane % axes[0].output;
            image = plane / axes[0].output;
        }

        int64_t row = image * convolution_outputs(convolution->shape.axes) + phase->first_row +
                      z * phase->row_steps[0] + y * phase->row_steps[1] +
                      part->first_output * phase->row_steps[2];
        int64_t offset =
            image * convolution->x.batch_stride + (part->first_channel >> shift) * members;
        line.image = part->quantized ? (const char *)part->quantized->x + offset
                                     : (const char *)(convolution->x.data + offset);
        line.tap_lines = list_taps(part, members, z, y);
        for (int64_t i = 0; i < line.spacing; i++)
            run_line(&line, family, row + i * phase->row_steps[2],
                     (part->first_output + i) * axes[2].stride - axes[2].pad, whole + (i < longer));
        finish_rest_spaced(&convolution->y, row, phase->row_steps[2], part->first_channel, outputs,
                           part->channels);
    }
}

const DepthwiseKernels KERNEL(depthwise_kernels) = {run};
