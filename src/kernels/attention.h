/* y = softmax(scale * q k' + masks) v for each batch and head, without storing the scores. */
#pragma once

#include "kernels/workers.h"

/* One matrix for each batch and head. */
typedef struct HeadMatrix {
    Matrix matrix;
    int64_t batch_stride, head_stride;
} HeadMatrix;

enum { ATTENTION_MAX_MASKS = 2 };

/* Its elements are added to the scaled scores or, if it `replaces`, take their place unless they
 * are 0. The last keys are skipped where masks of -1e30 or less hide them from a whole block of
 * queries and that cannot change the result: a causal mask halves the work. */
typedef struct AttentionMask {
    HeadMatrix heads; /* [queries, keys] */
    bool replaces;
} AttentionMask;

typedef struct Attention {
    int64_t batch, heads, queries, keys, depth, value_depth;
    int64_t group; /* head h uses head h / group of k and v; at least 1 */
    float scale;
    HeadMatrix q, k, v; /* [queries, depth], [keys, depth], [keys, value_depth] */
    int mask_count;
    AttentionMask masks[ATTENTION_MAX_MASKS]; /* applied in this order */
    bool zero_masked_rows; /* a row whose scores are all -inf gives 0, where Softmax gives NaN */
    float *y;              /* [queries, value_depth], with a column stride of 1 */
    int64_t y_batch_stride, y_head_stride, y_row_stride;
} Attention;

/* Looks at no pointer. */
size_t attention_scratch_size(const Attention *attention, const Workers *workers);
void attention_run(const Attention *attention, const Workers *workers);
