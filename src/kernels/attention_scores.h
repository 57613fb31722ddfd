/* The softmax of attention, on a few rows of scores. Private to src/kernels. */
#pragma once

#include "kernels/attention.h"

typedef struct ScoreRows {
    /* Padded to whole vectors. The products of row i come in row i + 1. */
    float *weights;
    int64_t row_stride, rows;
    int64_t keys;    /* that any of the rows sees */
    int64_t visible; /* the keys that the first row sees; each later row sees one more */
    Matrix masks[ATTENTION_MAX_MASKS];
} ScoreRows;

typedef struct AttentionKernels {
    /* Turns products into weights that are not yet normalised, and gives each row's factor. */
    void (*weigh)(const Attention *attention, const ScoreRows *scores, float *factors);

} AttentionKernels;

KERNEL_DECLARE(AttentionKernels, attention_kernels);
