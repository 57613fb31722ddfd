/* One thread's part of a quantised convolution. Private to src/kernels. */
#pragma once

#include "kernels/convolution_method.h"
#include "kernels/quantized.h"

struct QuantizedFilter {
    Isa isa; /* the best whose instructions for bytes the processor has */
    /* For each output channel, padded by four vectors. Zero points are of signed weights, and
     * `sums` are those of the weights less their zero point. */
    int32_t *zero_points, *biases;
    uint32_t *sums;
    float *scales;
    bool has_zero_points;
    const ConvolutionFilter *depthwise; /* of the weights less their zero point, or NULL */
    /* Otherwise, for each group, panels of [depth / 4][width][4], padded with zeros. */
    PackedMatrix layout;
    int8_t *panels;
};

enum { QUANTIZED_BLOCK_ROWS = 192 };

typedef struct QuantizedPart {
    const QuantizedConvolution *convolution;
    int64_t group, first_row, rows, first_panel, end_panel;
    uint8_t *gathered; /* room for the rows, `gathered_stride` apart */
    int64_t gathered_stride;
} QuantizedPart;

typedef struct QuantizedKernels {
    void (*run)(const QuantizedPart *part);
} QuantizedKernels;

KERNEL_DECLARE(QuantizedKernels, quantized_kernels);
