/* Weights as int8 in [-127, 127] with no zero point, and a scale for each channel or for all. */
#pragma once

#include "base/thread_pool.h"
#include "quantize/coding.h"

enum { NO_AXIS = -1, HIGHEST_WEIGHT = 127 };

typedef struct Weights {
    const Tensor *reals;
    int axis;       /* of the channels, or NO_AXIS */
    Tensor *scales; /* a vector, or a scalar */
    Tensor *codes;
    Noise noise;
} Weights;

/* Finds the scales of finite floats. The caller may raise them before encoding. */
Weights weights_measure(const Tensor *reals, int axis, Arena *arena);

void weights_encode(Weights *weights, ThreadPool *pool, Arena *arena);

/* For weights whose first two axes are, in either order, the result's channels (`channel_axis`)
 * and what is summed over. Adds to `shifts` how far rounding moves each channel's sum, if that
 * channel's inputs at the positions along the other axis have these means. */
void weights_shifts(const Weights *weights, int channel_axis, const double *const *means,
                    double *shifts);
