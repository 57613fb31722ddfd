/* A task takes a few queries of one head through both products while their scores are in cache. */
#include "kernels/attention_scores.h"
#include "kernels/contraction.h"
#include "kernels/unpacked.h"

#include <math.h>

enum { BLOCK_QUERIES = 24, FEW_SCORES = 4096 };

/* The keys, transposed, or the values. Without panels they are read where they lie. */
typedef struct Factor {
    Matrix source;
    PackedMatrix packed;
} Factor;

/* A thread's scratch starts with the keys and values that it has at hand. */
typedef struct Head {
    int64_t number;
    Factor keys, values;
    bool is_measured;
    float magnitude; /* of both together */
} Head;

typedef struct Job {
    const Attention *attention;
    const Workers *workers;
    PackedMatrix keys, values; /* their layouts */
    int64_t block, blocks, score_stride;
    /* Offsets in a thread's scratch, and its size. */
    size_t keys_at, values_at, queries_at, scores_at, thread_size;
} Job;

static Job plan_job(const Attention *attention, const Workers *workers) {
    Isa isa = workers->isa;
    Job job = {attention, workers,
               packed_layout(PANEL_PLAIN, attention->depth, attention->keys, isa),
               .values = packed_layout(PANEL_PLAIN, attention->keys, attention->value_depth, isa)};
    job.block =
        attention->keys * 3 * BLOCK_QUERIES <= 2 * FEW_SCORES ? 3 * BLOCK_QUERIES : BLOCK_QUERIES;
    job.blocks = integer_ceil_divide(attention->queries, job.block);
    /* An odd number of cache lines spreads the rows over the sets of the cache. */
    job.score_stride = (integer_ceil_divide(attention->keys, 16) | 1) * 16;
    job.keys_at = scratch_round(sizeof(Head));
    job.values_at =
        job.keys_at + scratch_round(job.keys.panel_count * job.keys.panel_size * sizeof(float));
    job.queries_at = job.values_at +
                     scratch_round(job.values.panel_count * job.values.panel_size * sizeof(float));
    job.scores_at = job.queries_at + scratch_round(job.block * attention->depth * sizeof(float));
    job.thread_size =
        job.scores_at + scratch_round((job.block + 1) * job.score_stride * sizeof(float));
    return job;
}

size_t attention_scratch_size(const Attention *attention, const Workers *workers) {
    return plan_job(attention, workers).thread_size * thread_pool_size(workers->pool);
}

static Matrix matrix_of(HeadMatrix heads, int64_t batch, int64_t head, int64_t row) {
    heads.matrix.data += batch * heads.batch_stride + head * heads.head_stride;
    return matrix_from(heads.matrix, row, 0);
}

static Factor take_factor(const Job *job, Matrix source, PackedMatrix b, char *room) {
    if (unpacked_pays(job->attention->queries, source))
        return (Factor){source, b};
    b.panels = (float *)room;
    for (int64_t index = 0; index < b.panel_count; index++)
        packed_fill_panel(&b, source, index, b.panels + index * b.panel_size, job->workers->isa);
    return (Factor){source, b};
}

static Head *take_head(const Job *job, char *scratch, int64_t batch, int64_t shared) {
    const Attention *attention = job->attention;
    Head *head = (Head *)scratch;
    if (head->number != batch * attention->heads + shared) {
        Matrix k = matrix_of(attention->k, batch, shared, 0);
        *head = (Head){batch * attention->heads + shared,
                       take_factor(job, (Matrix){k.data, k.column_stride, k.row_stride}, job->keys,
                                   scratch + job->keys_at),
                       .values = take_factor(job, matrix_of(attention->v, batch, shared, 0),
                                             job->values, scratch + job->values_at)};
    }
    return head;
}

/* y = a b, over the first `depth` rows and at least the first `columns` columns of b. */
static void multiply(Matrix a, int64_t rows, int64_t depth, const Factor *b, int64_t columns,
                     Destination y, const float *row_scales, Isa isa) {
    const float *starts[3 * BLOCK_QUERIES];
    for (int64_t row = 0; row < rows; row++)
        starts[row] = a.data + row * a.row_stride;
    int64_t offset = 0;
    Product product = {
        {rows, starts, &offset, depth > 0, depth}, .b = &b->packed, .y = y, row_scales};
    if (!b->packed.panels) {
        KERNEL_SELECT(unpacked_kernels, isa)->multiply(&product, b->source, columns);
        return;
    }
    for (int64_t index = 0; index * b->packed.panel_width < columns; index++) {
        Panel panel = packed_panel(&b->packed, index);
        KERNEL_SELECT(product_kernels, isa)->multiply(&product, &panel);
    }
}

