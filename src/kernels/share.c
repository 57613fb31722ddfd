#include "kernels/share.h"

#include "base/integer.h"

enum { LEAST_ELEMENTS = 4096 };

typedef struct Sharing {
    ShareWork work;
    const Workers *workers;
    const void *job;
    int64_t units, count;
} Sharing;

static void run_share(void *argument, int64_t task, int thread) {
    (void)thread;
    const Sharing *sharing = argument;
    Share share = {sharing->units * task / sharing->count,
                   sharing->units * (task + 1) / sharing->count};
    sharing->work(sharing->job, share, sharing->workers);
}

void share_out(const Workers *workers, int64_t units, int64_t elements, ShareWork work,
               const void *job) {
    int64_t most = integer_min(units, elements / LEAST_ELEMENTS);
    Sharing sharing = {work, workers, job, units,
                       integer_clamp(most, 1, thread_pool_size(workers->pool))};
    if (sharing.count == 1)
        work(job, (Share){0, units}, workers);
    else
        thread_pool_run(workers->pool, sharing.count, run_share, &sharing);
}

void share_finish(const Destination *y, Isa isa, int64_t row, int64_t rows, int64_t columns) {
    if (!y->tail)
        return;
    Matrix operands[TAIL_MAX_INPUTS];
    Destination part = destination_from(*y, row, 1, 0, operands);
    tail_run(part.tail, isa, operands, rows, columns, part.data, part.row_stride);
}
