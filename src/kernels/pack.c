/* Lays out the right operand of a product in panels. */
#include "kernels/copy.h"
#include "kernels/product.h"

#include <string.h>

PackedMatrix packed_layout(PanelKind kind, int64_t depth, int64_t columns, Isa isa) {
    PackedMatrix b = {kind, depth, columns, .panel_width = NARROW_COLUMNS};
    int64_t lanes = isa_lanes(isa), vectors = integer_ceil_divide(integer_max(columns, 1), lanes);
    if (kind == PANEL_PLAIN) {
        int64_t panels =
            integer_ceil_divide(vectors, KERNEL_SELECT(product_kernels, isa)->panel_vectors);
        b.panel_width = integer_ceil_divide(vectors, panels) * lanes;
    } else if (kind == PANEL_PAIRED) {
        b.panel_width = PAIRED_VECTORS * lanes;
    }
    b.panel_count = integer_ceil_divide(columns, b.panel_width);
    b.panel_size = b.panel_width * (kind == PANEL_PAIRED ? 3 * paired_steps(depth) : depth);
    return b;
}

int64_t packed_cost(PanelKind kind, int64_t depth, int64_t columns, Isa isa) {
    int64_t lanes = isa_lanes(isa), vectors = integer_ceil_divide(columns, lanes);
    if (kind == PANEL_PLAIN)
        return vectors * (depth + 2);
    if (kind == PANEL_NARROW)
        return NARROW_COLUMNS * integer_ceil_divide(depth, lanes) + 16;
    /* Measured on Zen 5. A step's two slots are stretched where few registers mean more loads. */
    int64_t step_tenths = isa == ISA_AVX512 ? 22 : 26;
    int64_t preparing = 7 * integer_ceil_divide(depth, lanes) + 50;
    return integer_round_up(vectors, PAIRED_VECTORS) *
               (paired_steps(depth) * step_tenths / 10 + 9) +
           preparing;
}

PanelKind packed_kind(int64_t depth, int64_t columns, bool may_pair, Isa isa) {
    bool narrow = columns <= NARROW_COLUMNS;
    if (!narrow && !(may_pair && isa_has_spare_adders(isa)))
        return PANEL_PLAIN;
    PanelKind kind = narrow ? PANEL_NARROW : PANEL_PAIRED;
    bool faster =
        packed_cost(kind, depth, columns, isa) < packed_cost(PANEL_PLAIN, depth, columns, isa);
    return faster ? kind : PANEL_PLAIN;
}

static int64_t panel_columns(const PackedMatrix *b, int64_t panel_index) {
    return integer_min(b->panel_width, b->columns - panel_index * b->panel_width);
}

/* The floats in a row of a plain or paired panel. */
static int64_t panel_row_size(const PackedMatrix *b, int64_t panel_index, Isa isa) {
    if (b->kind == PANEL_PAIRED)
        return b->panel_width;
    return integer_round_up(panel_columns(b, panel_index), isa_lanes(isa));
}

void packed_fill_panel(const PackedMatrix *layout, Matrix source, int64_t panel_index, float *panel,
                       Isa isa) {
    int64_t columns = panel_columns(layout, panel_index);
    source = matrix_from(source, 0, panel_index * layout->panel_width);
    if (layout->kind == PANEL_NARROW) {
        Matrix transposed = {source.data, source.column_stride, source.row_stride};
        matrix_copy(isa, transposed, columns, layout->depth, panel, layout->depth);
        return;
    }
    int64_t row_size = panel_row_size(layout, panel_index, isa);
    if (columns < row_size)
        memset(panel, 0, layout->depth * row_size * sizeof(float));
    matrix_copy(isa, source, layout->depth, columns, panel, row_size);
}

typedef struct Packing {
    const PackedMatrix *b;
    Matrix source;
    const int64_t *order; /* the source row of each row of a panel, or -1 for zeros */
    float *transposed;    /* a panel for each thread, if the source is best transposed in bulk */
    Isa isa;
} Packing;

static void pack_panel(void *job, int64_t panel_index, int thread) {
    const Packing *packing = job;
    const PackedMatrix *b = packing->b;
    float *panel = b->panels + panel_index * b->panel_size;
    if (!packing->order) {
        packed_fill_panel(b, packing->source, panel_index, panel, packing->isa);
        return;
    }
    Matrix source = matrix_from(packing->source, 0, panel_index * b->panel_width);
    int64_t columns = panel_columns(b, panel_index);
    if (b->kind == PANEL_NARROW) {
        for (int64_t row = 0; row < b->depth; row++) {
            Matrix column = {matrix_from(source, packing->order[row], 0).data, source.column_stride,
                             1};
            matrix_copy(packing->isa, column, columns, 1, panel + row, b->depth);
        }
        return;
    }
    if (packing->transposed) {
        float *own = packing->transposed + thread * b->panel_size;
        matrix_copy(packing->isa, source, b->depth, columns, own, b->panel_width);
        source = (Matrix){own, b->panel_width, 1};
    }
    KERNEL_SELECT(copy_kernels, packing->isa)
        ->gather(&source, packing->order, b->panel_size / b->panel_width, columns, panel,
                 panel_row_size(b, panel_index, packing->isa));
}