static float packed_magnitude(const PackedMatrix *b, Isa isa) {
    int64_t width = integer_round_up(b->columns, isa_lanes(isa));
    return KERNEL_SELECT(attention_kernels, isa)
        ->magnitude((Matrix){b->panels, width, 1}, b->depth, width);
}

/* Hidden keys still count if their scores can be so large as to outweigh a mask, or if a key or a
 * value is not finite. To look at those that are not packed would take as long as to use them. */
static int64_t count_needed(const Attention *attention, Head *head, Matrix q,
                            const ScoreRows *scores, Isa isa) {
    if (attention->mask_count == 0 || !head->keys.packed.panels || !head->values.packed.panels)
        return attention->keys;
    const AttentionKernels *kernels = KERNEL_SELECT(attention_kernels, isa);
    int64_t visible = kernels->count_visible(attention, scores);
    if (visible == attention->keys)
        return visible;
    if (!head->is_measured)
        head->magnitude =
            packed_magnitude(&head->keys.packed, isa) + packed_magnitude(&head->values.packed, isa);
    head->is_measured = true;
    float bound = kernels->magnitude(q, scores->rows, attention->depth) * head->magnitude;
    return bound * fabsf(attention->scale) < -HIDDEN_SCORE / 100 ? visible : attention->keys;
}

static bool find_weights(const Attention *attention, Matrix q, const Factor *keys,
                         const ScoreRows *scores, float *factors, Isa isa) {
    multiply(q, scores->rows, attention->depth, keys, scores->keys,
             (Destination){scores->weights + scores->row_stride, .row_stride = scores->row_stride},
             NULL, isa);
    return KERNEL_SELECT(attention_kernels, isa)->weigh(attention, scores, factors);
}

static void run_task(void *argument, int64_t task, int thread) {
    const Job *job = argument;
    const Attention *attention = job->attention;
    Isa isa = job->workers->isa;
    char *scratch = (char *)job->workers->scratch + thread * job->thread_size;
    int64_t first = task % job->blocks * job->block,
            rows = integer_min(job->block, attention->queries - first);
    int64_t number = task / job->blocks % attention->heads,
            batch = task / job->blocks / attention->heads;
    Head *head = take_head(job, scratch, batch, number / attention->group);

    Matrix q = matrix_of(attention->q, batch, number, first);
    if (q.column_stride != 1) {
        float *staged = (float *)(scratch + job->queries_at);
        matrix_copy(isa, q, rows, attention->depth, staged, attention->depth);
        q = (Matrix){staged, attention->depth, 1};
    }
    ScoreRows scores = {(float *)(scratch + job->scores_at), job->score_stride, rows,
                        .keys = attention->keys};
    for (int i = 0; i < attention->mask_count; i++)
        scores.masks[i] = matrix_of(attention->masks[i].heads, batch, number, first);
    scores.keys = count_needed(attention, head, q, &scores, isa);

    float factors[3 * BLOCK_QUERIES];
    /* A query that sees no key weighs the hidden ones. */
    if (!find_weights(attention, q, &head->keys, &scores, factors, isa) &&
        scores.keys < attention->keys) {
        scores.keys = attention->keys;
        find_weights(attention, q, &head->keys, &scores, factors, isa);
    }
    float *y = attention->y + batch * attention->y_batch_stride +
               number * attention->y_head_stride + first * attention->y_row_stride;
    multiply((Matrix){scores.weights, scores.row_stride, 1}, rows, scores.keys, &head->values,
             attention->value_depth, (Destination){y, .row_stride = attention->y_row_stride},
             factors, isa);
}

void attention_run(const Attention *attention, const Workers *workers) {
    Job job = plan_job(attention, workers);
    int64_t heads = attention->batch * attention->heads;
    ThreadPool *pool = pool_for(workers, heads * (attention->queries + 8) * attention->keys *
                                             (attention->depth + attention->value_depth));
    for (int thread = 0; thread < thread_pool_size(pool); thread++)
        ((Head *)((char *)workers->scratch + thread * job.thread_size))->number = -1;
    thread_pool_run(pool, heads * job.blocks, run_task, &job);
}
