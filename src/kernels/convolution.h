/* Convolutions over up to three axes: dense, grouped, depthwise and transposed. */
#pragma once

#include "kernels/tail.h"

enum { CONVOLUTION_AXES = 3 };

/* Output position o reads input o * stride + tap * dilation - pad; in a transposed convolution,
 * input i adds to output i * stride + tap * dilation - pad. Outside the input are zeros, so
 * `output` implies the padding at the end, and `pad` may be negative. */
typedef struct ConvolutionAxis {
    int64_t input, output, taps, stride, dilation, pad;
} ConvolutionAxis;

/* What the leading axes of a 1-D or 2-D convolution are set to. */
#define CONVOLUTION_UNUSED_AXIS ((ConvolutionAxis){1, 1, 1, 1, 1, 0})

static inline int64_t convolution_taps(const ConvolutionAxis *axes) {
    return axes[0].taps * axes[1].taps * axes[2].taps;
}

static inline int64_t convolution_outputs(const ConvolutionAxis *axes) {
    return axes[0].output * axes[1].output * axes[2].output;
}

typedef struct ConvolutionShape {
    int64_t batch, groups;
    int64_t input_channels, output_channels; /* of all groups together; at least 1 */
    ConvolutionAxis axes[CONVOLUTION_AXES];  /* depth, height, width */
    bool transposed;
} ConvolutionShape;

/* Weights laid out for one method. They serve any batch and any input and output size. */
typedef struct ConvolutionFilter ConvolutionFilter;

/* A small number for the method that is fastest on `shape`. A filter packed for one method still
 * serves shapes that prefer another; to be fastest on all, keep a filter for each. */
int convolution_method(const ConvolutionShape *shape, Isa isa);

/* The lines of output that this method computes together; a band should be a multiple of them. */
int64_t convolution_granule(const ConvolutionShape *shape, Isa isa);

/* `weights` is dense in ONNX's order, [output, input / groups, taps...], or [input, output /
 * groups, taps...] if transposed, at any alignment. Needs no scratch. */
const ConvolutionFilter *convolution_pack(const ConvolutionShape *shape, const float *weights,
                                          const Workers *workers, Arena *arena);

/* Any strides will do. Channels-last is the fastest, but a channels-first input costs only a
 * transposition of each block in cache. */
typedef struct Image {
    const float *data;
    int64_t batch_stride, strides[CONVOLUTION_AXES], channel_stride;
} Image;

typedef struct Convolution {
    ConvolutionShape shape;
    const ConvolutionFilter *filter;
    Image x;
    Destination y; /* a row for each (batch, depth, height, width), a column for each channel */
} Convolution;

/* Of the pointers, looks only at `filter`. */
size_t convolution_scratch_size(const Convolution *convolution, const Workers *workers);
void convolution_run(const Convolution *convolution, const Workers *workers);
