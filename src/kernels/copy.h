/* Private to src/kernels, which offers `copy` as matrix_copy. */
#pragma once

#include "kernels/workers.h"

typedef struct CopyKernels {
    void (*copy)(Matrix source, int64_t rows, int64_t columns, float *target,
                 int64_t target_stride);
    /* Row i of the target is row order[i] of the source, or zeros if that is negative, and then
     * zeros up to `width`, which is a whole number of vectors. */
    void (*gather)(const Matrix *source, const int64_t *order, int64_t rows, int64_t columns,
                   float *target, int64_t width);
} CopyKernels;

KERNEL_DECLARE(CopyKernels, copy_kernels);
