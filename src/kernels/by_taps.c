/* Convolution as a sum of pointwise products, one for each tap, over just the outputs for which
 * that tap meets the input. It pays where most taps fall in the padding, as widely dilated ones do.
 */
#include "kernels/convolution_method.h"
#include "kernels/share.h"

#include <math.h>
#include <string.h>

enum { LEAST_CHANNELS = 32, MOST_TAPS = 49 };

static Phase phase_of_tap(const ConvolutionShape *shape, int64_t tap) {
    Phase phase = phase_at(shape, 0);
    phase.tap_set = tap;
    for (int i = CONVOLUTION_AXES - 1; i >= 0; tap /= shape->axes[i--].taps) {
        ConvolutionAxis *axis = &phase.axes[i];
        int64_t start = axis_position(axis, 0, tap % axis->taps), first = 0, end = 0;
        range_inside(start, axis->stride, axis->output, axis->input, &first, &end);
        *axis = (ConvolutionAxis){axis->input,  end - first, 1,
                                  axis->stride, 1,           -start - first * axis->stride};
        phase.first_row += first * phase.row_steps[i];
    }
    return phase;
}

double by_taps_cost(const ConvolutionShape *shape, Isa isa) {
    int64_t taps = convolution_taps(shape->axes);
    if (shape->transposed || shape->groups > 1 || taps == 1 || taps > MOST_TAPS ||
        shape->input_channels < LEAST_CHANNELS || shape->output_channels < LEAST_CHANNELS)
        return INFINITY;
    double cost = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        ConvolutionShape part = *shape;
        Phase phase = phase_of_tap(shape, tap);
        memcpy(part.axes, phase.axes, sizeof part.axes);
        cost += direct_cost(&part, isa);
    }
    return 1.25 * cost; /* for short lines, and for storing the sums again and again */
}

static void pack(ConvolutionFilter *filter, const ConvolutionShape *shape, const float *weights,
                 const Workers *workers, Arena *arena) {
    int64_t taps = convolution_taps(shape->axes), inputs = shape->input_channels;
    PackedMatrix *matrices = ARENA_ARRAY(arena, PackedMatrix, taps);
    int64_t pairs = inputs * shape->output_channels;
    Arena *scratch = arena_create(arena);
    float *by_tap = arena_reserve(scratch, taps * pairs, sizeof(float));
    matrix_copy(workers->isa, (Matrix){weights, 1, taps}, taps, pairs, by_tap, pairs);
    for (int64_t tap = 0; tap < taps; tap++)
        matrices[tap] = packed_create((Matrix){by_tap + tap * pairs, 1, inputs}, NULL, inputs,
                                      shape->output_channels, true, workers, arena);
    arena_destroy(scratch);
    filter->matrices = matrices;
}

static size_t scratch_size(const Convolution *convolution, const Workers *workers) {
    size_t size = 0;
    for (int64_t tap = 0; tap < convolution_taps(convolution->shape.axes); tap++) {
        Phase phase = phase_of_tap(&convolution->shape, tap);
        size_t needed = convolution_outputs(phase.axes) > 0
                            ? direct_phase_scratch_size(convolution, &phase, workers)
                            : 0;
        size = needed > size ? needed : size;
    }
    return size;
}

static void clear_rows(const void *job, Share share, const Workers *workers) {
    (void)workers;
    const Convolution *convolution = job;
    for (int64_t row = share.begin; row < share.end; row++)
        memset(convolution->y.data + row * convolution->y.row_stride, 0,
               convolution->shape.output_channels * sizeof(float));
}

static void finish_rows(const void *job, Share share, const Workers *workers) {
    const Convolution *convolution = job;
    share_finish(&convolution->y, workers->isa, share.begin, share.end - share.begin,
                 convolution->shape.output_channels);
}

static void run(const Convolution *convolution, const Workers *workers) {
    const ConvolutionShape *shape = &convolution->shape;
    int64_t rows = shape->batch * convolution_outputs(shape->axes);
    share_out(workers, rows, rows * shape->output_channels, clear_rows, convolution);
    Convolution summing = *convolution;
    summing.y.tail = NULL;
    for (int64_t tap = 0; tap < convolution_taps(shape->axes); tap++) {
        Phase phase = phase_of_tap(shape, tap);
        if (convolution_outputs(phase.axes) > 0)
            direct_run_phase(&summing, &phase, true, workers);
    }
    share_out(workers, rows, rows * shape->output_channels, finish_rows, convolution);
}

const ConvolutionMethod convolution_by_taps = {pack, scratch_size, run, true};
