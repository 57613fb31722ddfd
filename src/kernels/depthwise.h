/* One thread's part of a convolution that depthwise_applies to. Private to src/kernels. */
#pragma once

#include "kernels/quantized_product.h"

enum { DEPTHWISE_VECTORS = 4 };

/* The taps of one line of the filter that meets a line of the input. */
typedef struct DepthwiseTaps {
    int64_t input, weights; /* offsets, in floats and in taps */
    int32_t member;         /* the input channel within each group */
} DepthwiseTaps;

/* Some lines of the output, counted through batch, depth and height, the same part of each, and
 * at most DEPTHWISE_VECTORS vectors of channels. */
typedef struct DepthwisePart {
    const Convolution *convolution;
    const QuantizedConvolution *quantized;
    const Phase *phase;
    int64_t first_line, end_line, first_output, end_output, first_channel, channels;
    DepthwiseTaps *taps; /* room for each line of the filter and input channel of a group */
} DepthwisePart;

/* If `quantized` is set, it gives the input's bytes and the kind of result. */
void depthwise_run(const Convolution *convolution, const QuantizedConvolution *quantized,
                   const Workers *workers);

typedef struct DepthwiseKernels {
    void (*run)(const DepthwisePart *part);
} DepthwiseKernels;

KERNEL_DECLARE(DepthwiseKernels, depthwise_kernels);
