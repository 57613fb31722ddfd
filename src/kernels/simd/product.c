/* The register tiles of matrix products. A tile's size must be a constant for its sums to be in
 * registers, so each size is a function of its own. */
#include "kernels/simd/finish.h"
#include "kernels/simd/paired_tile.h"

enum {
    MAX_ROWS = 8,
    PANEL_VECTORS = VECTOR_REGISTERS / 8,
    WIDEST_PANEL_ROWS = 6,
    NARROW_ROWS = VECTOR_LANES / NARROW_COLUMNS,
    TAIL_ROWS = 24, /* between two runs of the rest of the tail; a multiple of every tile's rows */
    STREAM_AHEAD = 2048, /* floats */
};

/* While one panel is used, the next is brought into cache a line at each step, or several if there
 * are too few tiles for that. */
typedef struct Fetch {
    const char *at;
    int64_t step;
    bool hurried;
} Fetch;

/* One panel's work. */
typedef struct Pass {
    Finish finish;
    const Rows *a;
    const float *panel;
    Fetch fetch;
    bool distant;
    const float *row_scales;
    const char *prepared;
    size_t tile_size;
    const float *column_scales, *column_terms;
    int64_t first_chunk, steps;
    bool resumes; /* the output holds earlier sums */
    int64_t depth, columns;
} Pass;

typedef void (*TileKernel)(Pass *pass, int64_t row);

/* For a step that uses `vectors` vectors of the panel. */
VECTOR_INLINE void fetch_ahead(Fetch *fetch, int vectors) {
    __builtin_prefetch(fetch->at);
    fetch->at += fetch->step;
    if (__builtin_expect(!fetch->hurried, true))
        return;
    UNROLLED
    for (int i = 1; i < vectors * (int)sizeof(Vector) / CACHE_LINE; i++, fetch->at += fetch->step)
        __builtin_prefetch(fetch->at);
}

/* Spreads the fetching of a panel over the steps of all tiles. */
VECTOR_INLINE Fetch plan_fetch(const float *next, uint32_t step_bytes, uint32_t tiles) {

    bool hurried = step_bytes > tiles * CACHE_LINE && step_bytes >= 2 * CACHE_LINE;
    uint32_t fetches = hurried ? tiles * (step_bytes / CACHE_LINE) : tiles;
    return (Fetch){(const char *)next, step_bytes / fetches, hurried};
}

VECTOR_INLINE void fetch_rows(const float *data, int64_t stride, int rows, int vectors) {
    UNROLLED
    for (int i = 0; i < rows; i++, data += stride) {
        UNROLLED
        for (size_t j = 0; j < vectors * sizeof(Vector); j += CACHE_LINE)
            __builtin_prefetch((const char *)data + j);
    }
}

/* The end of a tile touches short pieces of many rows, which the processor does not foresee. */
VECTOR_INLINE void fetch_tile(const Pass *pass, int64_t row, int rows, int vectors) {
    const Finish *finish = &pass->finish;
    if (pass->distant || pass->resumes)
        fetch_rows(finish->output + row * finish->output_stride, finish->output_stride, rows,
                   vectors);
    if (finish->residual)
        fetch_rows(finish->residual + row * finish->residual_stride, finish->residual_stride, rows,
                   vectors);
}

VECTOR_INLINE void resume_sums(const Pass *pass, int64_t row, int rows, int vectors, Vector *sums) {
    const Finish *finish = &pass->finish;
    const float *output = finish->output + row * finish->output_stride;
    UNROLLED
    for (int i = 0; i < rows; i++, output += finish->output_stride) {
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            sums[i * vectors + j] += load_lanes(output + j * VECTOR_LANES, finish->lanes[j]);
    }
}

VECTOR_INLINE int plain_rows(int vectors) {
    return vectors == PANEL_VECTORS ? WIDEST_PANEL_ROWS : MAX_ROWS;
}

