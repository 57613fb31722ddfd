/* Takes a transposed convolution apart into plain ones. Output o receives the taps t for which
 * the stride divides o + pad - t * dilation; those are every period-th from a first one. */
#include "kernels/convolution_method.h"

static int64_t period_of(const ConvolutionShape *shape, int axis) {
    const ConvolutionAxis *own = &shape->axes[axis];
    return shape->transposed ? own->stride / integer_common_divisor(own->stride, own->dilation) : 1;
}

static int64_t first_tap_count(const ConvolutionShape *shape, int axis) {
    return integer_min(shape->axes[axis].taps, period_of(shape, axis));
}

int64_t phase_tap_set_count(const ConvolutionShape *shape) {
    return first_tap_count(shape, 0) * first_tap_count(shape, 1) * first_tap_count(shape, 2) + 1;
}

Phase phase_of_tap_set(const ConvolutionShape *shape, int64_t tap_set) {
    Phase phase = {.tap_set = tap_set};
    if (tap_set == phase_tap_set_count(shape) - 1)
        return phase;
    int64_t stride = 1;
    for (int axis = CONVOLUTION_AXES - 1; axis >= 0; axis--) {
        int64_t first = tap_set % first_tap_count(shape, axis), period = period_of(shape, axis);
        int64_t taps = integer_ceil_divide(shape->axes[axis].taps - first, period);
        phase.axes[axis].taps = taps;
        /* Later taps of a transposed convolution meet earlier inputs. */
        phase.first_tap += (shape->transposed ? first + (taps - 1) * period : 0) * stride;
        phase.tap_steps[axis] = (shape->transposed ? -period : 1) * stride;
        tap_set /= first_tap_count(shape, axis);
        stride *= shape->axes[axis].taps;
    }
    return phase;
}

static int64_t remainder_count(const ConvolutionShape *shape, int axis) {
    return integer_min(shape->transposed ? shape->axes[axis].stride : 1, shape->axes[axis].output);
}

int64_t phase_count(const ConvolutionShape *shape) {
    return remainder_count(shape, 0) * remainder_count(shape, 1) * remainder_count(shape, 2);
}

/* Makes `axis` the plain one that gives the outputs with `remainder`, and returns its first tap, or
 * -1 if it has none. */
static int64_t take_remainder(const ConvolutionShape *shape, int index, int64_t remainder,
                              ConvolutionAxis *axis) {
    ConvolutionAxis whole = shape->axes[index];
    int64_t period = period_of(shape, index), first = 0;
    *axis = (ConvolutionAxis){whole.input,
                              integer_ceil_divide(whole.output - remainder, whole.stride),
                              0,
                              1,
                              whole.dilation * period / whole.stride,
                              0};
    while ((remainder + whole.pad - first * whole.dilation) % whole.stride != 0) {
        if (++first == first_tap_count(shape, index))
            return -1;
    }
    int64_t last = first + (whole.taps - 1 - first) / period * period;
    axis->pad = (last * whole.dilation - remainder - whole.pad) / whole.stride;
    return first;
}

Phase phase_at(const ConvolutionShape *shape, int64_t index) {
    const ConvolutionAxis *whole = shape->axes;
    Phase phase = {.axes = {whole[0], whole[1], whole[2]},
                   .row_steps = {whole[1].output * whole[2].output, whole[2].output, 1},
                   .tap_steps = {whole[1].taps * whole[2].taps, whole[2].taps, 1}};
    if (!shape->transposed)
        return phase;
    int64_t sets = 1;
    bool empty = false;
    for (int axis = CONVOLUTION_AXES - 1; axis >= 0; axis--) {
        int64_t remainder = index % remainder_count(shape, axis);
        int64_t first = take_remainder(shape, axis, remainder, &phase.axes[axis]);
        empty |= first < 0;
        phase.tap_set += first * sets;
        phase.first_row += remainder * phase.row_steps[axis];
        phase.row_steps[axis] *= whole[axis].stride;
        sets *= first_tap_count(shape, axis);
        index /= remainder_count(shape, axis);
    }
    Phase taps = phase_of_tap_set(shape, empty ? sets : phase.tap_set);
    phase.tap_set = taps.tap_set;
    phase.first_tap = taps.first_tap;
    for (int axis = 0; axis < CONVOLUTION_AXES; axis++) {
        phase.axes[axis].taps = taps.axes[axis].taps;
        phase.tap_steps[axis] = taps.tap_steps[axis];
    }
    return phase;
}
