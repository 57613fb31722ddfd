#include "kernels/lookup.h"

#include "base/integer.h"
#include "kernels/vector/vector.h"

#include <math.h>

/* Integers in the order of the ranking, whose first is the largest. */
VECTOR_INLINE VectorInt keys_of(Vector x, bool smallest) {
    VectorInt bits = (VectorInt)vector_select(vector_equal(x, x), x + 0.0F, vector_splat(NAN));
    VectorInt keys = bits ^ (bits >> 31 & INT32_MAX);
    return smallest ? ~keys : keys;
}

VECTOR_INLINE VectorInt load_keys(const float *x, int64_t left, bool smallest) {
    VectorInt keys = keys_of(vector_load_up_to(x, left), smallest),
              least = (VectorInt){0} + INT32_MIN;
    if (left >= VECTOR_LANES)
        return keys;
    return (VectorInt)vector_select(vector_first_lanes((int)left), (Vector)keys, (Vector)least);
}

/* `truth` is all ones or all zeros in each lane. */
VECTOR_INLINE bool any_lane(VectorInt truth) {
    return vector_any(vector_less(vector_from_integers(truth), vector_zero()));
}

VECTOR_INLINE VectorInt larger_keys(VectorInt a, VectorInt b) {
    return (a & (a > b)) | (b & ~(a > b));
}

VECTOR_INLINE VectorInt largest_lane(VectorInt keys) {
    UNROLLED
    for (int lanes = VECTOR_LANES; lanes > 1; lanes /= 2)
        keys = larger_keys((VectorInt)vector_zip_low((Vector)keys, (Vector)keys),
                           (VectorInt)vector_zip_high((Vector)keys, (Vector)keys));
    return keys;
}

static int64_t find_first(const float *x, int64_t columns, bool smallest) {

    VectorInt best = load_keys(x, columns, smallest);
    for (int64_t i = VECTOR_LANES; i < columns; i += VECTOR_LANES)
        best = larger_keys(best, load_keys(x + i, columns - i, smallest));
    best = largest_lane(best);

    for (int64_t i = 0;; i += VECTOR_LANES) {
        VectorInt found = load_keys(x + i, columns - i, smallest) == best;
        if (any_lane(found))
            return i + VECTOR_LANES -
                   largest_lane(found & (VECTOR_LANES - vector_lane_numbers()))[0];
    }
}

/* Keeps the best so far in order, and skips whole vectors that have none to add. */
static void find_several(const Ranking *job, const float *x, int64_t *positions) {
    int32_t kept[RANKING_MOST_KEPT], worst = INT32_MIN;
    int64_t count = 0;
    for (int64_t i = 0; i < job->columns; i += VECTOR_LANES) {
        VectorInt keys = load_keys(x + i, job->columns - i, job->smallest);
        if (!any_lane(keys > worst))
            continue;
        for (int lane = 0; lane < VECTOR_LANES; lane++) {
            if (keys[lane] <= worst)
                continue;
            count = integer_min(count + 1, job->count);
            int64_t place = count - 1;
            for (; place > 0 && kept[place - 1] < keys[lane]; place--) {
                kept[place] = kept[place - 1];
                positions[place] = positions[place - 1];
            }
            kept[place] = keys[lane];
            positions[place] = i + lane;
            worst = count == job->count ? kept[count - 1] : INT32_MIN;
        }
    }
}

static void find_first_in_lanes(const Ranking *job, int64_t row, int64_t rows) {
    float staged[RANKING_FEW_COLUMNS][VECTOR_LANES];
    Matrix x = {matrix_from(job->x, row, 0).data, job->x.column_stride, job->x.row_stride};
    if (x.column_stride != 1) {
        matrix_copy(VECTOR_ISA, x, job->columns, rows, staged[0], VECTOR_LANES);
        x = (Matrix){staged[0], VECTOR_LANES, 1};
    }
    VectorInt best = load_keys(x.data, rows, job->smallest), positions = {0};
    for (int32_t column = 1; column < job->columns; column++) {
        VectorInt keys = load_keys(x.data + column * x.row_stride, rows, job->smallest);
        positions = larger_keys(positions, (keys > best) & column);
        best = larger_keys(best, keys);
    }
    for (int lane = 0; lane < rows; lane++)
        job->positions[row + lane] = positions[lane];
}

static void rank(const Ranking *job, int64_t begin, int64_t end) {
    for (int64_t row = begin, rows = 1; row < end; row += rows) {
        const float *x = matrix_from(job->x, row, 0).data;
        if (ranking_takes_any_strides(job))
            find_first_in_lanes(job, row, rows = integer_min(end - row, VECTOR_LANES));
        else if (job->count == 1)
            job->positions[row] = find_first(x, job->columns, job->smallest);
        else
            find_several(job, x, job->positions + row * job->count);
    }
    for (int64_t i = begin * job->count; job->values && i < end * job->count; i++)
        job->values[i] = *matrix_from(job->x, i / job->count, job->positions[i]).data;
}

/* The neighbours of a coordinate along one axis that lie inside the image. */
typedef struct Neighbours {
    int64_t first, count;
    float weights[2];
} Neighbours;

VECTOR_INLINE Neighbours neighbours_of(const Warp *warp, float coordinate, int64_t size) {
    float fraction = (coordinate + 1) / 2, last = (float)(size - 1);
    float at = warp->aligns_corners ? fraction * last : fraction * (float)size - 0.5F;
    if (warp->repeats_border)
        at = at > 0 ? (at < last ? at : last) : 0;
    if (!(at > -1 && at < (float)size))
        return (Neighbours){0};
    if (at < 0)
        return (Neighbours){0, 1, {1 + at}};
    int64_t first = integer_min((int64_t)at, size - 1);
    return (Neighbours){
        first, first + 1 < size ? 2 : 1, {1 - (at - (float)first), at - (float)first}};
}

static void warp(const Warp *job, int64_t image, int64_t begin, int64_t end) {
    int64_t channels = job->channels, line = job->width * channels;
    for (int64_t point = begin; point < end; point++) {
        Neighbours across = neighbours_of(job, job->grid[2 * point], job->width);
        Neighbours down = neighbours_of(job, job->grid[2 * point + 1], job->height);
        const float *x =
            job->x + (image * job->height + down.first) * line + across.first * channels;
        for (int64_t c = 0; c < channels; c += VECTOR_LANES) {
            Vector sum = vector_zero();
            for (int64_t i = 0; i < down.count; i++)
                for (int64_t j = 0; j < across.count; j++)
                    sum += down.weights[i] * across.weights[j] *
                           vector_load_up_to(x + i * line + j * channels + c, channels - c);
            vector_store_up_to(job->y.data + point * job->y.row_stride + c, sum, channels - c);
        }
    }
}

const LookupKernels KERNEL(lookup_kernels) = {rank, warp};
