#include "kernels/normalize.h"

#include "kernels/vector/math.h"

#include <math.h>

/* Rows are taken a few at a time, as one row's sums would wait for each other. */
enum { GROUP = 4 };

typedef struct Rows {
    const float *x[GROUP];
    float *y[GROUP];
    int64_t columns;
} Rows;

/* A vector of the row, with `filler` in the lanes past its end. */
VECTOR_INLINE Vector load_filled(const float *x, int64_t left, Vector filler) {
    if (left >= VECTOR_LANES)
        return vector_load(x);
    return vector_select(vector_first_lanes((int)left), vector_load_partial(x, (int)left), filler);
}

VECTOR_INLINE void find_largest(const Rows *rows, int count, Vector *largest) {
    Vector lowest = vector_splat(-INFINITY);
    UNROLLED
    for (int r = 0; r < count; r++)
        largest[r] = lowest;
    for (int64_t i = 0; i < rows->columns; i += VECTOR_LANES) {
        UNROLLED
        for (int r = 0; r < count; r++)
            largest[r] =
                vector_max(largest[r], load_filled(rows->x[r] + i, rows->columns - i, lowest));
    }
    UNROLLED
    for (int r = 0; r < count; r++)
        largest[r] = vector_splat(vector_largest(largest[r]));
}

VECTOR_INLINE void softmax(const Rows *rows, int count, bool logarithmic, bool zero_masked) {
    Vector largest[GROUP], sums[GROUP] = {0};
    find_largest(rows, count, largest);
    UNROLLED
    for (int r = 0; r < count; r++)
        largest[r] = zero_masked && largest[r][0] == -INFINITY ? vector_zero() : largest[r];
    for (int64_t i = 0; i < rows->columns; i += VECTOR_LANES) {
        int64_t left = rows->columns - i;
        UNROLLED
        for (int r = 0; r < count; r++) {
            Vector shifted = vector_load_up_to(rows->x[r] + i, left) - largest[r];
            Vector power = vector_exp(shifted);
            vector_store_up_to(rows->y[r] + i, logarithmic ? shifted : power, left);
            if (left < VECTOR_LANES)
                power = vector_select(vector_first_lanes((int)left), power, vector_zero());
            sums[r] += power;
        }
    }
    UNROLLED
    for (int r = 0; r < count; r++) {
        float sum = vector_sum(sums[r]);
        Vector term =
            logarithmic ? vector_log(vector_splat(sum)) : vector_splat(sum == 0 ? 0 : 1 / sum);
        for (int64_t i = 0; i < rows->columns; i += VECTOR_LANES) {
            Vector y = vector_load_up_to(rows->y[r] + i, rows->columns - i);
            vector_store_up_to(rows->y[r] + i, logarithmic ? y - term : y * term,
                               rows->columns - i);
        }
    }
}

/* The mean of each row's distances from its `centre`, or of their squares. Long rows are summed in
 * stretches, so that rounding errors stay small. */
VECTOR_INLINE void find_means(const Rows *rows, int count, const Vector *centres, bool squared,
                              Vector *means) {
    enum { STRETCH = 256 * VECTOR_LANES };
    Vector totals[GROUP] = {0};
    for (int64_t start = 0; start < rows->columns; start += STRETCH) {
        Vector sums[GROUP] = {0};
        int64_t end = start + STRETCH < rows->columns ? start + STRETCH : rows->columns;
        for (int64_t i = start; i < end; i += VECTOR_LANES) {
            UNROLLED
            for (int r = 0; r < count; r++) {
                Vector distance = load_filled(rows->x[r] + i, end - i, centres[r]) - centres[r];
                sums[r] = squared ? vector_fma(distance, distance, sums[r]) : sums[r] + distance;
            }
        }
        UNROLLED
        for (int r = 0; r < count; r++)
            totals[r] += sums[r];
    }
    UNROLLED
    for (int r = 0; r < count; r++)
        means[r] = vector_splat(vector_sum(totals[r]) / (float)rows->columns);
}

VECTOR_INLINE void standardize(const Normalize *job, const Rows *rows, int count) {
    Vector zeros[GROUP] = {0}, means[GROUP] = {0}, factors[GROUP];
    if (job->kind == NORMALIZE_STANDARD)
        find_means(rows, count, zeros, false, means);
    find_means(rows, count, means, true, factors);
    UNROLLED
    for (int r = 0; r < count; r++)
        factors[r] = vector_splat(1 / sqrtf(factors[r][0] + job->epsilon));
    const float *scales = job->scale, *biases = job->bias;
    for (int64_t i = 0; i < rows->columns; i += VECTOR_LANES) {
        int64_t left = rows->columns - i;
        Vector scale = scales ? vector_load_up_to(scales + i, left) : vector_splat(1);
        Vector bias = biases ? vector_load_up_to(biases + i, left) : vector_splat(-0.0F);
        UNROLLED
        for (int r = 0; r < count; r++) {
            Vector x = (vector_load_up_to(rows->x[r] + i, left) - means[r]) * factors[r];
            vector_store_up_to(rows->y[r] + i, vector_fma(x, scale, bias), left);
        }
    }
}

VECTOR_INLINE void normalize_group(const Normalize *job, int64_t first, int count) {
    Rows rows = {.columns = job->columns};
    UNROLLED
    for (int r = 0; r < count; r++) {
        rows.x[r] = job->x + (first + r) * job->row_stride;
        rows.y[r] = job->y.data + (first + r) * job->y.row_stride;
    }
    if (job->kind == NORMALIZE_SOFTMAX || job->kind == NORMALIZE_LOG_SOFTMAX)
        softmax(&rows, count, job->kind == NORMALIZE_LOG_SOFTMAX, job->zero_masked_rows);
    else
        standardize(job, &rows, count);
}

static void normalize_rows(const Normalize *job, int64_t begin, int64_t end) {
    for (; begin + GROUP <= end; begin += GROUP)
        normalize_group(job, begin, GROUP);
    for (; begin < end; begin++)
        normalize_group(job, begin, 1);
}

/* The sum down a strip of columns of the distances from `centre`, or of their squares. */
VECTOR_INLINE Vector sum_down(Matrix x, int64_t rows, int64_t left, Vector centre, bool squared) {
    Vector sums[GROUP] = {0};
    for (int64_t row = 0; row < rows; row += GROUP) {
        UNROLLED
        for (int r = 0; r < GROUP; r++) {
            Vector distance =
                row + r < rows ? vector_load_up_to(x.data + (row + r) * x.row_stride, left) - centre
                               : vector_zero();
            sums[r] = squared ? vector_fma(distance, distance, sums[r]) : sums[r] + distance;
        }
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static void column_moments(Matrix x, int64_t rows, int64_t columns, float *means, float *squares) {
    for (int64_t i = 0; i < columns; i += VECTOR_LANES) {
        Matrix strip = matrix_from(x, 0, i);
        Vector mean = sum_down(strip, rows, columns - i, vector_zero(), false) / (float)rows;
        vector_store_up_to(means + i, mean, columns - i);
        vector_store_up_to(squares + i, sum_down(strip, rows, columns - i, mean, true),
                           columns - i);
    }
}

const NormalizeKernels KERNEL(normalize_kernels) = {normalize_rows, column_moments};
