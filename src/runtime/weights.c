#include "runtime/weights.h"

#include <stdatomic.h>
#include <string.h>
#include <xxhash.h>

enum { BUCKETS = 1024 };

/* Entries are only ever added, each at the head of its bucket. */
typedef struct Entry {
    struct Entry *next;
    WeightsKey key;
    const void *form;
    Arena *arena;
} Entry;

struct Weights {
    _Atomic(Entry *) buckets[BUCKETS];
};

static void destroy_entries(void *resource) {
    Weights *weights = resource;
    for (int i = 0; i < BUCKETS; i++) {
        for (Entry *entry = weights->buckets[i], *next = NULL; entry; entry = next) {
            next = entry->next;
            arena_destroy(entry->arena);
        }
    }
}

Weights *weights_create(Arena *arena) {
    Weights *weights = ARENA_NEW(arena, Weights);
    arena_defer(arena, destroy_entries, weights);
    return weights;
}

static const Entry *find_entry(const Entry *entry, const WeightsKey *key) {
    while (entry && memcmp(&entry->key, key, sizeof *key) != 0)
        entry = entry->next;
    return entry;
}

const void *weights_find(Weights *weights, const WeightsKey *key, const void *argument,
                         Arena *scratch) {
    _Atomic(Entry *) *bucket = &weights->buckets[XXH3_64bits(key, sizeof *key) % BUCKETS];
    Entry *head = *bucket;
    const Entry *found = find_entry(head, key);
    if (found)
        return found->form;
    Arena *arena = arena_create(scratch);
    Entry *entry = ARENA_NEW(arena, Entry);
    *entry = (Entry){head, *key, key->derive(argument, arena), arena};
    arena_move(arena, NULL);
    while (!atomic_compare_exchange_weak(bucket, &entry->next, entry)) {
        found = find_entry(entry->next, key);
        if (found) {
            arena_destroy(arena);
            return found->form;
        }
    }
    return entry->form;
}
