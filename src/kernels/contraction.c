#include "kernels/contraction.h"
#include "kernels/unpacked.h"

enum {
    SLICE_DEPTH = 1024,
    FEW_ROWS = 2, /* for which expanding a compressed panel would not pay */
    TASKS_PER_THREAD = 12,
    SMALLEST_TASK = 400000,
    FIRST_CACHE_FLOATS = 6 << 10,
    BLOCK_FLOATS = 128 << 10,
    DISTANT_FLOATS = 3 << 19,
};

/* A thread's scratch starts with the block that it has at hand, which its next task often shares.
 */
typedef struct Hand {
    int64_t block;
    RowBlock rows;
} Hand;

typedef struct Job {
    const Contraction *contraction;
    const Workers *workers;
    PackedMatrix layout; /* if panels are packed as they are needed */
    int64_t parts;       /* of a block's panels, a task each */
    int64_t slices;
    bool distant;
    size_t prepared_line;
    size_t starts, stage, buffer, operand,
        hand_size; /* offsets in a thread's scratch, and its size */
} Job;

/* A deep product goes in slices, so that the rows and two panels fit the second cache. */
static int64_t slices_of(int64_t depth) {
    return depth > 3 * SLICE_DEPTH / 2 ? integer_ceil_divide(depth, SLICE_DEPTH) : 1;
}

int64_t contraction_block_rows(int64_t depth, int64_t columns) {
    if (depth * columns <= FIRST_CACHE_FLOATS)
        return 96;
    return integer_clamp(BLOCK_FLOATS * slices_of(depth) / depth, 64, 240);
}

int64_t contraction_share_rows(int64_t rows, int64_t columns, int64_t limit, int threads) {
    if (rows <= columns / 2)
        return limit;
    int64_t blocks = integer_round_up(integer_ceil_divide(rows, limit), threads);
    return integer_max(integer_ceil_divide(rows, blocks), 24);
}

int64_t contraction_parts(int64_t blocks, int64_t panels, int64_t multiply_adds, int threads) {
    int64_t tasks =
        integer_clamp(multiply_adds / SMALLEST_TASK, threads, (int64_t)threads * TASKS_PER_THREAD);
    return threads == 1
               ? 1
               : integer_min(integer_ceil_divide(integer_round_up(tasks, threads), blocks), panels);
}

static Job plan_job(const Contraction *contraction, const Workers *workers) {
    Job job = {contraction, workers, .starts = scratch_round(sizeof(Hand))};
    int64_t depth = contraction->depth, columns = contraction->columns;
    PanelKind kind = packed_kind(depth, columns, contraction->packed, workers->isa);
    job.layout = packed_layout(kind, depth, columns, workers->isa);
    size_t tile_size = 0;
    if (contraction->compressed) {
        const PackedMatrix *b = contraction->compressed;
        job.layout =
            (PackedMatrix){PANEL_PLAIN,    depth,          columns,
                           b->panel_count, b->panel_width, .panel_size = depth * b->panel_width};
    } else if (kind == PANEL_PAIRED) {
        int tile_rows = KERNEL_SELECT(product_kernels, workers->isa)->paired_rows;
        tile_size = KERNEL_SELECT(pairing_kernels, workers->isa)->tile_size(depth);
        job.prepared_line = integer_ceil_divide(contraction->rows, tile_rows) * tile_size;
    }
    job.stage =
        job.starts + scratch_round(contraction->lines * contraction->rows * sizeof(float *));
    job.buffer = job.stage + scratch_round(contraction->stage_size);
    job.operand = job.buffer + tile_size;
    size_t operand_size = contraction->packed && !contraction->compressed
                              ? contraction->lines * job.prepared_line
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
    job->contraction->locate(job->contraction->owner, block,
                             (const float **)(scratch + job->starts), scratch + job->stage,
                             &hand->rows);
    if (!rows->packed || rows->packed->kind != PANEL_PAIRED)
        return;
    for (int64_t line = 0; line < rows->lines; line++) {
        Rows a = line_of(rows, line);
        KERNEL_SELECT(pairing_kernels, job->workers->isa)
            ->prepare(&a, rows->packed, scratch + job->operand + line * job->prepared_line,
                      (float *)(scratch + job->buffer));
    }
}

