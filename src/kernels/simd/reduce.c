#include "kernels/reduce.h"

#include "base/integer.h"
#include "kernels/vector/vector.h"

#include <math.h>

/* Independent chains of additions, and how many terms one takes before it joins the total, which
 * keeps the rounding error of a long sum small. */
enum { CHAINS = 4, STRETCH = 128 };

VECTOR_INLINE Vector identity(FormulaOpcode reducer) {
    if (reducer == FORMULA_MIN || reducer == FORMULA_MAX)
        return vector_splat(reducer == FORMULA_MIN ? INFINITY : -INFINITY);
    return vector_splat(reducer == FORMULA_ADD ? 0 : 1);
}

VECTOR_INLINE Vector combine(FormulaOpcode reducer, Vector total, Vector x) {
    if (reducer == FORMULA_ADD || reducer == FORMULA_MULTIPLY)
        return reducer == FORMULA_ADD ? total + x : total * x;
    Vector extreme = reducer == FORMULA_MIN ? vector_min(total, x) : vector_max(total, x);
    return vector_select(vector_equal(total, total), extreme, total);
}

/* `count` vectors of columns, the last of which has `left` lanes. */
VECTOR_INLINE void down_strip(FormulaOpcode reducer, const float *x, int64_t rows, int64_t stride,
                              int count, int64_t left, float *y) {
    Vector totals[CHAINS], parts[CHAINS];
    UNROLLED
    for (int v = 0; v < count; v++)
        totals[v] = identity(reducer);
    for (int64_t start = 0; start < rows; start += STRETCH) {
        UNROLLED
        for (int v = 0; v < count; v++)
            parts[v] = identity(reducer);
        for (int64_t row = start; row < integer_min(start + STRETCH, rows); row++) {
            UNROLLED
            for (int64_t v = 0; v < count; v++)
                parts[v] = combine(reducer, parts[v],
                                   vector_load_up_to(x + row * stride + v * VECTOR_LANES, left));
        }
        UNROLLED
        for (int v = 0; v < count; v++)
            totals[v] = combine(reducer, totals[v], parts[v]);
    }
    UNROLLED
    for (int64_t v = 0; v < count; v++)
        vector_store_up_to(y + v * VECTOR_LANES, totals[v], left);
}

VECTOR_INLINE void down_with(FormulaOpcode reducer, const float *x, int64_t rows, int64_t columns,
                             int64_t stride, float *y) {
    enum { WIDE = CHAINS * VECTOR_LANES, NARROW = 2 * VECTOR_LANES };
    int64_t i = 0;
    for (; i + WIDE <= columns; i += WIDE)
        down_strip(reducer, x + i, rows, stride, CHAINS, VECTOR_LANES, y + i);
    for (; i + NARROW <= columns; i += NARROW)
        down_strip(reducer, x + i, rows, stride, 2, VECTOR_LANES, y + i);
    for (; i < columns; i += VECTOR_LANES)
        down_strip(reducer, x + i, rows, stride, 1, columns - i, y + i);
}

VECTOR_INLINE Vector load_terms(FormulaOpcode reducer, const float *x, int64_t left) {
    int lanes = (int)integer_min(left, VECTOR_LANES);
    return vector_select(vector_first_lanes(lanes), vector_load_up_to(x, lanes), identity(reducer));
}

VECTOR_INLINE Vector combine_pairs(FormulaOpcode reducer, Vector a, Vector b) {
    return combine(reducer, vector_zip_low(a, b), vector_zip_high(a, b));
}

VECTOR_INLINE float across_row(FormulaOpcode reducer, const float *x, int64_t columns) {
    enum { WIDE = CHAINS * VECTOR_LANES };
    Vector total = identity(reducer);
    int64_t i = columns / WIDE * WIDE;
    if (i > 0) {
        Vector chains[CHAINS];
        down_strip(reducer, x, i / WIDE, WIDE, CHAINS, VECTOR_LANES, (float *)chains);
        UNROLLED
        for (int v = 0; v < CHAINS; v++)
            total = combine(reducer, total, chains[v]);
    }
    for (; i < columns; i += VECTOR_LANES)
        total = combine(reducer, total, load_terms(reducer, x + i, columns - i));
    UNROLLED
    for (int lanes = VECTOR_LANES; lanes > 1; lanes /= 2)
        total = combine_pairs(reducer, total, total);
    return total[0];
}

