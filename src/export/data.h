/* Tensors as const arrays in C. */
#pragma once

#include "base/rope.h"
#include "base/table.h"
#include "export/array.h"

/* The distinct tensors of one file, named PREFIX_0, PREFIX_1 and so on. */
typedef struct Data {
    const char *prefix;
    Rope text;     /* it borrows the tensors */
    int64_t bytes; /* in the compiled program */

    Table by_hash;
    int count;
    int64_t numbers_left; /* once so many are spelled out, large tensors are written as bytes */
    bool has_raw_bytes;
} Data;

Data data_start(const char *prefix, Arena *arena);

/* Returns an expression that points to the tensor's first element. `name` may be NULL. */
const char *data_add(Data *data, const Tensor *tensor, const char *name);
