/* y = softmax(scale * q k' + masks) v for each batch and head, without storing the scores. */
#pragma once

#include "kernels/workers.h"

/* One matrix for each batch and head. */
typedef struct HeadMatrix {
    Matrix matrix;
    int64_t batch_stride, head_stride;
} HeadMatrix;

enum { ATTENTION_MAX_MASKS = 2 };

/* A mask of this or less leaves nothing of a score. The last keys, where masks hide them so from a
 * whole block of queries, are not read: a causal mask halves the work. */
#define ATTENTION_HIDDEN (-1e30F)

typedef struct Attention {
    int64_t batch, heads, queries, keys, depth, value_depth;
    int64_t group; /* head h uses head h / group of k and v; at least 1 */
    float scale;
    HeadMatrix q, k, v; /* [queries, depth], [keys, depth], [keys, value_depth] */
    int mask_count;
    HeadMatrix masks[ATTENTION_MAX_MASKS]; /* [queries, keys], added to the scaled scores */
    bool zero_masked_rows; /* a row whose scores are all -inf gives 0, where Softmax gives NaN */
    float *y;              /* [queries, value_depth], with a column stride of 1 */
    int64_t y_batch_stride, y_head_stride, y_row_stride;
} Attention;

/* Looks at no pointer. */
size_t attention_scratch_size(const Attention *attention, const Workers *workers);
void attention_run(const Attention *attention, const Workers *workers);
