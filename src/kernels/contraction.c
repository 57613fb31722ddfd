#include "kernels/contraction.h"

enum { TASKS_PER_THREAD = 12, SMALLEST_TASK = 400000, FIRST_CACHE_FLOATS = 6 << 10, BLOCK_FLOATS = 128 << 10 };

/* A thread's scratch starts with the block that it has at hand, which its next task often shares. */
typedef struct Hand {
    int64_t block;
    RowBlock rows;
} Hand;

typedef struct Job {
    const Contraction *contraction;
    const Workers *workers;
    PackedMatrix layout; /* if panels are packed as they are needed */
    int64_t parts;       /* of a block's panels, a task each */
    size_t prepared_line;
    size_t starts, stage, buffer, operand, hand_size; /* offsets in a thread's scratch, and its size */
} Job;

int64_t contraction_block_rows(int64_t depth, int64_t columns) {
 if (depth * columns <= FIRST_CACHE_FLOATS)
        return 96;
    return integer_clamp(BLOCK_FLOATS / depth, 64, 240);
}

int64_t contraction_parts(int64_t blocks, int64_t panels, int64_t multiply_adds, int threads) {
    int64_t tasks = integer_clamp(multiply_adds / SMALLEST_TASK, threads, (int64_t)threads * TASKS_PER_THREAD);
    return threads == 1 ? 1 : integer_min(integer_ceil_divide(integer_round_up(tasks, threads), blocks), panels);
}

static Job plan_job(const Contraction *contraction, const Workers *workers) {
    Job job = {contraction, workers, .starts = scratch_round(sizeof(Hand))};
    int64_t depth = contraction->depth, columns = contraction->columns;
    PanelKind kind = packed_kind(depth, columns, contraction->packed, workers->isa);
    job.layout = packed_layout(kind, depth, columns, workers->isa);
    size_t tile_size = 0;
    if (kind == PANEL_PAIRED) {
        int tile_rows = KERNEL_SELECT(product_kernels, workers->isa)->paired_rows;
        tile_size = KERNEL_SELECT(pairing_kernels, workers->isa)->tile_size(depth);
        job.prepared_line = integer_ceil_divide(contraction->rows, tile_rows) * tile_size;
    }
    job.stage = job.starts + scratch_round(contraction->lines * contraction->rows * sizeof(float *));
    job.buffer = job.stage + scratch_round(contraction->stage_size);
 job.operand = job.buffer + tile_size;
    size_t operand_size = contraction->packed ? contraction->lines * job.prepared_line
                                              : job.layout.panel_size * sizeof(float);
    job.hand_size = job.operand + scratch_round(operand_size);
    return job;
}

size_t contraction_scratch_size(const Contraction *contraction, const Workers *workers) {
    return plan_job(contraction, workers).hand_size * thread_pool_size(workers->pool);
}

static Rows line_of(const RowBlock *rows, int64_t line) {
    Rows a = rows->a;
    a.starts += line * a.count;
    return a;
}

static void take_block(const Job *job, char *scratch, int64_t block) {
    Hand *hand = (Hand *)scratch;
    const RowBlock *rows = &hand->rows;
    hand->block = block;
    job->contraction->locate(job->contraction->owner, block, (const float **)(scratch + job->starts),
                             scratch + job->stage, &hand->rows);
    if (!rows->packed || rows->packed->kind != PANEL_PAIRED)
        return;
    for (int64_t line = 0; line < rows->lines; line++) {
        Rows a = line_of(rows, line);
        KERNEL_SELECT(pairing_kernels, job->workers->isa)->prepare(&a, rows->packed, scratch + job->operand + line * job->prepared_line, (float *)(scratch + job->buffer));
    }
}

static void run_task(void *argument, int64_t task, int thread) {
    const Job *job = argument;
    Isa isa = job->workers->isa;
    char *scratch = (char *)job->workers->scratch + thread * job->hand_size;
    const Hand *hand = (const Hand *)scratch;
    if (hand->block != task / job->parts)
        take_block(job, scratch, task / job->parts);
    const RowBlock *rows = &hand->rows;
    const PackedMatrix *b = rows->packed ? rows->packed : &job->layout;
    int64_t part = task % job->parts, end = b->panel_count * (part + 1) / job->parts;
    for (int64_t index = b->panel_count * part / job->parts; index < end; index++) {
        float *own = (float *)(scratch + job->operand);
        Panel panel = rows->packed ? packed_panel(b, index) : (Panel){index, index * b->panel_width, own, NULL};
        if (!rows->packed)
            packed_fill_panel(b, rows->b, index, own, isa);
        for (int64_t line = 0; line < rows->lines && rows->a.count > 0; line++) {
            Matrix operands[TAIL_MAX_INPUTS];
            Product product = {line_of(rows, line), scratch + job->operand + line * job->prepared_line, b,
                               line ? destination_from(rows->y, line * rows->line_step, 1, 0, operands) : rows->y};
            KERNEL_SELECT(product_kernels, isa)->multiply(&product, &panel);
        }
    }
}

void contraction_run(const Contraction *contraction, const Workers *workers) {
    if (contraction->blocks == 0 || contraction->columns == 0)
        return;
    Job job = plan_job(contraction, workers);
    /* A few rows take as long as four, because the time goes in reading the panels. */
    int64_t rows = contraction->blocks * integer_max(contraction->lines * contraction->rows, 4);
    int64_t work = rows * job.layout.panel_count * job.layout.panel_size;
    ThreadPool *pool = pool_for(workers, work);
    int threads = thread_pool_size(pool);
    job.parts = contraction_parts(contraction->blocks, job.layout.panel_count, work, threads);
    for (int thread = 0; thread < threads; thread++)
        ((Hand *)((char *)workers->scratch + thread * job.hand_size))->block = -1;
    thread_pool_run(pool, contraction->blocks * job.parts, run_task, &job);
}
