/* Brings both operands of a paired product (see PANEL_PAIRED) to one size. */
#include "kernels/simd/paired_tile.h"

#include <float.h>
#include <math.h>

/* An entry this far below the average would lose its share of the precision. */
#define NEAR_ZERO (1.0F / 64)

/* The power of two nearest to a positive x, within the range whose inverses are normal too. */
static Vector nearest_power_of_two(Vector x) {
    return (Vector)((VectorInt)(vector_clamp(x, FLT_MIN, 0x1p126F) * (float)M_SQRT2) & 0x7F800000);
}

static Vector count_where(VectorMask mask, Vector count) {
    return vector_select(mask, count, vector_zero());
}

/* The vector of columns from `column` on, in the first row of their panel. */
static float *column_start(const PackedMatrix *b, int64_t column) {
    return b->panels + column / PAIRED_WIDTH * b->panel_size + column % PAIRED_WIDTH;
}

/* Sets the scales that bring the columns to an average size of 1, and adds the scaled sizes to
 * `row_sums`. False if an entry is not finite. */
static bool measure_columns(PackedMatrix *b, int64_t column, Vector *row_sums) {
    const float *values = column_start(b, column);
    int64_t rows = 3 * paired_steps(b->depth);
    Vector sum = vector_zero();
    for (int64_t row = 0; row < rows; row++)
        sum += vector_abs(vector_load(values + row * PAIRED_WIDTH));
    Vector scale = nearest_power_of_two(sum / (float)b->depth), inverse = 1 / scale;
    vector_store(b->column_scales + column, count_where(vector_less(vector_zero(), sum), scale));
    for (int64_t row = 0; row < rows; row++)
        row_sums[row] += vector_abs(vector_load(values + row * PAIRED_WIDTH)) * inverse;
    return isfinite(vector_sum(sum));
}

/* 1 in the columns that are not all but zero. */
static Vector live_columns(const PackedMatrix *b, int64_t column) {
    Vector scales = vector_load(b->column_scales + column);
    return count_where(vector_less(vector_splat(FLT_MIN), scales), vector_splat(1));
}

/* Applies the scales, sums b0 b1, and adds each row's entries near zero to `row_counts`. Returns
 * the most of those that one column has. */
static float scale_columns(PackedMatrix *b, int64_t column, const float *row_factors,
                           Vector *row_counts) {
    float *values = column_start(b, column);
    Vector inverse = 1 / vector_max(vector_splat(FLT_MIN), vector_load(b->column_scales + column));
    Vector live = live_columns(b, column), term = vector_zero(), count = vector_zero();
    for (int64_t row = 0; row < 3 * paired_steps(b->depth); row += 3) {
        Vector x[3];
        UNROLLED
        for (int i = 0; i < 3; i++) {
            float *at = values + (row + i) * PAIRED_WIDTH;
            x[i] = vector_load(at) * inverse * row_factors[row + i];
            vector_store(at, x[i]);
            float limit = row_factors[row + i] == 0 ? 0 : NEAR_ZERO;
            Vector small = count_where(vector_less(vector_abs(x[i]), vector_splat(limit)), live);
            row_counts[row + i] += small;
            count += small;
        }
        term = vector_fma(x[0], x[1], term);
    }
    vector_store(b->column_terms + column, term);
    return vector_largest(count);
}

/* Sets the factors of b's rows and their inverses for a, and returns how many rows are not zero.
 * The signs, which cancel in a0 b0, keep the sums of a0 a1 and b0 b1 from growing where all
 * values are positive. */
static float scale_rows(PackedMatrix *b, const Vector *row_sums, float columns, float *factors) {
    float live = 0;
    for (int64_t step = 0; step < paired_steps(b->depth); step++) {
        for (int i = 0; i < 3; i++) {
            float sum = vector_sum(row_sums[3 * step + i]);
            float scale = sum > 0 ? nearest_power_of_two(vector_splat(sum / columns))[0] : 0;
            if (i == 0 && __builtin_parityll(step))
                scale = -scale;
            factors[3 * step + i] = sum > 0 ? 1 / scale : 0;
            b->depth_scales[(step / VECTOR_LANES * 3 + i) * VECTOR_LANES + step % VECTOR_LANES] =
                scale;
            live += sum > 0 ? 1 : 0;
        }
    }
    return live;
}

static bool balance(PackedMatrix *b, Arena *scratch) {
    int64_t rows = 3 * paired_steps(b->depth), width = b->panel_count * PAIRED_WIDTH;
    Vector *row_sums = ARENA_ARRAY(scratch, Vector, rows);
    Vector *row_counts = ARENA_ARRAY(scratch, Vector, rows);
    float *row_factors = ARENA_ARRAY(scratch, float, rows);
    float columns = 0;
    for (int64_t column = 0; column < width; column += VECTOR_LANES) {
        if (!measure_columns(b, column, row_sums))
            return false;
        columns += vector_sum(live_columns(b, column));
    }
    float live_rows = scale_rows(b, row_sums, columns, row_factors);
    for (int64_t column = 0; column < width; column += VECTOR_LANES) {
        if (3 * scale_columns(b, column, row_factors, row_counts) > live_rows)
            return false;
    }
    for (int64_t row = 0; row < rows; row++) {
        if (3 * vector_sum(row_counts[row]) > columns)
            return false;
    }
    return columns > 0;
}

