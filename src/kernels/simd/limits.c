#include "kernels/limits.h"

#include "kernels/vector/vector.h"

static double multiply_add(int64_t rounds, float *result) {
    enum { CHAINS = 12 }; /* enough to keep every unit busy */
    Vector sums[CHAINS], factor = vector_splat(0.5F);
    UNROLLED
    for (int i = 0; i < CHAINS; i++)
        sums[i] = vector_splat(*result + (float)i);
    for (int64_t round = 0; round < rounds; round++) {
        UNROLLED
        for (int i = 0; i < CHAINS; i++)
            sums[i] = vector_fma(sums[i], factor, factor);
    }
    UNROLLED
    for (int i = 1; i < CHAINS; i++)
        sums[0] += sums[i];
    *result = vector_sum(sums[0]);
    return 2.0 * CHAINS * VECTOR_LANES * (double)rounds;
}

const LimitKernels KERNEL(limit_kernels) = {multiply_add};
