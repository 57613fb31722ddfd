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
    const float *x; /* with contiguous rows; it may be the destination itself */
    int64_t row_stride;
    const float *scale, *bias; /* one for each column, or NULL */
    Destination y;
} Normalize;

void normalize_run(const Normalize *normalize, const Workers *workers);

typedef struct NormalizeKernels {
    void (*rows)(const Normalize *normalize, int64_t begin, int64_t end);
} NormalizeKernels;

KERNEL_DECLARE(NormalizeKernels, normalize_kernels);
