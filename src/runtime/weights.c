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

static void lock(Weights *weights) {
    pid_t own = getpid(), holder = 0;
    while (!atomic_compare_exchange_strong(&weights->holder, &holder, own)) {
        if (holder == own) {
            nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
            holder = 0;
        }
    }
    /* A parent's thread may have left the forms half changed, so they are left to the old plans. */
    if (holder != 0)
        weights->forms = (Table){0};
}

typedef struct Search {
    Table *forms;
    const WeightsKey *key;
    const void *argument, *form;
} Search;

static bool add_form(void *user) {
    Search *search = user;
    Table *forms = search->forms;
    if (!forms->arena) {
        forms->arena = arena_create(NULL);
        arena_start_on_small_pages(forms->arena);
    }
    search->form = search->key->derive(search->argument, forms->arena);
    *table_slot(forms, search->key, sizeof *search->key) = (void *)search->form;
    return true;
}

const void *weights_find(Weights *weights, const WeightsKey *key, const void *argument,
                         Bytes source) {
    lock(weights);
    Search search = {&weights->forms, key, argument, table_get(&weights->forms, key, sizeof *key)};
    bool is_new = !search.form;
    bool has_memory = !is_new || arena_guard(add_form, &search, &(Error){0});
    weights->holder = 0;
    if (!has_memory)
        arena_out_of_memory();
    if (is_new && source.size >= LEAST_RELEASED)
        file_release(weights->files, source);
    return search.form;
}
