#include "kernels/lookup.h"

#include "base/integer.h"
#include "kernels/share.h"

static void rank_rows(const void *what, Share share, const Workers *workers) {
    KERNEL_SELECT(lookup_kernels, workers->isa)->rank(what, share.begin, share.end);
}

void ranking_run(const Ranking *ranking, const Workers *workers) {
    share_out(workers, ranking->rows, ranking->rows * ranking->columns, rank_rows, ranking);
}

static void warp_points(const void *what, Share share, const Workers *workers) {
    enum { CACHED_POINTS = 64 };
    const Warp *warp = what;
    for (int64_t begin = share.begin, end = 0; begin < share.end; begin = end) {
        int64_t image = begin / warp->points;
        end =
            integer_min(integer_min(begin + CACHED_POINTS, (image + 1) * warp->points), share.end);
        KERNEL_SELECT(lookup_kernels, workers->isa)->warp(warp, image, begin, end);
        share_finish(&warp->y, workers->isa, begin, end - begin, warp->channels);
    }
}

void warp_run(const Warp *warp, const Workers *workers) {
    int64_t points = warp->batch * warp->points;
    share_out(workers, points, 4 * points * warp->channels, warp_points, warp);
}
