#include "kernels/normalize.h"

#include "base/integer.h"
#include "kernels/share.h"

#include <math.h>

static void normalize_share(const void *job, Share share, const Workers *workers) {
    enum { CACHED_ELEMENTS = 2048, LEAST_ROWS = 4 };
    const Normalize *normalize = job;
    int64_t block = integer_round_up(CACHED_ELEMENTS / normalize->columns + 1, LEAST_ROWS);
    for (int64_t row = share.begin; row < share.end; row += block) {
        int64_t end = integer_min(row + block, share.end);
        KERNEL_SELECT(normalize_kernels, workers->isa)->rows(normalize, row, end);
        share_finish(&normalize->y, workers->isa, row, end - row, normalize->columns);
    }
}

void normalize_run(const Normalize *normalize, const Workers *workers) {
    share_out(workers, normalize->rows, 2 * normalize->rows * normalize->columns, normalize_share,
              normalize);
}

/* The pixels are taken in parts that are read twice from the nearest cache. */
static int64_t part_pixels(const Moments *moments) {
    enum { PART_ELEMENTS = 8192, LEAST_PIXELS = 64 };
    return integer_max(PART_ELEMENTS / moments->channels, LEAST_PIXELS);
}

static int64_t part_count(const Moments *moments) {
    return integer_ceil_divide(moments->pixels, part_pixels(moments));
}

static int64_t pixels_in(const Moments *moments, int64_t part) {
    return integer_min(part_pixels(moments), moments->pixels - part * part_pixels(moments));
}

/* For each part of each image, the channels' means and then their sums of squares. */
size_t moments_scratch_size(const Moments *moments) {
    return (size_t)(moments->images * part_count(moments) * 2 * moments->channels) * sizeof(float);
}

static void measure_parts(const void *job, Share share, const Workers *workers) {
    const Moments *m = job;
    int64_t parts = part_count(m);
    for (int64_t unit = share.begin; unit < share.end; unit++) {
        int64_t pixel = unit / parts * m->pixels + unit % parts * part_pixels(m);
        float *means = (float *)workers->scratch + unit * 2 * m->channels;
        KERNEL_SELECT(normalize_kernels, workers->isa)
            ->columns((Matrix){m->x + pixel * m->pixel_stride, m->pixel_stride, 1},
                      pixels_in(m, unit % parts), m->channels, means, means + m->channels);
    }
}

/* `partial` and the results begin at the group's first channel in one image. */
static void merge_group(const Moments *m, const float *partial, float *means, float *factors) {
    int64_t width = m->channels / m->groups, parts = part_count(m);
    double origin = partial[0], sum = 0, squares = 0;
    for (int64_t part = 0; part < parts; part++, partial += 2 * m->channels) {
        double pixels = (double)pixels_in(m, part);
        for (int64_t i = 0; i < width; i++) {
            double distance = partial[i] - origin;
            sum += pixels * distance;
            squares += pixels * distance * distance + partial[m->channels + i];
        }
    }
    double count = (double)(m->pixels * width), shift = sum / count;
    double factor = 1 / sqrt(squares / count - shift * shift + m->epsilon);
    for (int64_t i = 0; i < width; i++) {
        means[i] = (float)(origin + shift);
        factors[i] = (float)factor;
    }
}

void moments_run(const Moments *m, const Workers *workers) {
    int64_t parts = part_count(m);
    share_out(workers, m->images * parts, m->images * m->pixels * m->channels, measure_parts, m);
    for (int64_t image = 0; image < m->images; image++) {
        const float *partial = (float *)workers->scratch + image * parts * 2 * m->channels;
        for (int64_t first = 0; first < m->channels; first += m->channels / m->groups)
            merge_group(m, partial + first, m->means + image * m->channels + first,
                        m->factors + image * m->channels + first);
    }
}
