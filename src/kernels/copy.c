#include "kernels/copy.h"

void matrix_copy(Isa isa, Matrix source, int64_t rows, int64_t columns, float *target,
                 int64_t target_stride) {
    if (rows > 0 && columns > 0)
        KERNEL_SELECT(copy_kernels, isa)->copy(source, rows, columns, target, target_stride);
}
