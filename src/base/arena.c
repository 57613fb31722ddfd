#include "base/arena.h"

#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CACHE_LINE = 64,
    FIRST_BLOCK = 4096,
    LARGEST_BLOCK = 32 << 20,
    HUGE_PAGE = 2 << 20,
    LEAST_POPULATED = 32 << 10,
};

/* AddressSanitizer sees an overrun only where each item is an allocation of its own. */
#ifdef __SANITIZE_ADDRESS__
#define SHARE_BLOCKS false
#else
#define SHARE_BLOCKS true
#endif

/* Sits in the first cache line of its memory. */
typedef struct Block {
    struct Block *next;
    size_t size;
    void *allocation;
} Block;

typedef struct Deferred {
    struct Deferred *next;
    void (*release)(void *resource);
    void *resource;
} Deferred;

struct Arena {
    Arena *parent, *children, *previous, *next;
    Block *blocks;
    Deferred *deferred;
    char *current;
    size_t used, capacity;
    size_t total; /* of all blocks; shared ones grow with it, so a large arena has huge pages */
    bool starts_small;
};

#define UNBOUNDED ((size_t)PTRDIFF_MAX / 2)

typedef enum Exit { EXIT_DONE, EXIT_NO_MEMORY, EXIT_TOO_LARGE } Exit;

typedef struct Guard {
    jmp_buf exit;
    size_t room;  /* for more blocks */
    Exit pending; /* how the last guard inside this one was left */
    Error *error; /* NULL if the caller goes on without the work */
    const Place *place;
} Guard;

/* Part of the thread's call stack rather than state: it is NULL between calls to the library. */
static _Thread_local Guard *innermost_guard;

void arena_enter_place(Place *place) {
    if (innermost_guard) {
        place->outer = innermost_guard->place;
        innermost_guard->place = place;
    }
}

void arena_leave_place(const Place *place) {
    if (innermost_guard)
        innermost_guard->place = place->outer;
}

/* Comes before the unwinding, since places lie on the stack. */
static void blame_places(Guard *guard) {
    const Place *place = guard->place;
    guard->place = NULL; /* locating may itself run out of memory */
    error_set(guard->error, "out of memory");
    for (; place; place = place->outer)
        place->locate(place->subject, guard->error);
}

static _Noreturn void leave_guard(Exit reason) {
    if (!innermost_guard)
        abort();
    if (reason == EXIT_TOO_LARGE && innermost_guard->error)
        blame_places(innermost_guard);
    longjmp(innermost_guard->exit, (int)reason);
}

void arena_out_of_memory(void) {
    bool passes_on = innermost_guard && innermost_guard->pending;
    leave_guard(passes_on ? innermost_guard->pending : EXIT_NO_MEMORY);
}

static Exit run_guarded(Guard *guard, void (*work)(void *argument), void *argument) {
    innermost_guard = guard;
    switch (setjmp(guard->exit)) {
    case EXIT_DONE:
        work(argument);
        return EXIT_DONE;
    case EXIT_TOO_LARGE:
        return EXIT_TOO_LARGE;
    default:
        return EXIT_NO_MEMORY;
    }
}

/* What the work takes also counts against the guard around it. */
static Exit run_within(size_t bytes, void (*work)(void *argument), void *argument, Error *error) {
    Guard here, *outer = innermost_guard;
    size_t room = here.room = outer && outer->room < bytes ? outer->room : bytes;
    here.pending = EXIT_DONE;
    here.error = error;
    here.place = NULL;
    Exit exit = run_guarded(&here, work, argument);
    innermost_guard = outer;
    if (outer)
        outer->room += here.room - room;
    return exit;
}

typedef struct Task {
    bool (*work)(void *argument);
    void *argument;
    bool is_done;
} Task;

static void run_task(void *user) {
    Task *task = user;
    task->is_done = task->work(task->argument);
}

bool arena_guard(bool (*work)(void *argument), void *argument, Error *error) {
    Task task = {work, argument, false};
    Exit exit = run_within(UNBOUNDED, run_task, &task, error);
    if (innermost_guard)
        innermost_guard->pending = exit;
    return exit ? error_set(error, "out of memory") : task.is_done;
}

bool arena_run_within(size_t bytes, void (*work)(void *argument), void *argument) {
    Exit exit = run_within(bytes, work, argument, NULL);
    if (exit == EXIT_NO_MEMORY)
        arena_out_of_memory();
    return exit == EXIT_DONE;
}

void arena_move(Arena *arena, Arena *parent) {
    if (arena->previous)
        arena->previous->next = arena->next;
    else if (arena->parent)
        arena->parent->children = arena->next;
    if (arena->next)
        arena->next->previous = arena->previous;
    arena->parent = parent;
    arena->previous = NULL;
    arena->next = parent ? parent->children : NULL;
    if (arena->next)
        arena->next->previous = arena;
    if (parent)
        parent->children = arena;
}

Arena *arena_create(Arena *parent) {
    Arena *arena = calloc(1, sizeof *arena);
    if (!arena)
        arena_out_of_memory();
    arena_move(arena, parent);
    arena->starts_small = parent && parent->starts_small;
    return arena;
}

void arena_start_on_small_pages(Arena *arena) {
    arena->starts_small = true;
}

