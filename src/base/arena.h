/* All memory comes from a tree of arenas, and destroying one frees everything below it.
 *
 * Allocation never returns NULL: when memory runs out, control returns to the innermost
 * arena_guard of the thread, whose caller destroys its root. So nothing between checks or leaks.
 * One thread at a time may use an arena, and creating or destroying a child uses the parent. */
#pragma once

#include "base/error.h"

#include <stddef.h>

typedef struct Arena Arena;

/* `parent` is NULL for a root. */
Arena *arena_create(Arena *parent);
void arena_destroy(Arena *arena);

/* Frees the contents and children, and leaves the arena ready for reuse. */
void arena_reset(Arena *arena);

/* The same, but it keeps memory enough to do again what it did since, without allocating. */
void arena_recycle(Arena *arena);

/* Moves `arena` below another parent, or makes it a root. */
void arena_move(Arena *arena, Arena *parent);

/* For an arena, and its later children, whose memory is all filled at once while a user waits.
 * Large items otherwise get huge pages, which a virtual machine's host may take long to find. Here
 * they start on small ones, which the system may join later. */
void arena_start_on_small_pages(Arena *arena);

/* `count` zeroed items, aligned to 16 bytes, or to 64 from 256 bytes up. */
__attribute__((returns_nonnull)) void *arena_allocate(Arena *arena, size_t count, size_t size);

/* The same without zeroing, for large buffers that are about to be filled. */
__attribute__((returns_nonnull)) void *arena_reserve(Arena *arena, size_t count, size_t size);

/* `source` may be NULL when `count` is 0. */
void *arena_copy(Arena *arena, const void *source, size_t count, size_t size);

#define ARENA_NEW(arena, Item) ((Item *)arena_allocate(arena, 1, sizeof(Item)))
#define ARENA_ARRAY(arena, Item, count) ((Item *)arena_allocate(arena, count, sizeof(Item)))
#define ARENA_COPY(arena, Item, items, count)                                                      \
    ((Item *)arena_copy(arena, items, count, sizeof(Item)))

/* Calls `release(resource)` when the arena is reset or destroyed, newest first; or at once, if
 * there is no memory to note it. */
void arena_defer(Arena *arena, void (*release)(void *resource), void *resource);

/* Calls `visit` for each resource that the arena is to release with `release`. */
void arena_visit_deferred(const Arena *arena, void (*release)(void *resource),
                          void (*visit)(void *user, void *resource), void *user);

/* The same for the arena and all below it. */
void arena_visit_deferred_below(const Arena *arena, void (*release)(void *resource),
                                void (*visit)(void *user, void *resource), void *user);

const Arena *arena_root(const Arena *arena);

/* Returns `work(argument)`, or false with "out of memory" if an allocation inside it failed.
 * Every entry to the library, and every task that allocates on another thread, runs in one. */
bool arena_guard(bool (*work)(void *argument), void *argument, Error *error);

/* Runs `work`, but leaves it and returns false as soon as it would hold more than `bytes` in
 * arenas, or asks for a large item that the system does not have. */
bool arena_run_within(size_t bytes, void (*work)(void *argument), void *argument);

/* What the thread is working on. If a large item is refused, which its input is to blame for, each
 * open place adds itself to the guard's error, from the innermost out. */
typedef struct Place {
    void (*locate)(const void *subject, Error *error);
    const void *subject;
    const struct Place *outer;
} Place;

void arena_enter_place(Place *place);
void arena_leave_place(const Place *place);

/* For a failed allocation by another library: unwinds to the innermost guard. */
_Noreturn void arena_out_of_memory(void);
