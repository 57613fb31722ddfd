#include "kernels/gemm.h"
#include "kernels/trial.h"

#include <stdlib.h>

static double dot(Matrix a, Matrix b, int64_t row, int64_t column, int64_t depth, double *size) {
    double sum = 0;
    *size = 0;
    for (int64_t k = 0; k < depth; k++) {
        double term = matrix_at(a, row, k) * matrix_at(b, k, column);
        sum += term;
        *size += fabs(term);
    }
    return sum;
}

static void run(Trial *trial, Gemm *gemm, bool packed) {
    if (packed)
        gemm->packed =
            gemm_pack(gemm->b, gemm->depth, gemm->columns, &trial->workers, trial->arena);
    trial_give_scratch(trial, gemm_scratch_size(gemm, &trial->workers));
    gemm_run(gemm, &trial->workers);
}

static void random_product(Trial *trial) {
    int64_t rows = trial_between(trial, 0, trial_one_in(trial, 6) ? 260 : 20);
    int64_t depth = trial_between(trial, 0, trial_one_in(trial, 2) ? 160 : 20);
    if (rows <= 20 && trial_one_in(trial, 25))
        depth += 2000;
    int64_t columns = trial_between(trial, 0, trial_one_in(trial, 4) ? 5 : 140);
    int64_t outer = rows > 20 ? 1 : trial_between(trial, 1, 2), inner = trial_between(trial, 1, 2);
    bool packed = trial_one_in(trial, 2);
    TrialResult result = trial_result(trial, outer * inner * rows, columns);
    Gemm gemm = {rows,
                 depth,
                 columns,
                 trial_matrix(trial, outer * inner * rows, depth),
                 .b = trial_matrix(trial, inner * depth, columns),
                 .y = result.y};
    gemm.batches[1] =
        (struct GemmBatch){inner, rows * gemm.a.row_stride, packed ? 0 : depth * gemm.b.row_stride,
                           rows * gemm.y.row_stride};
    gemm.batches[0] =
        (struct GemmBatch){outer, inner * gemm.batches[1].a, 0, inner * gemm.batches[1].y};
    run(trial, &gemm, packed);
    for (int64_t row = 0; row < result.rows; row++) {
        Matrix b = matrix_from(gemm.b, packed ? 0 : row / rows % inner * depth, 0);
        for (int64_t column = 0; column < columns; column++) {
            double size = 0, sum = dot(gemm.a, b, row, column, depth, &size);
            trial_check(&result, row, column, sum, 2e-6 + 1e-6 * size);
        }
    }
}

static void test_random_products(void **state) {
    trial_repeat(*state, 100, random_product);
}

static void compressed_product(Trial *trial) {
    int64_t rows = trial_between(trial, 1, 5), depth = trial_between(trial, 1, 150),
            columns = trial_between(trial, 1, 140);
    int bits = 2 << trial_between(trial, 0, 2);
    int64_t block = 16 << trial_between(trial, 0, 2), blocks = (depth + block - 1) / block;
    float *zero_points = trial_one_in(trial, 2) ? trial_floats(trial, columns * blocks) : NULL;
    for (int64_t i = 0; zero_points && i < columns * blocks; i++)
        zero_points[i] = (float)trial_between(trial, 0, (1 << bits) - 1);
    CompressedMatrix matrix = {depth,
                               columns,
                               bits,
                               block,
                               trial_bytes(trial, columns * blocks * block * bits / 8),
                               trial_floats(trial, columns * blocks),
                               zero_points};
    float *b = ARENA_ARRAY(trial->arena, float, columns *blocks *block);
    for (int64_t i = 0; i < columns * blocks * block; i++) {
        float field = (float)(matrix.fields[i * bits / 8] >> i * bits % 8 & ((1 << bits) - 1));
        b[i] = (field - (zero_points ? zero_points[i / block] : (float)(1 << (bits - 1)))) *
               matrix.scales[i / block];
    }
    TrialResult result = trial_result(trial, rows, columns);
    Gemm gemm = {rows,
                 depth,
                 columns,
                 trial_matrix(trial, rows, depth),
                 gemm_pack_compressed(&matrix, trial->workers.isa, trial->arena),
                 .y = result.y};
    run(trial, &gemm, false);
    for (int64_t i = 0; i < rows * columns; i++) {
        double size = 0, sum = dot(gemm.a, (Matrix){b, 1, blocks * block}, i / columns, i % columns,
                                   depth, &size);
        trial_check(&result, i / columns, i % columns, sum, 2e-6 + 1e-6 * size);
    }
}

static void test_compressed_products(void **state) {
    trial_repeat(*state, 40, compressed_product);
}

enum { ROWS = 20, DEPTH = 200, COLUMNS = 96 };

/* Each spoils a, b or both in a way that a product whose terms are mixed could be hurt by. */
static void spoil(Trial *trial, float a[ROWS][DEPTH], float b[DEPTH][COLUMNS]) {
    int64_t way = trial_between(trial, 0, 5);
    for (int k = 0; k < DEPTH; k++) {
        float scale = ldexpf(1, (int)trial_between(trial, -20, 20));
        for (int i = 0; i < ROWS; i++) {
            float by_way[] = {ldexpf(a[i][k], 12 * (i - 10)),
                              a[i][k] * scale,
                              fabsf(a[i][k]) + 1,
                              a[i][k] * scale,
                              i % 3 ? a[i][k] : 0,
                              a[i][k]};
            a[i][k] = by_way[way];
        }
        for (int j = 0; j < COLUMNS; j++) {
            float by_way[] = {b[k][j],
                              b[k][j] / scale,
                              fabsf(b[k][j]),
                              abs(k - 2 * j) < 4 ? b[k][j] : 0,
                              j % 5 && k % 7 ? b[k][j] : 0,
                              ldexpf(b[k][j], j - 60)};
            b[k][j] = by_way[way];
        }
    }
    a[3][trial_between(trial, 0, DEPTH - 1)] = trial_one_in(trial, 2) ? INFINITY : NAN;
}

static void spoiled_product(Trial *trial) {
    float *a = trial_floats(trial, (int64_t)ROWS * DEPTH),
          *b = trial_floats(trial, (int64_t)DEPTH * COLUMNS);
    spoil(trial, (float(*)[DEPTH])a, (float(*)[COLUMNS])b);
    float y[ROWS][COLUMNS];
    Gemm gemm = {ROWS,
                 DEPTH,
                 COLUMNS,
                 {a, DEPTH, 1},
                 .b = {b, COLUMNS, 1},
                 .y = {y[0], .row_stride = COLUMNS}};
    run(trial, &gemm, true);
    for (int row = 0; row < ROWS; row++) {
        for (int column = 0; column < COLUMNS; column++) {
            double size = 0, sum = dot(gemm.a, gemm.b, row, column, DEPTH, &size);
            trial_assert_close(y[row][column], sum, isfinite(size) ? 1e-6 * size : 0);
        }
    }
}

static void test_error_stays_relative_to_the_terms(void **state) {
    trial_repeat(*state, 18, spoiled_product);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_random_products),
        ARENA_TEST(test_compressed_products),
        ARENA_TEST(test_error_stays_relative_to_the_terms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
