/* Products of so few rows that packing the right operand would take longer than they do. Private to
 * src/kernels. */
#pragma once

#include "kernels/product.h"

static inline bool unpacked_pays(int64_t rows, Matrix b) {
    return rows <= 4 && (b.column_stride == 1 || b.row_stride == 1);
}

typedef struct UnpackedKernels {
    /* Reads `b` where it lies. The rows have at most one segment, and `product->b` is unused. */
    void (*multiply)(const Product *product, Matrix b, int64_t columns);
} UnpackedKernels;

KERNEL_DECLARE(UnpackedKernels, unpacked_kernels);
