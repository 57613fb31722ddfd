#include "kernels/reduce.h"

#include "base/integer.h"
#include "kernels/share.h"

/* A long reduction is cut into parts whatever the number of threads, which thus never changes the
 * result. A part is read from the nearest caches in all its strips of columns. */
static int64_t part_length(const Reduce *reduce) {
    enum { PART_ELEMENTS = 8192, LEAST_TERMS = 16 };
    return integer_max(PART_ELEMENTS / reduce->inner, LEAST_TERMS);
}

static int64_t part_count(const Reduce *reduce) {
    return integer_ceil_divide(reduce->count, part_length(reduce));
}

size_t reduce_scratch_size(const Reduce *reduce) {
    int64_t parts = part_count(reduce);
    return parts == 1 ? 0 : (size_t)(reduce->outer * parts * reduce->inner) * sizeof(float);
}

static void reduce_outers(const void *job, Share share, const Workers *workers) {
    const Reduce *r = job;
    const ReduceKernels *kernels = KERNEL_SELECT(reduce_kernels, workers->isa);
    if (r->inner == 1) {
        kernels->reduce(r->reducer, false, r->x + share.begin * r->outer_stride,
                        share.end - share.begin, r->count, r->outer_stride, r->y + share.begin);
        return;
    }
    for (int64_t outer = share.begin; outer < share.end; outer++)
        kernels->reduce(r->reducer, true, r->x + outer * r->outer_stride, r->count, r->inner,
                        r->stride, r->y + outer * r->inner);
}

static void reduce_parts(const void *job, Share share, const Workers *workers) {
    const Reduce *whole = job;
    int64_t parts = part_count(whole), length = part_length(whole);
    for (int64_t unit = share.begin; unit < share.end; unit++) {
        Reduce part = *whole;
        int64_t start = unit % parts * length;
        part.x += unit / parts * whole->outer_stride + start * whole->stride;
        part.count = integer_min(length, whole->count - start);
        part.y = (float *)workers->scratch + unit * whole->inner;
        reduce_outers(&part, (Share){0, 1}, workers);
    }
}

void reduce_run(const Reduce *reduce, const Workers *workers) {
    Reduce last = *reduce;
    int64_t parts = part_count(reduce);
    if (parts > 1) {
        share_out(workers, reduce->outer * parts, reduce->outer * reduce->count * reduce->inner,
                  reduce_parts, reduce);
        last.x = workers->scratch;
        last.count = parts;
        last.stride = reduce->inner;
        last.outer_stride = parts * reduce->inner;
    }
    share_out(workers, last.outer, last.outer * last.count * last.inner, reduce_outers, &last);
}

static void pool_lines(const void *job, Share share, const Workers *workers) {
    const Pool *pool = job;
    Isa isa = workers->isa;
    int64_t width = pool->axes[2].output;
    for (int64_t line = share.begin; line < share.end; line++) {
        KERNEL_SELECT(reduce_kernels, isa)->pool(pool, line);
        share_finish(&pool->y, isa, line * width, width, pool->channels);
    }
}

void pool_run(const Pool *pool, const Workers *workers) {
    const ConvolutionAxis *axes = pool->axes;
    int64_t lines = pool->batch * axes[0].output * axes[1].output;
    int64_t reads = lines * axes[2].output * pool->channels * axes[2].taps;
    share_out(workers, lines, reads, pool_lines, pool);
}

static void resample_rows(const void *job, Share share, const Workers *workers) {
    KERNEL_SELECT(reduce_kernels, workers->isa)->resample(job, share.begin, share.end);
}

void resample_run(const Resample *resample, const Workers *workers) {
    int64_t rows = resample->outer * resample->output;
    share_out(workers, rows, rows * resample->inner, resample_rows, resample);
}