VECTOR_INLINE void plain_step(Vector *sums, int rows, int vectors, const float *const *a, int64_t k,
                              const float *b) {
    Vector columns[PANEL_VECTORS];
    UNROLLED
    for (int64_t j = 0; j < vectors; j++)
        columns[j] = vector_load(b + j * VECTOR_LANES);
    UNROLLED
    for (int i = 0; i < rows; i++) {
        Vector x = vector_splat(a[i][k]);
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i * vectors + j] = vector_fma(x, columns[j], sums[i * vectors + j]);
    }
}

VECTOR_INLINE void plain_tile(Pass *pass, int64_t row, int rows, int vectors) {
    Vector sums[MAX_ROWS * PANEL_VECTORS];
    const float *a[MAX_ROWS], *b = pass->panel;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        a[i] = pass->a->starts[row + i];
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i * vectors + j] = pass->finish.bias[j];
    }
    fetch_tile(pass, row, rows, vectors);
    const int64_t *offset = pass->a->offsets, *last = offset + pass->a->segments;
    int64_t length = pass->a->length, width = (int64_t)vectors * VECTOR_LANES;
    /* A channels-first image has a segment for each element, and weights too few to fetch ahead. */
    if (rows == plain_rows(vectors) && length == 1) {
        for (; offset != last; offset++, b += width)
            plain_step(sums, rows, vectors, a, *offset, b);
    }
    Fetch fetch = pass->fetch;
    for (; offset != last; offset++) {
        int64_t k = *offset, end = k + length;
        do {
            plain_step(sums, rows, vectors, a, k, b);
            b += width;
            /* With one vector, each multiply-add already takes a load. */
            if (vectors > 1)
                fetch_ahead(&fetch, vectors);
        } while (++k != end);
    }
    pass->fetch.at = fetch.at;
    if (pass->resumes)
        resume_sums(pass, row, rows, vectors, sums);
    if (pass->row_scales) {
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            sums[i] *= pass->row_scales[row + i / vectors];
    }
    finish_tile(&pass->finish, row, 1, rows, 0, vectors, sums);
}

VECTOR_INLINE void paired_step(Vector *sums, int rows, const float *a, const float *b, bool plain) {
    Vector parts[2][PAIRED_VECTORS];
    UNROLLED
    for (int64_t j = 0; j < 2 * PAIRED_VECTORS; j++)
        parts[j / PAIRED_VECTORS][j % PAIRED_VECTORS] = vector_load(b + j * VECTOR_LANES);
    UNROLLED
    for (int64_t i = 0; i < rows; i++) {
        Vector x = vector_splat(a[i * PAIRED_CHUNK]);
        Vector y = vector_splat(a[i * PAIRED_CHUNK + VECTOR_LANES]);
        UNROLLED
        for (int j = 0; j < PAIRED_VECTORS; j++) {
            Vector *sum = &sums[i * PAIRED_VECTORS + j];
            *sum = plain ? vector_fma(x, parts[0][j], vector_fma(y, parts[1][j], *sum))
                         : vector_fma(x + parts[1][j], y + parts[0][j], *sum);
        }
    }
    UNROLLED
    for (int64_t j = 0; j < PAIRED_VECTORS; j++)
        parts[0][j] = vector_load(b + (2 * PAIRED_VECTORS + j) * VECTOR_LANES);
    UNROLLED for (int64_t i = 0; i < rows; i++) {
        Vector z = vector_splat(a[i * PAIRED_CHUNK + 2 * VECTOR_LANES]);
        UNROLLED
        for (int j = 0; j < PAIRED_VECTORS; j++)
            sums[i * PAIRED_VECTORS + j] = vector_fma(z, parts[0][j], sums[i * PAIRED_VECTORS + j]);
    }
}

