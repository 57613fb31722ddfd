/* Copies that a transposition would do slowly. Private to src/kernels. */
#pragma once

#include "kernels/workers.h"

typedef struct InterleaveKernels {
    /* Two contiguous columns into dense rows. */
    void (*pairs)(Matrix source, int64_t rows, float *target);
    /* The first element of each row, across the row. */
    void (*repeat)(Matrix source, int64_t rows, int64_t columns, float *target,
                   int64_t target_stride);
} InterleaveKernels;

KERNEL_DECLARE(InterleaveKernels, interleave_kernels);
