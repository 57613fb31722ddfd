#include "kernels/unpacked.h"
#include "kernels/simd/finish.h"

enum { STRIP = FINISH_VECTORS * VECTOR_LANES, ROWS_AHEAD = 8 };

/* For contiguous rows of b: their sum, weighed by `a`. */
VECTOR_INLINE void add_rows(const float *a, int64_t depth, Matrix b, const int *lanes,
                            Vector *sums) {
    for (int64_t k = 0; k < depth; k++, b.data += b.row_stride) {
        UNROLLED
        for (int64_t j = 0; j < FINISH_VECTORS; j++) {
            if (j * VECTOR_LANES % LINE_FLOATS == 0)
                __builtin_prefetch(b.data + ROWS_AHEAD * b.row_stride + j * VECTOR_LANES);
            sums[j] = vector_fma(vector_splat(a[k]),
                                 load_lanes(b.data + j * VECTOR_LANES, lanes[j]), sums[j]);
        }
    }
}

/* For contiguous columns of b: a lane for the product of `a` with each. Missing columns repeat the
 * last. */
VECTOR_INLINE Vector dot_columns(const float *a, int64_t depth, Matrix b, int columns) {
    Vector sums[VECTOR_LANES] = {0};
    for (int64_t k = 0; k < depth; k += VECTOR_LANES) {
        int lanes = (int)integer_min(depth - k, VECTOR_LANES);
        Vector x = load_lanes(a + k, lanes);
        const float *column = b.data + k;
        UNROLLED
        for (int j = 0; j < VECTOR_LANES; j++) {
            __builtin_prefetch(column + VECTOR_LANES * b.column_stride);
            sums[j] = vector_fma(x, load_lanes(column, lanes), sums[j]);
            column += j + 1 < columns ? b.column_stride : 0;
        }
    }
    return vector_sums(sums);
}

static void multiply_strip(const Product *product, const Finish *finish, int64_t row, Matrix b) {
    const float *a = product->a.starts[row];
    int64_t depth = product->a.length;
    Vector sums[FINISH_VECTORS] = {0};
    if (b.column_stride == 1)
        add_rows(a, depth, b, finish->lanes, sums);
    for (int64_t j = 0; b.column_stride != 1 && j < FINISH_VECTORS && finish->lanes[j] > 0; j++) {
        Matrix part = matrix_from(b, 0, j * VECTOR_LANES);
        sums[j] = finish->lanes[j] == VECTOR_LANES ? dot_columns(a, depth, part, VECTOR_LANES)
                                                   : dot_columns(a, depth, part, finish->lanes[j]);
    }
    float scale = product->row_scales ? product->row_scales[row] : 1;
    UNROLLED
    for (int j = 0; j < FINISH_VECTORS; j++)
        sums[j] = sums[j] * scale + finish->bias[j];
    finish_tile(finish, row, 1, 1, 0, FINISH_VECTORS, sums);
}

static void multiply(const Product *product, Matrix b, int64_t columns) {
    for (int64_t column = 0; column < columns; column += STRIP) {
        Finish finish;
        finish_begin(&finish, &product->y, column, columns - column);
        for (int64_t row = 0; row < product->a.count; row++)
            multiply_strip(product, &finish, row, matrix_from(b, 0, column));
    }
    finish_rest(&product->y, 0, 0, product->a.count, columns);
}

const UnpackedKernels KERNEL(unpacked_kernels) = {multiply};
