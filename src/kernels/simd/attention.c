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
    bool replaces[ATTENTION_MAX_MASKS];
} Row;

VECTOR_INLINE Row row_of(const Attention *attention, const ScoreRows *scores, int64_t i) {
    float *weights = scores->weights + i * scores->row_stride;
    const Matrix *masks = scores->masks;
    return (Row){weights + scores->row_stride,
                 weights,
                 scores->keys,
                 attention->scale,
                 {masks[0].data ? matrix_from(masks[0], i, 0) : masks[0],
                  masks[1].data ? matrix_from(masks[1], i, 0) : masks[1]},
                 {attention->masks[0].replaces, attention->masks[1].replaces}};
}

/* The scores that come of products `x`. `left` keys remain; the lanes past them get -inf. */
VECTOR_INLINE Vector score(const Row *row, Vector x, int mask_count, int64_t key, int64_t left) {
    x *= row->scale;
    UNROLLED
    for (int i = 0; i < ATTENTION_MAX_MASKS && i < mask_count; i++) {
        Vector mask = load_mask(row->masks[i], key, left);
        x = row->replaces[i] ? vector_select(vector_equal(mask, vector_zero()), x, mask) : x + mask;
    }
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
        sum += store_weight(
            row, key, score(row, vector_load(row->products + key), mask_count, key, VECTOR_LANES));
    if (key < row->keys)
        sum += store_weight(row, key,
                            score(row, vector_load(row->products + key), mask_count, key,
                                  row->keys % VECTOR_LANES));
    return vector_sum(sum);
}

/* The same less the largest score. */
static float weigh_shifted(Row row, int mask_count, bool *sees_keys) {
    Vector largest = vector_splat(-INFINITY), sum = vector_zero();
    for (int64_t key = 0; key < row.keys; key += VECTOR_LANES) {
        Vector x = score(&row, vector_load(row.products + key), mask_count, key, row.keys - key);
        vector_store(row.weights + key, x);
        largest = vector_max(x, largest);
    }
    *sees_keys &= vector_largest(largest) > HIDDEN_SCORE / 2;
    float shift = vector_largest(largest) == -INFINITY ? 0 : vector_largest(largest);
    for (int64_t key = 0; key < row.keys; key += VECTOR_LANES)
        sum += store_weight(&row, key, vector_load(row.weights + key) - shift);
    return vector_sum(sum);
}

/* Finding a row's largest score takes a pass of its own, and only matters if the sum of the weights
 * would otherwise come near the ends of float's range. */
VECTOR_INLINE bool weigh_rows(const Attention *attention, const ScoreRows *scores, int mask_count,
                              float *factors) {

    bool sees_keys = true;
    for (int64_t i = 0; i < scores->rows; i++) {
        Row row = row_of(attention, scores, i);
        float sum = weigh_unshifted(&row, mask_count);
        if (!(sum > 0x1p-30F && sum < 0x1p40F))
            sum = weigh_shifted(row, mask_count, &sees_keys);
        factors[i] = sum != 0                                              ? 1 / sum
                     : attention->zero_masked_rows || attention->keys == 0 ? 0
                                                                           : NAN;
    }
    return sees_keys;
}

static bool weigh(const Attention *attention, const ScoreRows *scores, float *factors) {
    bool sees_keys = true;
    UNROLLED
    for (int count = 0; count <= ATTENTION_MAX_MASKS; count++) {
        if (attention->mask_count == count)
            sees_keys = weigh_rows(attention, scores, count, factors);
    }
    return sees_keys;
}

VECTOR_INLINE bool shows_any(const Row *row, int mask_count, int64_t key) {
    Vector x = score(row, vector_zero(), mask_count, key, row->keys - key);
    VectorMask hidden = vector_less_equal(x, vector_splat(HIDDEN_SCORE));
    return vector_any(
        vector_less(vector_zero(), vector_select(hidden, vector_zero(), vector_splat(1))));
}

/* The last row sees the most under a causal mask, so it comes first. */
static int64_t count_visible(const Attention *attention, const ScoreRows *scores) {
    bool rows_differ = scores->masks[0].row_stride || scores->masks[1].row_stride;
    int64_t visible = 0, whole = integer_round_up(scores->keys, VECTOR_LANES);
    for (int64_t i = rows_differ ? scores->rows - 1 : 0; i >= 0 && visible < whole; i--) {
        Row row = row_of(attention, scores, i);
        int64_t end = whole;
        while (end > visible && !shows_any(&row, attention->mask_count, end - VECTOR_LANES))
            end -= VECTOR_LANES;
        visible = end;
    }
    return integer_min(visible, scores->keys);
}

static float magnitude(Matrix x, int64_t rows, int64_t columns) {
    Vector total = vector_zero();
    for (int64_t row = 0; row < rows; row++, x.data += x.row_stride) {
        Vector sum = vector_zero();
        for (int64_t i = 0; i < columns; i += VECTOR_LANES)
            sum += vector_abs(vector_load_up_to(x.data + i, columns - i));
        total += sum;
    }
    return vector_sum(total);
}

const AttentionKernels KERNEL(attention_kernels) = {count_visible, magnitude, weigh};
