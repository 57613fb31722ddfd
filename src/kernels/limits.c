#include "kernels/limits.h"

#include "base/monitor.h"
#include "kernels/reduce.h"

#include <math.h>

enum { TRIALS = 3, ROUNDS = 500000, PAST_ANY_CACHE = 128 << 20 };

typedef struct Trial {
    Isa isa;
    double operations[THREAD_POOL_MAX_SIZE];
    float results[THREAD_POOL_MAX_SIZE];
} Trial;

static void run_arithmetic(void *job, int64_t task, int thread) {
    (void)thread;
    Trial *trial = job;
    trial->operations[task] =
        KERNEL_SELECT(limit_kernels, trial->isa)->multiply_add(ROUNDS, &trial->results[task]);
}

Limits limits_measure(const Workers *workers, Arena *arena) {
    Arena *scratch = arena_create(arena);
    int threads = thread_pool_size(workers->pool);
    Trial trial = {.isa = workers->isa};
    int64_t count = PAST_ANY_CACHE / sizeof(float);
    Reduce sum = {FORMULA_ADD, 1, count,        1, ARENA_ARRAY(scratch, float, count),
                  0,           1, trial.results};
    Workers readers = *workers;
    readers.scratch = arena_reserve(scratch, reduce_scratch_size(&sum), 1);
    Limits limits = {0};
    for (int i = 0; i < TRIALS; i++) {
        double start = clock_seconds();
        thread_pool_run(workers->pool, threads, run_arithmetic, &trial);
        double middle = clock_seconds();
        reduce_run(&sum, &readers);
        limits.bytes = fmax(limits.bytes, PAST_ANY_CACHE / (clock_seconds() - middle));
        limits.flops = fmax(limits.flops, threads * trial.operations[0] / (middle - start));
    }
    arena_destroy(scratch);
    return limits;
}
