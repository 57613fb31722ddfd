#include "kernels/normalize.h"

#include "base/integer.h"
#include "kernels/share.h"

typedef struct Job {
    const Normalize *normalize;
    Isa isa;
} Job;

static void normalize_share(const void *argument, Share share, int number) {
    enum { CACHED_ELEMENTS = 2048, LEAST_ROWS = 4 };
    (void)number;
    const Job *job = argument;
    const Normalize *normalize = job->normalize;
    int64_t block = integer_round_up(CACHED_ELEMENTS / normalize->columns + 1, LEAST_ROWS);
    for (int64_t row = share.begin; row < share.end; row += block) {
        int64_t end = integer_min(row + block, share.end);
        KERNEL_SELECT(normalize_kernels, job->isa)->rows(normalize, row, end);
        share_finish(&normalize->y, job->isa, row, end - row, normalize->columns);
    }
}

void normalize_run(const Normalize *normalize, const Workers *workers) {
    share_out(workers, normalize->rows, 2 * normalize->rows * normalize->columns, normalize_share,
              &(Job){normalize, workers->isa});
}
