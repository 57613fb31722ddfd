#include "kernels/attention.h"
#include "kernels/trial.h"

static HeadMatrix random_heads(Trial *trial, int64_t batch, int64_t heads, int64_t rows,
                               int64_t columns) {
    Matrix all = trial_matrix(trial, batch * rows, heads * columns);
    return (HeadMatrix){all, rows * all.row_stride, columns * all.column_stride};
}

static double head_at(HeadMatrix heads, int64_t batch, int64_t head, int64_t row, int64_t column) {
    heads.matrix.data += batch * heads.batch_stride + head * heads.head_stride;
    return matrix_at(heads.matrix, row, column);
}

static void check_row(const Attention *attention, int64_t batch, int64_t head, int64_t query,
                      double *weights) {
    double total = 0;
    for (int64_t key = 0; key < attention->keys; key++) {
        double score = 0;
        for (int64_t i = 0; i < attention->depth; i++)
            score += attention->scale * head_at(attention->q, batch, head, query, i) *
                     head_at(attention->k, batch, head / attention->group, key, i);
        for (int i = 0; i < attention->mask_count; i++) {
            double mask = head_at(attention->masks[i].heads, batch, head, query, key);
            score = attention->masks[i].replaces && mask != 0 ? mask : score + mask;
        }
        weights[key] = exp(score);
        total += weights[key];
    }
    const float *y = attention->y + batch * attention->y_batch_stride +
                     head * attention->y_head_stride + query * attention->y_row_stride;
    for (int64_t i = 0; i < attention->value_depth; i++) {
        double sum = 0;
        for (int64_t key = 0; key < attention->keys; key++)
            sum += weights[key] / total *
                   head_at(attention->v, batch, head / attention->group, key, i);
        trial_assert_close(y[i], total == 0 && attention->zero_masked_rows ? 0 : sum,
                           5e-6 * (0.2 + attention->scale));
    }
}

static void add_mask(Trial *trial, Attention *attention) {
    HeadMatrix mask = random_heads(trial, attention->batch, attention->heads, attention->queries,
                                   attention->keys);
    bool is_causal = trial_one_in(trial, 2), replaces = trial_one_in(trial, 3);
    for (int64_t i = 0; i < attention->queries * attention->keys; i++) {
        float *own =
            (float *)matrix_from(mask.matrix, i / attention->keys, i % attention->keys).data;
        if (is_causal ? i % attention->keys > i / attention->keys
                      : i < attention->keys || trial_one_in(trial, 4))
            *own = -INFINITY;
        else if (replaces && !trial_one_in(trial, 4))
            *own = 0;
    }
    if (trial_one_in(trial, 3))
        mask.matrix.row_stride = 0;
    attention->masks[attention->mask_count++] = (AttentionMask){mask, replaces};
}

static void random_attention(Trial *trial) {
    int64_t batch = trial_between(trial, 1, 2), shared_heads = trial_between(trial, 1, 2),
            group = trial_between(trial, 1, 2);
    int64_t queries = trial_between(trial, 1, trial_one_in(trial, 4) ? 80 : 8),
            keys = trial_between(trial, 0, 140);
    int64_t heads = shared_heads * group, depth = trial_between(trial, 1, 40),
            value_depth = trial_between(trial, 1, 70);
    Attention attention = {
        batch,
        heads,
        queries,
        keys,
        depth,
        value_depth,
        group,
        .scale = trial_one_in(trial, 4) ? 20 : 0.4F,
        .q = random_heads(trial, batch, heads, queries, depth),
        .k = random_heads(trial, batch, shared_heads, keys, depth),
        .v = random_heads(trial, batch, shared_heads, keys, value_depth),

        .zero_masked_rows = trial_one_in(trial, 2),
        .y = trial_floats(trial, batch * queries * heads * value_depth),
        .y_batch_stride = queries * heads * value_depth,
        .y_head_stride = value_depth,
        .y_row_stride = heads * value_depth,
    };
    for (int64_t i = trial_between(trial, 0, ATTENTION_MAX_MASKS); i > 0; i--)
        add_mask(trial, &attention);
    trial_give_scratch(trial, attention_scratch_size(&attention, &trial->workers));
    attention_run(&attention, &trial->workers);
    double *weights = ARENA_ARRAY(trial->arena, double, keys);
    for (int64_t i = 0; i < batch * heads * queries; i++)
        check_row(&attention, i / queries / heads, i / queries % heads, i % queries, weights);
}

static void test_random_attention(void **state) {
    trial_repeat(*state, 50, random_attention);
}

int main(void) {
    const struct CMUnitTest tests[] = {ARENA_TEST(test_random_attention)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
