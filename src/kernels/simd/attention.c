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

VECTOR_INLINE Vector masked_score(const float *row, float scale, const Matrix *masks, int mask_count,
                                  int64_t key, int64_t left) {
    Vector x = vector_load(row + key) * scale;
    UNROLLED
    for (int i = 0; i < ATTENTION_MAX_MASKS; i++) {
        if (i < mask_count)
            x += load_mask(masks[i], key, left);
    }
    return x;
}

/* Scales and masks a row, fills its last vector with -inf, and returns its largest score. */
VECTOR_INLINE float mask_row(float *row, int64_t keys, float scale, const Matrix *masks, int mask_count) {
    Vector largest = vector_splat(-INFINITY), other = largest;
    int64_t key = 0;
    for (; key + VECTOR_LANES <= keys; key += VECTOR_LANES) {
        Vector x = masked_score(row, scale, masks, mask_count, key, VECTOR_LANES);
        vector_store(row + key, x);
        Vector older = other; /* two chains hide the latency */
        other = vector_max(x, largest);
        largest = older;
    }
    if (key < keys) {
        int left = (int)(keys - key);
        Vector x = masked_score(row, scale, masks, mask_count, key, left);
        x = vector_select(vector_first_lanes(left), x, vector_splat(-INFINITY));
        vector_store(row + key, x);
        largest = vector_max(x, largest);
    }
    return vector_largest(vector_max(largest, other));
}

VECTOR_INLINE float exponentiate_row(float *row, int64_t keys, float largest) {
    Vector sum = vector_zero();
    for (int64_t key = 0; key < keys; key += VECTOR_LANES) {
        Vector power = (vector_load(row + key) - largest) * (float)M_LOG2E;
        Vector weight = vector_select(vector_less(power, vector_splat(-100)), vector_zero(), vector_exp2_normal(power));
        vector_store(row + key, weight);
        sum += weight;
    }
    return vector_sum(sum);
}

static void weigh(const Attention *attention, const ScoreRows *scores, float *factors) {
    for (int64_t i = 0; i < scores->rows; i++) {
        float *row = scores->data + i * scores->row_stride;
        int64_t keys = integer_clamp(scores->visible + i, 0, scores->keys);
        Matrix masks[] = {matrix_from(scores->masks[0], i, 0), matrix_from(scores->masks[1], i, 0)};
        factors[i] = attention->mask_count == 0 ? mask_row(row, keys, attention->scale, masks, 0)
                                                : mask_row(row, keys, attention->scale, masks, attention->mask_count);
    }
    for (int64_t i = 0; i < scores->rows; i++) {
        float *row = scores->data + i * scores->row_stride;
        int64_t keys = integer_clamp(scores->visible + i, 0, scores->keys);
        float sum = exponentiate_row(row, keys, factors[i] == -INFINITY ? 0 : factors[i]);
        factors[i] = sum != 0 ? 1 / sum : attention->zero_masked_rows || attention->keys == 0 ? 0 : NAN;
        for (int64_t key = integer_round_up(keys, VECTOR_LANES); key < scores->keys; key += VECTOR_LANES)
            vector_store(row + key, vector_zero());
    }
}

static void scale_rows(float *data, int64_t row_stride, int64_t rows, int64_t columns, const float *factors) {
    for (int64_t row = 0; row < rows; row++, data += row_stride) {
        for (int64_t i = 0; i < columns; i += VECTOR_LANES)
            vector_store_up_to(data + i, vector_load_up_to(data + i, columns - i) * factors[row], columns - i);
    }
}

const AttentionKernels KERNEL(attention_kernels) = {weigh, scale_rows};
