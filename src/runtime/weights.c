#include "runtime/weights.h"

#include "base/file.h"
#include "base/table.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

/* Releasing fewer pages takes longer than it is worth. */
enum { LEAST_RELEASED = 64 << 10 };

struct Weights {
    /* The process in which a thread is using the forms, or 0. A mutex would stay shut in a child
     * that was forked meanwhile. */
    _Atomic(pid_t) holder;
    const Arena *files;
    Table forms; /* in a root arena, as the session's belongs to no thread */
};

static void destroy_forms(void *resource) {
    const Weights *weights = resource;
    arena_destroy(weights->forms.arena);
}

Weights *weights_create(const Arena *files, Arena *arena) {
    Weights *weights = ARENA_NEW(arena, Weights);
    weights->files = files;
    arena_defer(arena, destroy_forms, weights);
    return weights;
}

static void unlock(void *resource) {
    Weights *weights = *(Weights **)resource;
    if (weights)
        weights->holder = 0;
}

/* The lock is held until the returned arena ends, as it also does if memory runs out. */
static Arena *lock(Weights *weights, Arena *scratch) {
    Arena *held = arena_create(scratch);
    pid_t own = getpid(), holder = 0;
    Weights **locked = ARENA_NEW(held, Weights *);
    arena_defer(held, unlock, (void *)locked);
    while (!atomic_compare_exchange_strong(&weights->holder, &holder, own)) {
        if (holder == own) {
            nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
            holder = 0;
        }
    }
    *locked = weights;
    /* The parent's thread may have left the forms half changed, so they are left to the old plans.
     */
    if (holder != 0 || !weights->forms.arena) {
        weights->forms = (Table){.arena = arena_create(NULL)};
        arena_start_on_small_pages(weights->forms.arena);
    }
    return held;
}

const void *weights_find(Weights *weights, const WeightsKey *key, const void *argument,
                         Bytes source, Arena *scratch) {
    Arena *held = lock(weights, scratch);
    const void *form = table_get(&weights->forms, key, sizeof *key);
    if (!form) {
        form = key->derive(argument, weights->forms.arena);
        *table_slot(&weights->forms, key, sizeof *key) = (void *)form;
        if (source.size >= LEAST_RELEASED)
            file_release(weights->files, source);
    }
    arena_destroy(held);
    return form;
}
