/* Matrix products. Any size may be 0. */
#pragma once

#include "kernels/tail.h"

/* A constant right operand, laid out once for products with any number of rows. */
typedef struct PackedMatrix PackedMatrix;

/* `matrix` is [depth, columns], at any alignment. Needs no scratch. */
const PackedMatrix *gemm_pack(Matrix matrix, int64_t depth, int64_t columns, const Workers *workers,
                              Arena *arena);

/* y[rows, columns] = tail(a[rows, depth] b[depth, columns]) */
typedef struct Gemm {
    int64_t rows, depth, columns;
    Matrix a;                   /* fastest with a column stride of 1 */
    const PackedMatrix *packed; /* b, or NULL to pack `b` while running */
    Matrix b;
    Destination y;
    /* Two outer loops, such as batch and head, with each matrix's stride; a count of 0 is read as
     * 1, so they may be left out. The tail's operands see the rows of all products end to end. */
    struct GemmBatch {
        int64_t count, a, b, y;
    } batches[2];
} Gemm;

/* Of the pointers, looks only at `packed`. */
size_t gemm_scratch_size(const Gemm *gemm, const Workers *workers);
void gemm_run(const Gemm *gemm, const Workers *workers);
