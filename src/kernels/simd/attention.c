#include "base/integer.h"
#include "kernels/attention_scores.h"
#include "kernels/vector/math.h"

VECTOR_INLINE Vector load_mask(Matrix mask, int64_t key, int64_t left) {
    if (__builtin_expect(mask.column_stride == 1, true))
        return vector_load_up_to(mask.data + key, left);
    Vector x = vector_zero();
    for (int lane = 0; lane < integer_min(left, VECTOR_LANES); lane++)
        x[lane] = mask.data[(key + lane) * mask.column_stride];
    return x;
}

typedef struct Row {
    const float *products;
    float *weights;
    int64_t keys;
    float scale;
    Matrix masks[ATTENTION_MAX_MASKS];
} Row;

/* `left` keys remain; the lanes past them get -inf. */
VECTOR_INLINE Vector score(const Row *row, int mask_count, int64_t key, int64_t left) {
    Vector x = vector_load(row->products + key);
    if (mask_count == 0)
        x *= row->scale;
    else
        x = vector_fma(x, vector_splat(row->scale), load_mask(row->masks[0], key, left));
    if (mask_count > 1)
        x += load_mask(row->masks[1], key, left);
    return left >= VECTOR_LANES
               ? x
               : vector_select(vector_first_lanes((int)left), x, vector_splat(-INFINITY));
}

VECTOR_INLINE Vector store_weight(const Row *row, int64_t key, Vector score) {
    Vector power = vector_min(vector_splat(100), score * (float)M_LOG2E);
    Vector weight = vector_select(vector_less(power, vector_splat(-100)), vector_zero(),
                                  vector_exp2_normal(power));
    vector_store(row->weights + key, weight);
    return weight;
}

/* Stores exp(score) and returns the sum. */
VECTOR_INLINE float weigh_unshifted(const Row *row, int mask_count) {
    Vector sum = vector_zero();
    int64_t key = 0;
    for (; key + VECTOR_LANES <= row->keys; key += VECTOR_LANES)
        sum += store_weight(row, key, score(row, mask_count, key, VECTOR_LANES));
    if (key < row->keys)
        sum += store_weight(row, key, score(row, mask_count, key, row->keys % VECTOR_LANES));
    return vector_sum(sum);
}

/* The same less the largest score. */
static float weigh_shifted(Row row, int mask_count) {
    Vector largest = vector_splat(-INFINITY), sum = vector_zero();
    for (int64_t key = 0; key < row.keys; key += VECTOR_LANES) {
        Vector x = score(&row, mask_count, key, row.keys - key);
        vector_store(row.weights + key, x);
        largest = vector_max(x, largest);
    }
    float shift = vector_largest(largest) == -INFINITY ? 0 : vector_largest(largest);
    for (int64_t key = 0; key < row.keys; key += VECTOR_LANES)
        sum += store_weight(&row, key, vector_load(row.weights + key) - shift);
    return vector_sum(sum);
}

/* Finding a row's largest score takes a pass of its own, and only matters if the sum of the weights
 * would otherwise come near the ends of float's range. */
VECTOR_INLINE void weigh_rows(const Attention *attention, const ScoreRows *scores, int mask_count,
                              float *factors) {

    for (int64_t i = 0; i < scores->rows; i++) {
        float *weights = scores->weights + i * scores->row_stride;
        Row row = {weights + scores->row_stride,
                   weights,
                   integer_clamp(scores->visible + i, 0, scores->keys),
                   attention->scale,
                   {matrix_from(scores->masks[0], i, 0), matrix_from(scores->masks[1], i, 0)}};
        float sum = weigh_unshifted(&row, mask_count);
        if (!(sum > 0x1p-30F && sum < 0x1p40F))
            sum = weigh_shifted(row, mask_count);
        factors[i] = sum != 0                                              ? 1 / sum
                     : attention->zero_masked_rows || attention->keys == 0 ? 0
                                                                           : NAN;
        for (int64_t key = integer_round_up(row.keys, VECTOR_LANES); key < scores->keys;
             key += VECTOR_LANES)
            vector_store(weights + key, vector_zero());
    }
}

static void weigh(const Attention *attention, const ScoreRows *scores, float *factors) {
    UNROLLED
    for (int count = 0; count <= ATTENTION_MAX_MASKS; count++) {
        if (attention->mask_count == count)
            weigh_rows(attention, scores, count, factors);
    }
}

const AttentionKernels KERNEL(attention_kernels) = {weigh};