static void run_panel(const Job *job, char *scratch, int64_t index, int64_t slice) {
    Isa isa = job->workers->isa;
    const RowBlock *rows = &((const Hand *)scratch)->rows;
    const PackedMatrix *b = rows->packed, *compressed = job->contraction->compressed;
    if (compressed && rows->a.count <= FEW_ROWS) {
        KERNEL_SELECT(compressed_kernels, isa)
            ->multiply(&(Product){rows->a, .b = b, .y = rows->y}, index);
        return;
    }
    if (!b && unpacked_pays(rows->a.count, rows->b)) {
        Matrix operands[TAIL_MAX_INPUTS];
        int64_t column = index * job->layout.panel_width;
        KERNEL_SELECT(unpacked_kernels, isa)
            ->multiply(&(Product){rows->a, .y = destination_from(rows->y, 0, 1, column, operands)},
                       matrix_from(rows->b, 0, column),
                       integer_min(job->layout.panel_width, job->layout.columns - column));
        return;
    }
    float *own = (float *)(scratch + job->operand);
    Panel panel = {index, own, NULL};
    if (compressed)
        KERNEL_SELECT(compressed_kernels, isa)->expand(compressed, index, own);
    else if (!b)
        packed_fill_panel(&job->layout, rows->b, index, own, isa);
    else
        panel = packed_panel(b, index);
    for (int64_t line = 0; line < rows->lines; line++) {
        Matrix operands[TAIL_MAX_INPUTS];
        Product product = {line_of(rows, line),
                           scratch + job->operand + line * job->prepared_line,
                           b && !compressed ? b : &job->layout,
                           line ? destination_from(rows->y, line * rows->line_step, 1, 0, operands)
                                : rows->y,
                           .slice = slice,
                           .slices = job->slices,
                           .adds = job->contraction->adds,
                           .distant = job->distant};
        KERNEL_SELECT(product_kernels, isa)->multiply(&product, &panel);
    }
}

static void run_task(void *argument, int64_t task, int thread) {
    const Job *job = argument;
    char *scratch = (char *)job->workers->scratch + thread * job->hand_size;
    const Hand *hand = (const Hand *)scratch;
    if (hand->block != task / job->parts)
        take_block(job, scratch, task / job->parts);
    int64_t panels = (hand->rows.packed ? hand->rows.packed : &job->layout)->panel_count,
            part = task % job->parts;
    for (int64_t slice = 0; slice < job->slices; slice++) {
        for (int64_t index = panels * part / job->parts; index < panels * (part + 1) / job->parts;
             index++)
            run_panel(job, scratch, index, slice);
    }
}

void contraction_run(const Contraction *contraction, const Workers *workers) {
    if (contraction->blocks == 0 || contraction->columns == 0)
        return;
    Job job = plan_job(contraction, workers);
    /* A few rows take as long as four, because the time goes in reading the panels. */
    int64_t rows = contraction->blocks * integer_max(contraction->lines * contraction->rows, 4);
    int64_t work = rows * job.layout.panel_count * job.layout.panel_size;
    bool reuses_panels = contraction->packed && !contraction->compressed &&
                         job.layout.kind != PANEL_NARROW &&
                         contraction->lines * contraction->rows > 8;
    job.slices = reuses_panels ? slices_of(contraction->depth) : 1;
    job.distant = rows * contraction->columns > DISTANT_FLOATS;
    ThreadPool *pool = pool_for(workers, work);
    int threads = thread_pool_size(pool);
    job.parts = contraction_parts(contraction->blocks, job.layout.panel_count, work, threads);
    for (int thread = 0; thread < threads; thread++)
        ((Hand *)((char *)workers->scratch + thread * job.hand_size))->block = -1;
    thread_pool_run(pool, contraction->blocks * job.parts, run_task, &job);
}