VECTOR_INLINE void paired_sums(Pass *pass, const PairedTile *tile, int rows, bool plain,
                               Vector *sums) {
    UNROLLED
    for (int i = 0; i < rows * PAIRED_VECTORS; i++) {
        Vector terms =
            vector_load(pass->column_terms + (int64_t)(i % PAIRED_VECTORS) * VECTOR_LANES);
        sums[i] = plain || pass->first_chunk > 0 ? vector_zero()
                                                 : tile->terms[i / PAIRED_VECTORS] - terms;
    }
    const float *b = pass->panel, *chunk = tile->chunks[pass->first_chunk][0][0];
    Fetch fetch = pass->fetch;
    for (int64_t left = pass->steps; left > 0; left -= VECTOR_LANES) {
        const float *a = chunk, *end = a + integer_min(left, VECTOR_LANES);
        const float *next = chunk += (int64_t)PAIRED_ROWS * PAIRED_CHUNK;
        do {
            paired_step(sums, rows, a, b, plain);
            b += (int64_t)3 * PAIRED_WIDTH;
            fetch_ahead(&fetch, 3 * PAIRED_VECTORS);
            /* A chunk's first step touches all its lines at once. AVX2 has no loads to spare. */
            if (VECTOR_ISA == ISA_AVX512) {
                __builtin_prefetch(next);
                __builtin_prefetch(next + PAIRED_CHUNK / 4);
                next += PAIRED_CHUNK / 2;
            }
        } while (++a != end);
    }
    pass->fetch.at = fetch.at;
}

/* A lone row waits for the panel and for its own sums, so it has one for each product of a step. */
VECTOR_INLINE void lone_row_sums(const Pass *pass, const PairedTile *tile, Vector *sums) {
    Vector parts[3][PAIRED_VECTORS] = {0};
    const float *b = pass->panel, *chunk = tile->chunks[pass->first_chunk][0][0];
    for (int64_t left = pass->steps; left > 0; left -= VECTOR_LANES) {
        for (const float *a = chunk; a != chunk + integer_min(left, VECTOR_LANES); a++) {
            UNROLLED
            for (int64_t i = 0; i < 3 * PAIRED_VECTORS; i++, b += VECTOR_LANES) {
                Vector *part = &parts[i / PAIRED_VECTORS][i % PAIRED_VECTORS];
                *part = vector_fma(vector_splat(a[i / PAIRED_VECTORS * VECTOR_LANES]),
                                   vector_load(b), *part);
            }
        }
        chunk += (int64_t)PAIRED_ROWS * PAIRED_CHUNK;
    }
    UNROLLED
    for (int j = 0; j < PAIRED_VECTORS; j++)
        sums[j] = parts[0][j] + parts[1][j] + parts[2][j];
}

VECTOR_INLINE void paired_tile(Pass *pass, int64_t row, int rows) {
    const PairedTile *tile =
        (const PairedTile *)(pass->prepared + row / PAIRED_ROWS * pass->tile_size);
    Vector sums[PAIRED_ROWS * PAIRED_VECTORS];
    fetch_tile(pass, row, rows, PAIRED_VECTORS);
    if (rows == 1)
        lone_row_sums(pass, tile, sums);
    else if (__builtin_expect(tile->plain, false))
        paired_sums(pass, tile, rows, true, sums);
    else
        paired_sums(pass, tile, rows, false, sums);
    UNROLLED
    for (int i = 0; i < rows * PAIRED_VECTORS; i++) {
        int64_t j = i % PAIRED_VECTORS;
        sums[i] = vector_fma(sums[i] * vector_load(pass->column_scales + j * VECTOR_LANES),
                             vector_splat(tile->scales[i / PAIRED_VECTORS]), pass->finish.bias[j]);
    }
    if (pass->resumes)
        resume_sums(pass, row, rows, PAIRED_VECTORS, sums);
    finish_tile(&pass->finish, row, 1, rows, 0, PAIRED_VECTORS, sums);
}

VECTOR_INLINE void narrow_step(Vector *sums, const float *const *a, int64_t a_offset,
                               const float *const *b, int64_t b_offset, int64_t left) {
    Vector columns[NARROW_COLUMNS];
    UNROLLED
    for (int j = 0; j < NARROW_COLUMNS; j++)
        columns[j] = vector_load_up_to(b[j] + b_offset, left);
    UNROLLED
    for (int i = 0; i < NARROW_ROWS; i++) {
        Vector x = vector_load_up_to(a[i] + a_offset, left);
        UNROLLED
        for (int j = 0; j < NARROW_COLUMNS; j++)
            sums[i * NARROW_COLUMNS + j] = vector_fma(x, columns[j], sums[i * NARROW_COLUMNS + j]);
    }
}