/* A lane for each of VECTOR_LANES short rows, which so share the work of crossing the lanes. */
VECTOR_INLINE Vector across_rows(FormulaOpcode reducer, const float *x, int64_t columns,
                                 int64_t stride) {
    Vector totals[VECTOR_LANES];
    UNROLLED
    for (int row = 0; row < VECTOR_LANES; row++)
        totals[row] = load_terms(reducer, x + row * stride, columns);
    for (int64_t i = VECTOR_LANES; i < columns; i += VECTOR_LANES) {
        UNROLLED
        for (int row = 0; row < VECTOR_LANES; row++)
            totals[row] = combine(reducer, totals[row],
                                  load_terms(reducer, x + row * stride + i, columns - i));
    }
    UNROLLED
    for (int round = 1; round <= __builtin_ctz(VECTOR_LANES); round++) {
        int half = VECTOR_LANES >> round;
        UNROLLED
        for (int i = 0; i < half; i++)
            totals[i] = combine_pairs(reducer, totals[i], totals[i + half]);
    }
    return totals[0];
}

VECTOR_INLINE void reduce_with(FormulaOpcode reducer, bool goes_down, const float *x, int64_t rows,
                               int64_t columns, int64_t stride, float *y) {
    if (goes_down) {
        down_with(reducer, x, rows, columns, stride, y);
        return;
    }
    int64_t row = 0;
    for (; columns <= STRETCH && row + VECTOR_LANES <= rows; row += VECTOR_LANES)
        vector_store(y + row, across_rows(reducer, x + row * stride, columns, stride));
    for (; row < rows; row++)
        y[row] = across_row(reducer, x + row * stride, columns);
}

static void reduce(FormulaOpcode reducer, bool goes_down, const float *x, int64_t rows,
                   int64_t columns, int64_t stride, float *y) {
    if (reducer == FORMULA_ADD)
        reduce_with(FORMULA_ADD, goes_down, x, rows, columns, stride, y);
    else if (reducer == FORMULA_MAX)
        reduce_with(FORMULA_MAX, goes_down, x, rows, columns, stride, y);
    else if (reducer == FORMULA_MIN)
        reduce_with(FORMULA_MIN, goes_down, x, rows, columns, stride, y);
    else
        reduce_with(FORMULA_MULTIPLY, goes_down, x, rows, columns, stride, y);
}

/* The taps of one window that fall in [begin, end). */
typedef struct Taps {
    int64_t first, count; /* `first` is a position in the input */
} Taps;

VECTOR_INLINE Taps taps_within(const ConvolutionAxis *axis, int64_t output, int64_t begin,
                               int64_t end) {
    int64_t first = output * axis->stride - axis->pad;
    if (first >= begin && first + (axis->taps - 1) * axis->dilation < end)
        return (Taps){first, axis->taps};
    int64_t skipped = integer_max(integer_ceil_divide(begin - first, axis->dilation), 0);
    int64_t reached = integer_min(integer_ceil_divide(end - first, axis->dilation), axis->taps);
    return (Taps){first + skipped * axis->dilation, reached - skipped};
}

typedef struct PoolWindow {
    const float *x;
    int64_t counts[CONVOLUTION_AXES], steps[CONVOLUTION_AXES];
    float divisor;
} PoolWindow;

VECTOR_INLINE void place_window(PoolWindow *window, const Pool *pool, int k, int64_t output) {
    const ConvolutionAxis *axis = &pool->axes[k];
    Taps taps = taps_within(axis, output, 0, axis->input);
    window->x += taps.first * pool->x.strides[k];
    window->counts[k] = taps.count;
    window->steps[k] = axis->dilation * pool->x.strides[k];
    window->divisor *=
        (float)taps_within(axis, output, pool->counted_begin[k], pool->counted_end[k]).count;
}

