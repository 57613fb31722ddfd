/* What the methods of convolution share. Private to src/kernels. */
#pragma once

#include "kernels/contraction.h"
#include "kernels/convolution.h"

typedef struct ConvolutionMethod {
    void (*pack)(ConvolutionFilter *filter, const ConvolutionShape *shape, const float *weights,
                 const Workers *workers, Arena *arena);
    size_t (*scratch_size)(const Convolution *convolution, const Workers *workers);
    void (*run)(const Convolution *convolution, const Workers *workers);
    bool needs_channels_last;
} ConvolutionMethod;

extern const ConvolutionMethod convolution_direct, convolution_depthwise, convolution_winograd,
    convolution_by_taps;

struct ConvolutionFilter {
    const ConvolutionMethod *method;
    const PackedMatrix *matrices;
    const float *weights; /* depthwise: [vector of outputs][input of the group][tap][lane] */
};

/* About how many multiply-add slots a method takes; infinite if it does not apply. */
double direct_cost(const ConvolutionShape *shape, Isa isa);
double winograd_cost(const ConvolutionShape *shape, Isa isa);
double by_taps_cost(const ConvolutionShape *shape, Isa isa);

/* To depthwise convolutions, and to groups so small that a vector holds several. */
bool depthwise_applies(const ConvolutionShape *shape, Isa isa);

static inline bool convolution_is_depthwise(const ConvolutionShape *shape) {
    return shape->groups > 1 && shape->groups == shape->input_channels &&
           shape->groups == shape->output_channels;
}

static inline bool axis_is_pointwise(const ConvolutionAxis *axis) {
    return axis->taps == 1 && axis->stride == 1 && axis->pad == 0 && axis->input == axis->output;
}

/* The input that `tap` of `output` reads, which may lie in the padding. */
static inline int64_t axis_position(const ConvolutionAxis *axis, int64_t output, int64_t tap) {
    return output * axis->stride + tap * axis->dilation - axis->pad;
}

/* The same, but negative in all of the padding. */
static inline int64_t axis_input(const ConvolutionAxis *axis, int64_t output, int64_t tap) {
    int64_t input = axis_position(axis, output, tap);
    return input < axis->input ? input : -1;
}

/* A dense input. */
Image image_channels_last(const ConvolutionShape *shape, const float *data);

/* A plain convolution over some of the taps that gives some of the outputs. A transposed one has
 * a phase for each remainder of the output position by the stride; any other is its only phase. */
typedef struct Phase {
    ConvolutionAxis axes[CONVOLUTION_AXES];
    int64_t first_row, row_steps[CONVOLUTION_AXES]; /* in the destination */
    int64_t first_tap, tap_steps[CONVOLUTION_AXES]; /* in the weights of one pair of channels */
    int64_t tap_set;                                /* phases with equal sets have equal taps */
} Phase;

int64_t phase_count(const ConvolutionShape *shape);
Phase phase_at(const ConvolutionShape *shape, int64_t index);

/* The sets of taps depend on no size and no padding. The last is the empty one. */
int64_t phase_tap_set_count(const ConvolutionShape *shape);

/* A phase of which only the taps are set. */
Phase phase_of_tap_set(const ConvolutionShape *shape, int64_t tap_set);

/* One phase by the direct method, with the filter's matrices for its set of taps. */
size_t direct_phase_scratch_size(const Convolution *convolution, const Phase *phase,
                                 const Workers *workers);
void direct_run_phase(const Convolution *convolution, const Phase *phase, bool adds,
                      const Workers *workers);

/* The first i, and the one past the last, for which 0 <= start + i * step < size and i < count. */
static inline void range_inside(int64_t start, int64_t step, int64_t count, int64_t size,
                                int64_t *first, int64_t *end) {
    *first = start >= 0 ? 0 : integer_min(count, integer_ceil_divide(-start, step));
    bool reaches_past = start + (count - 1) * step >= size;
    *end = reaches_past ? integer_clamp(integer_ceil_divide(size - start, step), *first, count)
                        : count;
}