/* Missing rows and columns repeat the last. */
static void narrow_tile(Pass *pass, int64_t row) {
    int64_t rows = integer_min(NARROW_ROWS, pass->a->count - row), length = pass->a->length;
    const float *a[NARROW_ROWS], *b[NARROW_COLUMNS];
    UNROLLED
    for (int i = 0; i < NARROW_ROWS; i++)
        a[i] = pass->a->starts[row + integer_min(i, rows - 1)];
    UNROLLED
    for (int j = 0; j < NARROW_COLUMNS; j++)
        b[j] = pass->panel + integer_min(j, pass->columns - 1) * pass->depth;
    Vector sums[VECTOR_LANES];
    UNROLLED
    for (int i = 0; i < VECTOR_LANES; i++)
        sums[i] = vector_zero();
    for (int64_t segment = 0; segment < pass->a->segments; segment++) {
        int64_t offset = pass->a->offsets[segment], k = 0;
        for (; k + VECTOR_LANES <= length; k += VECTOR_LANES)
            narrow_step(sums, a, offset + k, b, segment * length + k, VECTOR_LANES);
        if (k < length)
            narrow_step(sums, a, offset + k, b, segment * length + k, length % VECTOR_LANES);
    }
    float totals[2 * VECTOR_LANES] = {0};
    vector_store(totals, vector_sums(sums));
    for (int64_t i = 0; i < rows; i++) {
        Vector sum =
            vector_load_partial(totals + i * NARROW_COLUMNS, NARROW_COLUMNS) + pass->finish.bias[0];
        finish_tile(&pass->finish, row + i, 1, 1, 0, 1, &sum);
    }
}

/* The kernels for tiles of `rows` rows; those that the registers cannot hold are empty. */
#define DEFINE_PLAIN_TILE(rows, vectors)                                                           \
    static void plain_##rows##_##vectors(Pass *pass, int64_t row) {                                \
        if ((vectors) <= PANEL_VECTORS && (rows) <= plain_rows(vectors))                           \
            plain_tile(pass, row, rows, vectors);                                                  \
    }
#define DEFINE_TILES(rows)                                                                         \
    static void paired_##rows(Pass *pass, int64_t row) {                                           \
        if (VECTOR_LANES > 4 && (rows) <= PAIRED_ROWS)                                             \
            paired_tile(pass, row, rows);                                                          \
    }                                                                                              \
    DEFINE_PLAIN_TILE(rows, 1)                                                                     \
    DEFINE_PLAIN_TILE(rows, 2) DEFINE_PLAIN_TILE(rows, 3) DEFINE_PLAIN_TILE(rows, 4)