VECTOR_INLINE void pool_strip(FormulaOpcode reducer, const PoolWindow *window, int64_t channel,
                              int count, int64_t left, float *y) {
    Vector totals[CHAINS];
    UNROLLED
    for (int v = 0; v < count; v++)
        totals[v] = identity(reducer);
    for (int64_t d = 0; d < window->counts[0]; d++) {
        for (int64_t h = 0; h < window->counts[1]; h++) {
            const float *x = window->x + d * window->steps[0] + h * window->steps[1] + channel;
            for (int64_t w = 0; w < window->counts[2]; w++) {
                UNROLLED
                for (int64_t v = 0; v < count; v++)
                    totals[v] = combine(
                        reducer, totals[v],
                        vector_load_up_to(x + w * window->steps[2] + v * VECTOR_LANES, left));
            }
        }
    }
    UNROLLED
    for (int64_t v = 0; v < count; v++)
        vector_store_up_to(y + channel + v * VECTOR_LANES,
                           reducer == FORMULA_ADD ? totals[v] / window->divisor : totals[v], left);
}

/* How many whole windows from this one on lie end to end, so that they are one long pixel. */
static int64_t count_alike(const Pool *pool, int64_t position) {
    const ConvolutionAxis *axis = &pool->axes[2];
    if (axis->stride != 1 || pool->x.strides[2] != pool->channels ||
        pool->y.row_stride != pool->channels)
        return 1;
    return integer_min(axis->input + axis->pad - (axis->taps - 1) * axis->dilation, axis->output) -
           position;
}

VECTOR_INLINE void pool_line_with(FormulaOpcode reducer, const Pool *pool, int64_t line) {
    enum { WIDE = CHAINS * VECTOR_LANES };
    int64_t depth = pool->axes[0].output, height = pool->axes[1].output;
    int64_t width = pool->axes[2].output;
    PoolWindow above = {.x = pool->x.data + line / (depth * height) * pool->x.batch_stride,
                        .divisor = 1};
    place_window(&above, pool, 0, line / height % depth);
    place_window(&above, pool, 1, line % height);
    for (int64_t position = 0, count = 0; position < width; position += count) {
        PoolWindow window = above;
        place_window(&window, pool, 2, position);
        count = window.counts[2] == pool->axes[2].taps ? count_alike(pool, position) : 1;
        float *y = pool->y.data + (line * width + position) * pool->y.row_stride;
        int64_t i = 0, size = count * pool->channels;
        for (; i + WIDE <= size; i += WIDE)
            pool_strip(reducer, &window, i, CHAINS, VECTOR_LANES, y);
        for (; i < size; i += VECTOR_LANES)
            pool_strip(reducer, &window, i, 1, size - i, y);
    }
}

static void pool_line(const Pool *pool, int64_t line) {
    if (pool->averages)
        pool_line_with(FORMULA_ADD, pool, line);
    else
        pool_line_with(FORMULA_MAX, pool, line);
}

VECTOR_INLINE void resample_row(const float *x, const int64_t *indices, const float *weights,
                                int64_t taps, int64_t inner, float *y) {
    if (inner == 1) {
        float sum = weights[0] * x[indices[0]];
        for (int64_t t = 1; t < taps; t++)
            sum += weights[t] * x[indices[t]];
        *y = sum;
        return;
    }
    const float *first = x + indices[0] * inner, *second = x + indices[taps > 1] * inner;
    float first_weight = weights[0], second_weight = weights[taps > 1];
    for (int64_t i = 0; i < inner; i += VECTOR_LANES) {
        Vector sum = first_weight * vector_load_up_to(first + i, inner - i);
        if (taps > 1)
            sum += second_weight * vector_load_up_to(second + i, inner - i);
        for (int64_t t = 2; t < taps; t++)
            sum += weights[t] * vector_load_up_to(x + indices[t] * inner + i, inner - i);
        vector_store_up_to(y + i, sum, inner - i);
    }
}

VECTOR_INLINE void resample_with(const Resample *job, int64_t taps, int64_t begin, int64_t end) {
    int64_t inner = job->inner, j = begin % job->output;
    const float *x = job->x + begin / job->output * job->input * inner;
    for (int64_t row = begin; row < end; row++) {
        resample_row(x, job->indices + j * taps, job->weights + j * taps, taps, inner,
                     job->y + row * inner);
        if (++j == job->output) {
            j = 0;
            x += job->input * inner;
        }
    }
}

static void resample(const Resample *job, int64_t begin, int64_t end) {
    if (job->taps == 2)
        resample_with(job, 2, begin, end);
    else
        resample_with(job, job->taps, begin, end);
}

const ReduceKernels KERNEL(reduce_kernels) = {reduce, pool_line, resample};