static const int64_t *paired_order(const int64_t *order, int64_t depth, int64_t lanes,
                                   Arena *arena) {
    int64_t *paired = ARENA_ARRAY(arena, int64_t, 3 * paired_steps(depth));
    for (int64_t chunk = 0; chunk < depth; chunk += 3 * lanes) {
        int64_t part = integer_min(lanes, paired_steps(depth - chunk));
        for (int64_t i = 0; i < 3 * part; i++) {
            int64_t row = chunk + i % 3 * part + i / 3;
            paired[chunk + i] = row >= depth ? -1 : order ? order[row] : row;
        }
    }
    return paired;
}

static void fill_panels(const PackedMatrix *b, Matrix source, const int64_t *order,
                        const Workers *workers, Arena *scratch) {
    bool transpose = source.row_stride == 1 && source.column_stride != 1;
    for (int64_t row = 0; order && row < b->depth; row++)
        transpose &= order[row] < b->depth;
    if (b->kind == PANEL_PAIRED)
        order = paired_order(order, b->depth, isa_lanes(workers->isa), scratch);
    Packing packing = {b, source, order, NULL, workers->isa};
    if (order && transpose)
        packing.transposed =
            arena_reserve(scratch, thread_pool_size(workers->pool) * b->panel_size, sizeof(float));
    thread_pool_run(workers->pool, b->panel_count, pack_panel, &packing);
}

PackedMatrix packed_create(Matrix source, const int64_t *order, int64_t depth, int64_t columns,
                           bool may_pair, const Workers *workers, Arena *arena) {
    Isa isa = workers->isa;
    PackedMatrix b = packed_layout(packed_kind(depth, columns, may_pair, isa), depth, columns, isa);
    PackedMatrix plain = packed_layout(PANEL_PLAIN, depth, columns, isa);
    int64_t size = b.panel_count * b.panel_size;
    if (b.kind == PANEL_PAIRED)
        size = integer_max(size, plain.panel_count * plain.panel_size);
    b.panels = plain.panels = arena_reserve(arena, size, sizeof(float));
    Arena *scratch = arena_create(arena);
    fill_panels(&b, source, order, workers, scratch);
    if (b.kind == PANEL_PAIRED) {
        b.depth_scales = ARENA_ARRAY(arena, float, depth + 3 * isa_lanes(isa));
        b.column_scales = ARENA_ARRAY(arena, float, b.panel_count *b.panel_width);
        b.column_terms = ARENA_ARRAY(arena, float, b.panel_count *b.panel_width);
        if (!KERNEL_SELECT(pairing_kernels, isa)->balance(&b, scratch)) {
            b = plain;
            fill_panels(&b, source, order, workers, scratch);
        }
    }
    arena_destroy(scratch);
    return b;
}

const PackedMatrix *gemm_pack(Matrix matrix, int64_t depth, int64_t columns, const Workers *workers,
                              Arena *arena) {
    PackedMatrix b = packed_create(matrix, NULL, depth, columns, true, workers, arena);
    return ARENA_COPY(arena, PackedMatrix, &b, 1);
}

/* Panels of 32-bit words, from `count` of them for each column. */
static float *pack_words(const PackedMatrix *b, const void *words, int64_t count, Isa isa,
                         Arena *arena) {
    float *panels = ARENA_ARRAY(arena, float, b->panel_count *count * b->panel_width);
    for (int64_t index = 0; index < b->panel_count; index++)
        matrix_copy(isa, matrix_from((Matrix){words, 1, count}, 0, index * b->panel_width), count,
                    panel_columns(b, index), panels + index * count * b->panel_width,
                    b->panel_width);
    return panels;
}

const PackedMatrix *gemm_pack_compressed(const CompressedMatrix *matrix, Isa isa, Arena *arena) {
    int64_t width = (int64_t)KERNEL_SELECT(product_kernels, isa)->panel_vectors * isa_lanes(isa);
    int64_t blocks = integer_ceil_divide(matrix->depth, matrix->block_size);
    int64_t words = blocks * matrix->block_size * matrix->bits / 32;
    PackedMatrix b = {PANEL_COMPRESSED,
                      matrix->depth,
                      matrix->columns,
                      integer_ceil_divide(matrix->columns, width),
                      width,
                      words * width,
                      .bits = matrix->bits,
                      .block_size = matrix->block_size};
    b.panels = pack_words(&b, matrix->fields, words, isa, arena);
    b.block_scales = pack_words(&b, matrix->scales, blocks, isa, arena);
    if (matrix->zero_points)
        b.block_zero_points = pack_words(&b, matrix->zero_points, blocks, isa, arena);
    return ARENA_COPY(arena, PackedMatrix, &b, 1);
}
