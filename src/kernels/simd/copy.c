#include "kernels/copy.h"
#include "base/integer.h"
#include "kernels/vector/vector.h"

enum { FLOATS_AHEAD = 64, ROWS_AHEAD = 24 };

static void copy_rows(Matrix source, int64_t rows, int64_t columns, float *target,
                      int64_t target_stride) {
    if (source.row_stride == columns && target_stride == columns) {
        columns *= rows;
        rows = 1;
    }
    for (int64_t row = 0; row < rows; row++) {
        const float *from = source.data + row * source.row_stride;
        float *to = target + row * target_stride;
        for (int64_t i = 0; i < columns; i += VECTOR_LANES)
            vector_store_up_to(to + i, vector_load_up_to(from + i, columns - i), columns - i);
    }
}

/* At most a vector's lanes each way, from a source whose columns are contiguous. */
VECTOR_INLINE void transpose_square(Matrix source, int rows, int columns, float *target,
                                    int64_t target_stride) {
    Vector square[VECTOR_LANES];
    UNROLLED
    for (int i = 0; i < VECTOR_LANES; i++)
        square[i] = i < columns ? vector_load_up_to(source.data + i * source.column_stride, rows)
                                : vector_zero();
    vector_transpose(square);
    UNROLLED
    for (int i = 0; i < VECTOR_LANES; i++) {
        if (i < rows)
            vector_store_up_to(target + i * target_stride, square[i], columns);
    }
}

static void transpose(Matrix source, int64_t rows, int64_t columns, float *target,
                      int64_t target_stride) {
    enum { STRIP = 64 }; /* columns, each a stream of reads */
    for (int64_t strip = 0; strip < columns; strip += STRIP) {
        for (int64_t row = 0; row < rows; row += VECTOR_LANES) {
            int height = (int)integer_min(VECTOR_LANES, rows - row);
            for (int64_t i = strip; i < integer_min(strip + STRIP, columns); i += VECTOR_LANES) {
                int width = (int)integer_min(VECTOR_LANES, columns - i);
                Matrix from = matrix_from(source, row, i);
                float *to = target + row * target_stride + i;
                for (int j = 0; j < width; j++)
                    __builtin_prefetch(from.data + j * source.column_stride + FLOATS_AHEAD);
                if (height == VECTOR_LANES && width == VECTOR_LANES)
                    transpose_square(from, VECTOR_LANES, VECTOR_LANES, to, target_stride);
                else
                    transpose_square(from, height, width, to, target_stride);
            }
        }
    }
}

static void copy(Matrix source, int64_t rows, int64_t columns, float *target,
                 int64_t target_stride) {
    if (columns == 1)
        source.column_stride = 1;
    if (source.column_stride == 1) {
        copy_rows(source, rows, columns, target, target_stride);
    } else if (source.row_stride == 1 && rows > 1) {
        transpose(source, rows, columns, target, target_stride);
    } else {
        for (int64_t row = 0; row < rows; row++) {
            for (int64_t i = 0; i < columns; i++) {
                const void *from = matrix_from(source, row, i).data;
                memcpy(target + row * target_stride + i, from, sizeof(float));
            }
        }
    }
}

static void gather(const Matrix *source, const int64_t *order, int64_t rows, int64_t columns,
                   float *target, int64_t width) {
    for (int64_t row = 0; row < rows; row++, target += width) {
        /* Rows lie a page apart, beyond what the processor foresees. */
        const float *ahead =
            matrix_from(*source, integer_max(order[integer_min(row + ROWS_AHEAD, rows - 1)], 0), 0)
                .data;
        for (int64_t i = 0; i < columns + LINE_FLOATS; i += LINE_FLOATS)
            __builtin_prefetch(ahead + i);
        bool contiguous = order[row] >= 0 && source->column_stride == 1;
        Matrix from = matrix_from(*source, integer_max(order[row], 0), 0);
        for (int64_t i = 0; i < width; i += VECTOR_LANES)
            vector_store(target + i, contiguous && i < columns
                                         ? vector_load_up_to(from.data + i, columns - i)
                                         : vector_zero());
        if (order[row] >= 0 && !contiguous)
            copy(from, 1, columns, target, 0);
    }
}

const CopyKernels KERNEL(copy_kernels) = {copy, gather};