#define TILES(rows)                                                                                \
    { paired_##rows, plain_##rows##_1, plain_##rows##_2, plain_##rows##_3, plain_##rows##_4 }

DEFINE_TILES(1)
DEFINE_TILES(2)
DEFINE_TILES(3)
DEFINE_TILES(4)
DEFINE_TILES(5)
DEFINE_TILES(6)
DEFINE_TILES(7)
DEFINE_TILES(8)

/* By rows - 1, and then by the vectors of a plain panel, with 0 for a paired one. */
static const TileKernel tile_kernels[MAX_ROWS][5] = {TILES(1), TILES(2), TILES(3), TILES(4),
                                                     TILES(5), TILES(6), TILES(7), TILES(8)};

/* Narrows the pass to its slice of the depth: a part of the one segment, or some of several. `part`
 * and `offset` are room to describe it in. Returns the floats of the panel that come before. */
static int64_t take_plain_slice(Pass *pass, const Product *product, int64_t row_size, Rows *part,
                                int64_t *offset) {
    *part = *pass->a;
    pass->a = part;
    int64_t units = part->segments == 1 ? part->length : part->segments;
    int64_t first = units * product->slice / product->slices,
            end = units * (product->slice + 1) / product->slices;
    if (part->segments > 1) {
        part->offsets += first;
        part->segments = end - first;
        return first * part->length * row_size;
    }
    *offset = part->offsets[0] + first;
    part->offsets = offset;
    part->length = end - first;
    return first * row_size;
}

static int64_t take_paired_slice(Pass *pass, const Product *product) {
    int64_t chunks = integer_ceil_divide(pass->steps, VECTOR_LANES);
    int64_t end = chunks * (product->slice + 1) / product->slices;
    pass->first_chunk = chunks * product->slice / product->slices;
    pass->steps = integer_min(pass->steps, end * VECTOR_LANES) - pass->first_chunk * VECTOR_LANES;
    return pass->first_chunk * PAIRED_CHUNK * PAIRED_WIDTH;
}

static void run_tiles(Pass *pass, PanelKind kind, const float *next, const Destination *y,
                      int64_t column) {
    int vectors = (int)integer_ceil_divide(pass->columns, VECTOR_LANES);
    bool paired = kind == PANEL_PAIRED;
    int tile_rows = paired ? PAIRED_ROWS : kind == PANEL_NARROW ? NARROW_ROWS : plain_rows(vectors);
    int64_t count = pass->a->count;
    /* One row reads the panels once, end to end, so what is fetched can wait in the first cache.
     * Paired ones are left to the processor to read ahead in. */
    if (next && count == 1)
        next = paired ? NULL : pass->panel + STREAM_AHEAD;
    pass->fetch = next ? plan_fetch(next, (paired ? 3 * PAIRED_VECTORS : vectors) * sizeof(Vector),
                                    (uint32_t)(count + tile_rows - 1) / tile_rows)
                       : (Fetch){(const char *)pass->panel, 0, false};
    finish_begin(&pass->finish, y, column, pass->columns);
    for (int64_t first = 0; first < count; first += TAIL_ROWS) {
        int64_t end = integer_min(first + TAIL_ROWS, count);
        for (int64_t row = first; row < end; row += tile_rows) {
            if (kind == PANEL_NARROW)
                narrow_tile(pass, row);
            else
                tile_kernels[integer_min(tile_rows, end - row) - 1][paired ? 0 : vectors](pass,
                                                                                          row);
        }
        finish_rest(y, first, column, end - first, pass->columns);
    }
}

static void multiply(const Product *product, const Panel *panel) {
    const PackedMatrix *b = product->b;
    int64_t column = panel->index * b->panel_width, skipped = 0, offset = 0;
    Pass pass;
    pass.a = &product->a;
    pass.distant = product->distant;
    pass.row_scales = product->row_scales;
    pass.resumes = product->adds || product->slice > 0;
    pass.depth = b->depth;
    pass.columns = integer_min(b->panel_width, b->columns - column);
    Rows part;
    if (b->kind == PANEL_PAIRED) {
        pass.prepared = product->prepared;
        pass.tile_size = paired_tile_size(b->depth);
        pass.column_scales = b->column_scales + column;
        pass.column_terms = b->column_terms + column;
        pass.first_chunk = 0;
        pass.steps = paired_steps(b->depth);
        skipped = product->slices > 1 ? take_paired_slice(&pass, product) : 0;
    } else if (product->slices > 1) {
        skipped = take_plain_slice(&pass, product, integer_round_up(pass.columns, VECTOR_LANES),
                                   &part, &offset);
    }
    pass.panel = panel->values + skipped;
    Destination sums = {product->y.data, .row_stride = product->y.row_stride};
    run_tiles(&pass, b->kind, panel->next ? panel->next + skipped : NULL,
              product->slice + 1 < product->slices ? &sums : &product->y, column);
}

const ProductKernels KERNEL(product_kernels) = {PANEL_VECTORS, PAIRED_ROWS, multiply};
