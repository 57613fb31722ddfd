#include "kernels/interleave.h"

#include "kernels/vector/vector.h"

static void pairs(Matrix source, int64_t rows, float *target) {
    for (int64_t row = 0; row < rows; row += VECTOR_LANES) {
        int64_t left = rows - row;
        Vector first = vector_load_up_to(source.data + row, left);
        Vector second = vector_load_up_to(source.data + source.column_stride + row, left);
        vector_store_up_to(target + 2 * row, vector_zip_low(first, second), 2 * left);
        if (2 * left > VECTOR_LANES)
            vector_store_up_to(target + 2 * row + VECTOR_LANES, vector_zip_high(first, second),
                               2 * left - VECTOR_LANES);
    }
}

static void repeat(Matrix source, int64_t rows, int64_t columns, float *target,
                   int64_t target_stride) {
    for (int64_t row = 0; row < rows; row++) {
        float element = 0;
        memcpy(&element, (const void *)(source.data + row * source.row_stride), sizeof element);
        for (int64_t i = 0; i < columns; i += VECTOR_LANES)
            vector_store_up_to(target + row * target_stride + i, vector_splat(element),
                               columns - i);
    }
}

const InterleaveKernels KERNEL(interleave_kernels) = {pairs, repeat};
