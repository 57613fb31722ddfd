/* What is computed from each whole row of a matrix: softmax and the norms. */
#pragma once

#include "kernels/tail.h"

typedef enum NormalizeKind {
    NORMALIZE_SOFTMAX,
    NORMALIZE_LOG_SOFTMAX,
    NORMALIZE_STANDARD,    /* (x - mean) / sqrt(variance + epsilon) * scale + bias */
    NORMALIZE_MEAN_SQUARE, /* x / sqrt(mean(x x) + epsilon) * scale + bias */
} NormalizeKind;

typedef struct Normalize {
    NormalizeKind kind;
    int64_t rows, columns; /* at least 1 */
    float epsilon;
    bool zero_masked_rows; /* a softmax of a row that is all -inf gives 0 in place of NaN */
    const float *x;        /* with contiguous rows; it may be the destination itself */
    int64_t row_stride;
    const float *scale, *bias; /* one for each column, or NULL */
    Destination y;
} Normalize;

void normalize_run(const Normalize *normalize, const Workers *workers);

/* The statistics of a channels-last image over groups of consecutive channels. */
typedef struct Moments {
    int64_t images, pixels, channels, groups; /* at least 1 */
    float epsilon;
    const float *x;
    int64_t pixel_stride;
    /* [images, channels]: the mean of the channel's group, and 1 / sqrt(variance + epsilon). */
    float *means, *factors;
} Moments;

size_t moments_scratch_size(const Moments *moments);
void moments_run(const Moments *moments, const Workers *workers);

typedef struct NormalizeKernels {
    void (*rows)(const Normalize *normalize, int64_t begin, int64_t end);
    /* Of each column: the mean, and the sum of the squared distances from it. */
    void (*columns)(Matrix x, int64_t rows, int64_t columns, float *means, float *squares);
} NormalizeKernels;

KERNEL_DECLARE(NormalizeKernels, normalize_kernels);
