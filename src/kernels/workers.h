/* What every kernel is handed. Kernels compute in float32, count strides in elements, allocate
 * nothing while they run, and never read or write past the elements that they are given. */
#pragma once

#include "base/thread_pool.h"
#include "kernels/isa.h"

enum { CACHE_LINE = 64, LINE_FLOATS = CACHE_LINE / sizeof(float) };

typedef struct Workers {
    Isa isa;
    ThreadPool *pool;   /* may be NULL */
    void *scratch;      /* aligned to 64, and as large as the kernel's `_scratch_size` says */
    int64_t cache_size; /* of a core's second cache, for which plans are made */
} Workers;

/* Element (row, column) is data[row * row_stride + column * column_stride]; 0 broadcasts. */
typedef struct Matrix {
    const float *data;
    int64_t row_stride, column_stride;
} Matrix;

/* The part of `matrix` that starts at (row, column). */
static inline Matrix matrix_from(Matrix matrix, int64_t row, int64_t column) {
    matrix.data += row * matrix.row_stride + column * matrix.column_stride;
    return matrix;
}

/* Copies between any strides, transposing in registers where that helps. On one thread. */
void matrix_copy(Isa isa, Matrix source, int64_t rows, int64_t columns, float *target,
                 int64_t target_stride);
