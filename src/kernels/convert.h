/* Floats from and to the other types that models take and give. */
#pragma once

#include "kernels/workers.h"

typedef enum NumberType {
    NUMBER_BOOL,
    NUMBER_UINT8,
    NUMBER_INT8,
    NUMBER_INT32,
    NUMBER_INT64,
    NUMBER_FLOAT16,
    NUMBER_BFLOAT16,
} NumberType;

/* Reals round to nearest even. An integer takes the low bits of the float, truncated and held
 * within 64 bits; NaN gives 0. The arrays are dense and may have any alignment. */
typedef struct Convert {
    NumberType type;
    bool to_floats;
    int64_t count;
    const void *source;
    void *target;
} Convert;

void convert_run(const Convert *convert, const Workers *workers);

typedef struct ConvertKernels {
    void (*convert)(const Convert *convert, int64_t begin, int64_t end);
} ConvertKernels;

KERNEL_DECLARE(ConvertKernels, convert_kernels);
