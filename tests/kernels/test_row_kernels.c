/* Norms, softmax, reductions and rankings against their definitions in double. */
#include "base/integer.h"
#include "kernels/lookup.h"
#include "kernels/normalize.h"
#include "kernels/reduce.h"
#include "kernels/trial.h"

/* The mean of (x - centre)^power. */
static double moment(const float *x, int64_t count, double centre, int power) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += pow(x[i] - centre, power);
    return sum / (double)count;
}

static void check_normalized(const Normalize *job, const TrialResult *result, int64_t row) {
    const float *x = job->x + row * job->row_stride;
    double mean = job->kind == NORMALIZE_STANDARD ? moment(x, job->columns, 0, 1) : 0, total = 0;
    double deviation = sqrt(moment(x, job->columns, mean, 2) + job->epsilon);
    for (int64_t i = 0; i < job->columns; i++)
        total += exp((double)x[i]);
    for (int64_t i = 0; i < job->columns; i++) {
        double y = (x[i] - mean) / deviation * job->scale[i] + (job->bias ? job->bias[i] : 0);
        if (job->kind == NORMALIZE_SOFTMAX || job->kind == NORMALIZE_LOG_SOFTMAX)
            y = job->kind == NORMALIZE_SOFTMAX ? exp((double)x[i]) / total : x[i] - log(total);
        trial_check(result, row, i, y, 5e-6);
    }
}

static void random_normalization(Trial *trial) {
    int64_t rows = trial_between(trial, 1, 70), columns = trial_between(trial, 1, 100);
    int64_t stride = columns + trial_between(trial, 0, 2);
    TrialResult result = trial_result(trial, rows, columns);
    Normalize job = {(NormalizeKind)trial_between(trial, 0, NORMALIZE_MEAN_SQUARE),
                     rows,
                     columns,
                     0.1F,
                     .x = trial_floats(trial, (rows - 1) * stride + columns),
                     .row_stride = stride,
                     .scale = trial_floats(trial, columns),
                     .bias = trial_one_in(trial, 2) ? trial_floats(trial, columns) : NULL,
                     .y = result.y};
    normalize_run(&job, &trial->workers);
    for (int64_t row = 0; row < rows; row++)
        check_normalized(&job, &result, row);
}

static void random_moments(Trial *trial) {
    int64_t groups = trial_between(trial, 1, 5), width = trial_between(trial, 1, 9);
    int64_t pixels = trial_between(trial, 1, 900), channels = groups * width;
    float *x = trial_floats(trial, 2 * pixels * channels);
    for (int64_t i = 0; i < 2 * pixels * channels; i++)
        x[i] += 100; /* which a sum of plain squares would not survive */
    Moments job = {2,
                   pixels,
                   channels,
                   groups,
                   0.01F,
                   x,
                   channels,
                   trial_floats(trial, 2 * channels),
                   trial_floats(trial, 2 * channels)};
    trial_give_scratch(trial, moments_scratch_size(&job));
    moments_run(&job, &trial->workers);
    float *group = trial_floats(trial, pixels * width);
    for (int64_t first = 0; first < 2 * channels; first += width) {
        for (int64_t i = 0; i < pixels * width; i++)
            group[i] = x[(first / channels * pixels + i / width) * channels + first % channels +
                         i % width];
        double mean = moment(group, pixels * width, 0, 1);
        trial_assert_close(job.means[first + width - 1], mean, 2e-4);
        trial_assert_close(1 / job.factors[first],
                           sqrt(moment(group, pixels * width, mean, 2) + 0.01), 1e-4);
    }
}

static void random_reduction(Trial *trial) {
    static const FormulaOpcode reducers[] = {FORMULA_ADD, FORMULA_MULTIPLY, FORMULA_MIN,
                                             FORMULA_MAX};
    int64_t outer = trial_between(trial, 1, trial_one_in(trial, 3) ? 40 : 3),
            inner = trial_one_in(trial, 2) ? 1 : trial_between(trial, 2, 110);
    int64_t count =
        trial_between(trial, 1, trial_one_in(trial, 4) ? 40000 / outer / inner + 1 : 70);
    float *x = trial_floats(trial, outer * count * inner);
    if (trial_one_in(trial, 3))
        x[trial_between(trial, 0, outer * count * inner - 1)] = NAN;
    Reduce job = {
        reducers[trial_between(trial, 0, 3)], outer, count, inner, x, count * inner, inner,
        trial_floats(trial, outer * inner)};
    trial_give_scratch(trial, reduce_scratch_size(&job));
    reduce_run(&job, &trial->workers);
    for (int64_t i = 0; i < outer * inner; i++) {
        const float *terms = x + i / inner * count * inner + i % inner;
        double total = terms[0];
        for (int64_t k = 1; k < count; k++)
            total = formula_apply(job.reducer, total, terms[k * inner], 0);
        trial_assert_close(job.y[i], total, 1e-6 * sqrt((double)count));
    }
}

static bool comes_before(const Ranking *job, const float *x, int64_t a, int64_t b) {
    double first = isnan(x[a]) ? 9 : x[a], second = isnan(x[b]) ? 9 : x[b];
    return first == second ? a < b : (first < second) == job->smallest;
}

static void random_ranking(Trial *trial) {
    int64_t rows = trial_between(trial, 1, 20), columns = trial_between(trial, 1, 240);
    int64_t count = trial_one_in(trial, 2) ? 1 : trial_between(trial, 1, integer_min(columns, 40));
    float *x = trial_floats(trial, rows * columns);
    for (int64_t i = 0; i < rows * columns; i++)
        x[i] = trial_one_in(trial, 200) ? NAN : roundf(4 * x[i]);
    Ranking job = {rows,
                   columns,
                   count,
                   trial_one_in(trial, 2),
                   {x, columns, 1},
                   trial_floats(trial, rows * count),
                   trial_bytes(trial, rows * count * (int64_t)sizeof(int64_t))};
    if (ranking_takes_any_strides(&job) && trial_one_in(trial, 2)) {
        float *transposed = trial_floats(trial, rows * columns);
        matrix_copy(ISA_PORTABLE, (Matrix){x, 1, columns}, columns, rows, transposed, rows);
        job.x = (Matrix){transposed, 1, rows};
    }
    ranking_run(&job, &trial->workers);
    for (int64_t i = 0; i < rows * count; i++) {
        const float *row = x + i / count * columns;
        int64_t ahead = 0;
        for (int64_t other = 0; other < columns; other++)
            ahead += comes_before(&job, row, other, job.positions[i]);
        assert_int_equal(ahead, i % count);
        trial_assert_close(job.values[i], row[job.positions[i]], 0);
    }
}

static void test_normalizations(void **state) {
    trial_repeat(*state, 24, random_normalization);
}

static void test_moments(void **state) {
    trial_repeat(*state, 6, random_moments);
}

static void test_reductions(void **state) {
    trial_repeat(*state, 40, random_reduction);
}

static void test_rankings(void **state) {
    trial_repeat(*state, 40, random_ranking);
}

int main(void) {
    const struct CMUnitTest tests[] = {ARENA_TEST(test_normalizations), ARENA_TEST(test_moments),
                                       ARENA_TEST(test_reductions), ARENA_TEST(test_rankings)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
