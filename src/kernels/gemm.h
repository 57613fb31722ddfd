/* Matrix products. Any size may be 0. */
#pragma once

#include "kernels/tail.h"

/* A constant right operand, laid out once for products with any number of rows. */
typedef struct PackedMatrix PackedMatrix;

/* `matrix` is [depth, columns], at any alignment. Needs no scratch. */
const PackedMatrix *gemm_pack(Matrix matrix, int64_t depth, int64_t columns, const Workers *workers,
                              Arena *arena);

/* Weights of 2, 4 or 8 bits, each standing for (field - zero point) * scale, where every
 * `block_size` weights of a column share a scale and a zero point. */
typedef struct CompressedMatrix {
    int64_t depth, columns;
    int bits;
    int64_t block_size;       /* a multiple of 16 */
    const uint8_t *fields;    /* [column][whole blocks], low bits first */
    const float *scales;      /* [column][block], at any alignment */
    const float *zero_points; /* whole numbers, likewise; NULL for the middle of the range */
} CompressedMatrix;

/* The result is as small as the original: weights are expanded only in registers or in cache. */
const PackedMatrix *gemm_pack_compressed(const CompressedMatrix *matrix, Isa isa, Arena *arena);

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
