/* The softmax of attention, on a few rows of scores. Private to src/kernels. */
#pragma once

#include "kernels/attention.h"

/* Masks that make this of a score of 0 leave no weight to a score within a hundredth of its size.
 */
#define HIDDEN_SCORE (-1e30F)

typedef struct ScoreRows {
    /* Padded to whole vectors. The products of row i come in row i + 1. */
    float *weights;
    int64_t row_stride, rows, keys;
    Matrix masks[ATTENTION_MAX_MASKS];
} ScoreRows;

typedef struct AttentionKernels {
    /* How many keys there are before those that the masks hide from all the rows. */
    int64_t (*count_visible)(const Attention *attention, const ScoreRows *scores);

    /* The sum of the sizes of the elements of a matrix with contiguous rows. */
    float (*magnitude)(Matrix x, int64_t rows, int64_t columns);

    /* Turns products into weights that are not yet normalised, and gives each row's factor. False
     * if the masks hide all keys from some row. */
    bool (*weigh)(const Attention *attention, const ScoreRows *scores, float *factors);
} AttentionKernels;

KERNEL_DECLARE(AttentionKernels, attention_kernels);