/* Writes the row times the depth scales to the tile, and gives the lanes' sums of its squares and
 * of a0 a1. */
VECTOR_INLINE void weigh_row(const float *source, const PackedMatrix *b, float *target,
                             Vector *squares, Vector *terms) {
    Vector sums[3] = {0};
    *terms = vector_zero();
    const float *scales = b->depth_scales;
    for (int64_t left = b->depth; left > 0; left -= PAIRED_CHUNK) {
        Vector x[3];
        if (left >= PAIRED_CHUNK) {
            UNROLLED
            for (int64_t i = 0; i < 3; i++)
                x[i] = vector_load(source + i * VECTOR_LANES);
        } else {
            int64_t part = (int)(left + 2) / 3;
            UNROLLED
            for (int i = 0; i < 3; i++)
                x[i] = vector_load_partial(source + i * part,
                                           (int)integer_clamp(left - i * part, 0, part));
        }
        UNROLLED
        for (int64_t i = 0; i < 3; i++) {
            x[i] *= vector_load(scales + i * VECTOR_LANES);
            sums[i] = vector_fma(x[i], x[i], sums[i]);
            vector_store(target + i * VECTOR_LANES, x[i]);
        }
        *terms = vector_fma(x[0], x[1], *terms);
        source += PAIRED_CHUNK;
        scales += PAIRED_CHUNK;
        target += (int64_t)PAIRED_ROWS * PAIRED_CHUNK;
    }
    *squares = sums[0] + sums[1] + sums[2];
}

/* The row in one piece, in `buffer` if it has several segments. */
VECTOR_INLINE const float *gather_row(const Rows *a, int64_t row, float *buffer) {
    if (a->segments == 1)
        return a->starts[row] + a->offsets[0];
    int64_t length = a->length;
    for (int64_t segment = 0; segment < a->segments; segment++) {
        const float *source = a->starts[row] + a->offsets[segment];
        float *target = buffer + segment * length;
        for (int64_t i = 0; i < length; i += VECTOR_LANES)
            vector_store(target + i, vector_load_up_to(source + i, length - i));
    }
    return buffer;
}

/* A row whose squares do not sum to a usable number is all zeros, or else tiny, huge or not finite,
 * and then its tile is summed plainly. */
static void prepare_unusual_row(const float *source, const PackedMatrix *b, float squares,
                                PairedTile *tile, int row, float *buffer) {
    float scale = squares < 1 ? 1 : 0x1p40F;
    Vector sum = vector_zero(), unused[2];
    for (int64_t i = 0; i < b->depth; i += VECTOR_LANES) {
        Vector x = vector_load_up_to(source + i, b->depth - i);
        vector_store(buffer + i, x / scale);
        sum += vector_abs(x);
    }
    weigh_row(buffer, b, tile->chunks[0][row][0], &unused[0], &unused[1]);
    bool zero = vector_sum(sum) == 0;
    tile->terms[row] = 0;
    tile->scales[row] = zero ? 0 : scale;
    tile->plain |= !zero;
}

static void prepare_tile(const Rows *a, int64_t first, const PackedMatrix *b, PairedTile *tile,
                         float *buffer) {

    int rows = (int)integer_min(PAIRED_ROWS, a->count - first);
    /* Reading a row just after gathering it would wait for its unaligned stores. */
    const float *sources[PAIRED_ROWS];
    for (int row = 0; row < rows; row++)
        sources[row] =
            gather_row(a, first + row, buffer + row * integer_round_up(b->depth, VECTOR_LANES));
    Vector sums[2 * PAIRED_ROWS];
    for (int row = 0; row < PAIRED_ROWS; row++) {
        if (row < rows)
            weigh_row(sources[row], b, tile->chunks[0][row][0], &sums[2 * row], &sums[2 * row + 1]);
        else
            sums[2 * row] = sums[2 * row + 1] = vector_zero();
    }
    Vector totals = vector_sums(sums);
    /* Halving the exponent of the mean square gives a power of two near its root. */
    VectorInt scales =
        (((VectorInt)(totals * (1 / (float)b->depth)) >> 1) + (64 << 23)) & 0x7F800000;
    Vector inverses = (Vector)((254 << 23) - scales);
    tile->plain = false;
    for (int row = 0; row < rows; row++) {
        float squares = totals[2 * row], inverse = inverses[2 * row];
        if (!(squares > 1e-28F && squares < 1e28F)) {
            prepare_unusual_row(sources[row], b, squares, tile, row, buffer);
            continue;
        }
        tile->scales[row] = ((Vector)scales)[2 * row];
        tile->terms[row] = -totals[2 * row + 1] * inverse * inverse;
        for (int64_t chunk = 0, depth = b->depth; chunk * PAIRED_CHUNK < depth; chunk++) {
            UNROLLED
            for (int i = 0; i < 3; i++) {
                float *at = tile->chunks[chunk][row][i];
                vector_store(at, vector_load(at) * inverse);
            }
        }
    }
}

static void prepare(const Rows *a, const PackedMatrix *b, void *prepared, float *buffer) {
    char *tile = prepared;
    for (int64_t row = 0; row < a->count; row += PAIRED_ROWS, tile += paired_tile_size(b->depth))
        prepare_tile(a, row, b, (PairedTile *)tile, buffer);
}

const PairingKernels KERNEL(pairing_kernels) = {balance, paired_tile_size, prepare};
