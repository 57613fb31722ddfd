/* Sums, extremes, pools and resampling: each combines rows of floats, a vector at a time. */
#pragma once

#include "kernels/convolution.h"

/* y[o, i] = the terms x[o, 0 .. count, i] combined. `reducer` is ADD, MULTIPLY, MIN or MAX. */
typedef struct Reduce {
    FormulaOpcode reducer;
    int64_t outer, count, inner; /* at least 1 */
    const float *x;
    int64_t outer_stride, stride; /* the inner one is 1, and so is `stride` if `inner` is */
    float *y;                     /* dense */
} Reduce;

size_t reduce_scratch_size(const Reduce *reduce);
void reduce_run(const Reduce *reduce, const Workers *workers);

typedef struct Pool {
    bool averages; /* else it takes the largest */
    int64_t batch, channels;
    ConvolutionAxis axes[CONVOLUTION_AXES];
    /* The positions that an average counts, which may take in padding. */
    int64_t counted_begin[CONVOLUTION_AXES], counted_end[CONVOLUTION_AXES];
    Image x;       /* with a channel stride of 1; no window lies wholly in the padding */
    Destination y; /* as a convolution's */
} Pool;

void pool_run(const Pool *pool, const Workers *workers);

/* y[o, j, i] = the sum over t of weights[j, t] x[o, indices[j, t], i], on dense arrays. */
typedef struct Resample {
    int64_t outer, input, output, inner, taps; /* at least 1 */
    const int64_t *indices;
    const float *weights;
    const float *x;
    float *y;
} Resample;

void resample_run(const Resample *resample, const Workers *workers);

typedef struct ReduceKernels {
    /* Combines the rows into one row if it `goes_down`, and else each row into one float. */
    void (*reduce)(FormulaOpcode reducer, bool goes_down, const float *x, int64_t rows,
                   int64_t columns, int64_t stride, float *y);
    /* One line of the output, counted over batch, depth and height. */
    void (*pool)(const Pool *pool, int64_t line);
    /* The rows in [begin, end), counted over o and j. */
    void (*resample)(const Resample *resample, int64_t begin, int64_t end);
} ReduceKernels;

KERNEL_DECLARE(ReduceKernels, reduce_kernels);
