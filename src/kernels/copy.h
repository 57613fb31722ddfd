/* Private to src/kernels, which offers it as matrix_copy. */
#pragma once

#include "kernels/workers.h"

typedef struct CopyKernels {
    void (*copy)(Matrix source, int64_t rows, int64_t columns, float *target,
                 int64_t target_stride);
} CopyKernels;

KERNEL_DECLARE(CopyKernels, copy_kernels);