void arena_reset(Arena *arena) {
    while (arena->children)
        arena_destroy(arena->children);
    while (arena->deferred) {
        Deferred deferred = *arena->deferred;
        free(arena->deferred);
        arena->deferred = deferred.next;
        deferred.release(deferred.resource);
    }
    while (arena->blocks) {
        Block *block = arena->blocks;
        arena->blocks = block->next;
        if (innermost_guard)
            innermost_guard->room += block->size;
        free(block->allocation);
    }
    arena->current = NULL;
    arena->used = arena->capacity = arena->total = 0;
}

void arena_destroy(Arena *arena) {
    if (!arena)
        return;
    arena_reset(arena);
    arena_move(arena, NULL);
    free(arena);
}

static char *add_block(Arena *arena, size_t size) {
    bool huge = size >= HUGE_PAGE && !arena->starts_small;
    Guard *guard = innermost_guard;
    if (size > (guard ? guard->room : UNBOUNDED))
        leave_guard(EXIT_TOO_LARGE);
    /* glibc maps a block with so wide an alignment anew each time, while it hands a plain one out
     * again. So the large outputs of one run would never lie in the pages of the last. */
    size_t slack = huge ? HUGE_PAGE : 0;
    void *allocation = NULL;
    if (posix_memalign(&allocation, CACHE_LINE, size + CACHE_LINE + slack))
        leave_guard(size > LARGEST_BLOCK ? EXIT_TOO_LARGE : EXIT_NO_MEMORY);
    if (guard)
        guard->room -= size;
    void *memory = (char *)allocation + (huge ? -(uintptr_t)allocation % HUGE_PAGE : 0);
#ifdef MADV_HUGEPAGE
    /* Faulting in small pages costs more than filling them. */
    if (huge)
        madvise(memory, size, MADV_HUGEPAGE);
#endif
    Block *block = memory;
    *block = (Block){arena->blocks, size, allocation};
    arena->blocks = block;
    arena->total += size;
    return (char *)memory + CACHE_LINE;
}

void arena_recycle(Arena *arena) {
    bool is_one_block = arena->current && !arena->blocks->next;
    if (is_one_block && !arena->children && !arena->deferred) {
        arena->used = 0;
        return;
    }
    size_t needed = is_one_block ? arena->capacity : 2 * arena->total;
    arena_reset(arena);
    if (SHARE_BLOCKS && needed) {
        arena->current = add_block(arena, needed);
        arena->capacity = needed;
    }
}

static char *find_room(Arena *arena, size_t bytes) {
    size_t grown = FIRST_BLOCK;
    while (grown <= arena->total && grown < LARGEST_BLOCK)
        grown *= 2;
    size_t alignment = bytes >= 256 ? CACHE_LINE : 16;
    size_t start = (arena->used + alignment - 1) & ~(alignment - 1);
    if (!SHARE_BLOCKS || start + bytes >= arena->capacity) {
        if (!SHARE_BLOCKS || bytes > grown / 2)
            return add_block(arena, bytes);
        arena->current = add_block(arena, grown);
        arena->capacity = grown;
        start = 0;
    }
    arena->used = start + bytes;
    return arena->current + start;
}

/* One call is cheaper than a fault for each page. */
static void populate(char *memory, size_t size) {
#if defined(MADV_POPULATE_WRITE) && defined(MADV_HUGEPAGE)
    size_t before = (uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
    if (madvise(memory - before, before + size, MADV_POPULATE_WRITE) == 0)
        madvise(memory - before, before + size, MADV_HUGEPAGE);
#else
    (void)memory;
    (void)size;
#endif
}

void *arena_reserve(Arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes))
        arena_out_of_memory();
    char *memory = find_room(arena, bytes);
    if (arena->starts_small && bytes >= LEAST_POPULATED)
        populate(memory, bytes);
    return memory;
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    void *memory = arena_reserve(arena, count, size);
    return memset(memory, 0, count * size);
}

void *arena_copy(Arena *arena, const void *source, size_t count, size_t size) {
    void *memory = arena_reserve(arena, count, size);
    return count ? memcpy(memory, source, count * size) : memory;
}

void arena_defer(Arena *arena, void (*release)(void *resource), void *resource) {
    Deferred *deferred = malloc(sizeof *deferred);
    if (!deferred) {
        release(resource);
        arena_out_of_memory();
    }
    *deferred = (Deferred){arena->deferred, release, resource};
    arena->deferred = deferred;
}

void arena_visit_deferred(const Arena *arena, void (*release)(void *resource),
                          void (*visit)(void *user, void *resource), void *user) {
    for (const Deferred *deferred = arena->deferred; deferred; deferred = deferred->next)
        if (deferred->release == release)
            visit(user, deferred->resource);
}

void arena_visit_deferred_below(const Arena *arena, void (*release)(void *resource),
                                void (*visit)(void *user, void *resource), void *user) {
    arena_visit_deferred(arena, release, visit, user);
    for (const Arena *child = arena->children; child; child = child->next)
        arena_visit_deferred_below(child, release, visit, user);
}

const Arena *arena_root(const Arena *arena) {
    while (arena->parent)
        arena = arena->parent;
    return arena;
}
