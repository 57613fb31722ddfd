/* Kernels on 8-bit integers. Their sums are exact on every instruction set. */
#pragma once

#include "kernels/convolution.h"

/* A byte q stands for (q - zero_point) * scale. */
typedef struct Quantization {
    bool is_signed;
    int32_t zero_point;
    float scale;
} Quantization;

/* The bytes that floats round to, halves to even, held between `low` and `high`. */
typedef struct ByteRange {
    Quantization quantization;
    int32_t low, high;
} ByteRange;

static inline ByteRange byte_range(Quantization quantization) {
    return (ByteRange){quantization, quantization.is_signed ? INT8_MIN : 0,
                       quantization.is_signed ? INT8_MAX : UINT8_MAX};
}

/* Element-wise, on the calling thread. */
typedef struct ByteKernels {
    void (*quantize)(const float *x, int64_t count, const ByteRange *range, uint8_t *y);
    void (*dequantize)(const uint8_t *x, int64_t count, const Quantization *quantization, float *y);
    /* y = quantize(dequantize(x[0]) + dequantize(x[1])) */
    void (*add)(const uint8_t *const x[2], const Quantization quantizations[2], int64_t count,
                const ByteRange *range, uint8_t *y);
    /* Widens the bounds, least and greatest, to take in x. Ignores NaN. */
    void (*widen_bounds)(const float *x, int64_t count, float bounds[2]);
} ByteKernels;

KERNEL_DECLARE(ByteKernels, byte_kernels);

typedef struct QuantizedWeights {
    /* The weight of output channel o, input channel c of its group and tap t is at
     * o * output_stride + c * input_stride + t. */
    const uint8_t *data;
    int64_t output_stride, input_stride;
    bool is_signed;
    /* One of each for every output channel. */
    const int32_t *zero_points, *biases;
    const float *scales;
} QuantizedWeights;

typedef struct QuantizedFilter QuantizedFilter;

/* Serves any batch and any input and output size. `shape` is not transposed. */
const QuantizedFilter *quantized_pack(const ConvolutionShape *shape,
                                      const QuantizedWeights *weights, Isa isa, Arena *arena);

typedef enum QuantizedResult {
    QUANTIZED_SUMS,   /* bias + sum of (x - its zero point)(w - its zero point), as int32 in `y` */
    QUANTIZED_FLOATS, /* those times both scales, through the tail of `y` */
    QUANTIZED_BYTES,  /* those quantised again, in `bytes`, whose rows are y.row_stride apart */
} QuantizedResult;

/* A matrix product is a pointwise convolution with a pixel for each row. */
typedef struct QuantizedConvolution {
    ConvolutionShape shape;
    const QuantizedFilter *filter;
    const uint8_t *x; /* dense and channels-last */
    Quantization x_quantization;
    QuantizedResult result;
    Destination y;
    uint8_t *bytes;
    ByteRange range;
} QuantizedConvolution;

/* Of the pointers, looks only at `filter`. */
size_t quantized_scratch_size(const QuantizedConvolution *convolution, const Workers *workers);
void quantized_run(const QuantizedConvolution *convolution, const Workers *workers);
