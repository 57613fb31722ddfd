/* What the machine can do at best, to hold a profile against. */
#pragma once

#include "kernels/workers.h"

/* Per second, on all the workers' threads together. */
typedef struct Limits {
    double flops;
    double bytes; /* read from main memory */
} Limits;

/* Takes a few tenths of a second at most. */
Limits limits_measure(const Workers *workers, Arena *arena);

typedef struct LimitKernels {
    /* Returns the operations done, and stores a result so that none can be left out. */
    double (*multiply_add)(int64_t rounds, float *result);
} LimitKernels;

KERNEL_DECLARE(LimitKernels, limit_kernels);
