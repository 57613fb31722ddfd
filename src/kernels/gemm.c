#include "kernels/contraction.h"

typedef struct GemmPlan {
    const Gemm *gemm;
    Isa isa;
    int64_t row_blocks, inner_count;
    Contraction contraction;
} GemmPlan;

static bool needs_stage(const Gemm *gemm) {
    return gemm->a.column_stride != 1 && gemm->depth > 1;
}

static void locate(const void *owner, int64_t block, const float **starts, void *stage,
                   RowBlock *rows) {
    static const int64_t no_offset = 0;
    const GemmPlan *plan = owner;
    const Gemm *gemm = plan->gemm;
    int64_t product = block / plan->row_blocks;
    int64_t outer = product / plan->inner_count, inner = product % plan->inner_count;
    int64_t first = block % plan->row_blocks * plan->contraction.rows;
    int64_t count = integer_min(plan->contraction.rows, gemm->rows - first);
    const struct GemmBatch *batches = gemm->batches;

    Matrix a = matrix_from(gemm->a, first, 0);
    a.data += outer * batches[0].a + inner * batches[1].a;
    if (needs_stage(gemm)) {
        matrix_copy(plan->isa, a, count, gemm->depth, stage, gemm->depth);
        a = (Matrix){stage, gemm->depth, 1};
    }
    for (int64_t row = 0; row < count; row++)
        starts[row] = a.data + row * a.row_stride;
    rows->a = (Rows){count, starts, &no_offset, gemm->depth > 0, gemm->depth};
    rows->lines = 1;
    rows->packed = gemm->packed;
    rows->b = gemm->b;
    if (!gemm->packed)
        rows->b.data += outer * batches[0].b + inner * batches[1].b;
    rows->y = destination_from(gemm->y, product * gemm->rows + first, 1, 0, rows->operands);
    rows->y.data =
        gemm->y.data + outer * batches[0].y + inner * batches[1].y + first * gemm->y.row_stride;
}

static void plan_gemm(GemmPlan *plan, const Gemm *gemm, const Workers *workers) {
    int64_t inner_count = integer_max(gemm->batches[1].count, 1);
    int64_t products = integer_max(gemm->batches[0].count, 1) * inner_count;
    int64_t limit = contraction_block_rows(gemm->depth, gemm->columns);
    if (products == 1)
        limit = contraction_share_rows(gemm->rows, gemm->columns, limit,
                                       thread_pool_size(workers->pool));
    int64_t rows = integer_max(even_part(gemm->rows, limit, 8), 1);
    *plan = (GemmPlan){gemm, workers->isa, integer_ceil_divide(gemm->rows, rows),
                       .inner_count = inner_count};
    plan->contraction = (Contraction){
        .blocks = products * plan->row_blocks,
        .lines = 1,
        .rows = rows,
        .depth = gemm->depth,
        .columns = gemm->columns,
        .packed = gemm->packed != NULL,
        .compressed = gemm->packed && gemm->packed->kind == PANEL_COMPRESSED ? gemm->packed : NULL,
        .stage_size = needs_stage(gemm) ? rows * gemm->depth * sizeof(float) : 0,
        .locate = locate,
        .owner = plan,
    };
}

size_t gemm_scratch_size(const Gemm *gemm, const Workers *workers) {
    GemmPlan plan;
    plan_gemm(&plan, gemm, workers);
    return contraction_scratch_size(&plan.contraction, workers);
}

void gemm_run(const Gemm *gemm, const Workers *workers) {
    GemmPlan plan;
    plan_gemm(&plan, gemm, workers);
    contraction_run(&plan.contraction, workers);
}
