/* The order of the stages, by a beam search: of all ways to run so many stages, those that have
 * needed the least memory go on. */
#include "export/memory.h"

#include "base/integer.h"

#include <stdlib.h>

enum { WIDEST_BEAM = 48 };
static const int64_t most_work = 400000000;

typedef LIST(int) Numbers;

typedef struct Tenant {
    int64_t room;
    int use_count; /* one more for an output, which is never freed */
    bool is_input;
    Numbers writers, readers;
} Tenant;

typedef struct Task {
    Numbers arrays, overwritable, followers;
    int predecessor_count;
} Task;

/* Some stages, in an order in which they can run. */
typedef struct Prefix {
    const struct Prefix *parent;
    int stage;
    int64_t peak, live;
    uint64_t hash; /* of the set of stages */
    int *waiting;  /* for each stage, its predecessors that have not run; -1 once it has */
    int *uses;     /* for each array, those that are still to come */
    int arrival;
} Prefix;

typedef LIST(Prefix) Prefixes;

typedef struct Search {
    Program *program;
    Arena *arena;
    Task *tasks;
    LIST(Tenant) tenants;
    Table numbers;
} Search;

static int tenant_number(Search *search, const Array *array) {
    int *number = table_get_pointer(&search->numbers, array);
    if (!number) {
        number = *table_pointer_slot(&search->numbers, array) =
            ARENA_COPY(search->arena, int, &search->tenants.count, 1);
        LIST_PUSH(search->arena, &search->tenants,
                  (Tenant){program_room(search->program, array), array->role == ARRAY_OUTPUT,
                           .is_input = array->role == ARRAY_INPUT});
    }
    return *number;
}

static void follow(Search *search, const Numbers *earlier, int stage) {
    LIST_EACH (number, earlier) {
        if (*number == stage)
            continue;
        LIST_PUSH(search->arena, &search->tasks[*number].followers, stage);
        search->tasks[stage].predecessor_count++;
    }
}

/* Only a state is written after it has been read; other arrays with several writers have a part
 * for each. */
static void add_task(Search *search, int number) {
    const Stage *stage = &search->program->stages.items[number];
    Task *task = &search->tasks[number];
    Arrays arrays = stage_arrays(stage, search->arena);
    LIST_EACH (array, &arrays) {
        int own = tenant_number(search, *array);
        Tenant *tenant = &search->tenants.items[own];
        tenant->use_count++;
        LIST_PUSH(search->arena, &task->arrays, own);
        if (stage_may_overwrite(search->program, stage, *array))
            LIST_PUSH(search->arena, &task->overwritable, own);
        LIST_EACH (step, &stage->steps) {
            if (arrays_hold(&(*step)->reads, *array)) {
                follow(search, &tenant->writers, number);
                LIST_PUSH(search->arena, &tenant->readers, number);
            }
            if (arrays_hold(&(*step)->writes, *array) && (*array)->role == ARRAY_STATE)
                follow(search, &tenant->readers, number);
            if (arrays_hold(&(*step)->writes, *array))
                LIST_PUSH(search->arena, &tenant->writers, number);
        }
    }
}

/* The figures of the longer prefix, whose tables are not yet filled in. */
static Prefix extend(const Search *search, const Prefix *prefix, int stage) {
    const Task *task = &search->tasks[stage];
    int64_t during = prefix->live, freed = 0, shared = 0;
    LIST_EACH (array, &task->arrays) {
        const Tenant *tenant = &search->tenants.items[*array];
        during += prefix->uses[*array] == tenant->use_count && !tenant->is_input ? tenant->room : 0;
        freed += prefix->uses[*array] == 1 ? tenant->room : 0;
    }
    LIST_EACH (array, &task->overwritable)
        shared = prefix->uses[*array] == 1 ? search->tenants.items[*array].room : shared;
    uint64_t mark = (uint64_t)(stage + 1) * UINT64_C(0x9E3779B97F4A7C15);
    return (Prefix){prefix, stage, integer_max(prefix->peak, during - shared), during - freed,
                    .hash = prefix->hash + (mark ^ mark >> 29) * mark};
}

static Prefix *adopt(const Search *search, const Prefix *candidate, Arena *tables) {
    Prefix *prefix = ARENA_COPY(search->arena, Prefix, candidate, 1);
    prefix->waiting =
        ARENA_COPY(tables, int, prefix->parent->waiting, search->program->stages.count);
    prefix->uses = ARENA_COPY(tables, int, prefix->parent->uses, search->tenants.count);
    prefix->waiting[prefix->stage] = -1;
    LIST_EACH (follower, &search->tasks[prefix->stage].followers)
        prefix->waiting[*follower]--;
    LIST_EACH (array, &search->tasks[prefix->stage].arrays)
        prefix->uses[*array]--;
    return prefix;
}

static int compare_prefixes(const void *left, const void *right) {
    const Prefix *a = left, *b = right;
    if (a->peak != b->peak)
        return a->peak < b->peak ? -1 : 1;
    return a->live != b->live ? (a->live < b->live ? -1 : 1) : a->arrival - b->arrival;
}

/* Replaces the beam by the best prefixes that are one stage longer, and returns their count. */
static int advance(const Search *search, const Prefix **beam, int count, int width, Arena *tables) {
    Prefixes candidates = {0};
    for (int i = 0; i < count; i++) {
        for (int stage = 0; stage < search->program->stages.count; stage++) {
            if (beam[i]->waiting[stage])
                continue;
            Prefix candidate = extend(search, beam[i], stage);
            candidate.arrival = candidates.count;
            LIST_PUSH(tables, &candidates, candidate);
        }
    }
    if (candidates.items)
        qsort(candidates.items, (size_t)candidates.count, sizeof(Prefix), compare_prefixes);
    count = 0;
    LIST_EACH (candidate, &candidates) {
        bool is_new = count < width;
        for (int i = 0; is_new && i < count; i++)
            is_new = beam[i]->hash != candidate->hash;
        if (is_new)
            beam[count++] = adopt(search, candidate, tables);
    }
    return count;
}

static Prefix start_search(Search *search) {
    int count = search->program->stages.count;
    for (int number = 0; number < count; number++)
        add_task(search, number);
    Prefix empty = {.waiting = ARENA_ARRAY(search->arena, int, count),
                    .uses = ARENA_ARRAY(search->arena, int, search->tenants.count)};
    for (int number = 0; number < count; number++)
        empty.waiting[number] = search->tasks[number].predecessor_count;
    for (int number = 0; number < search->tenants.count; number++) {
        empty.uses[number] = search->tenants.items[number].use_count;
        empty.live +=
            search->tenants.items[number].is_input ? search->tenants.items[number].room : 0;
    }
    return empty;
}

void program_order_stages(Program *program) {
    int count = program->stages.count;
    int width = (int)integer_min(WIDEST_BEAM, most_work / (4 * (int64_t)count * count + 1));
    if (!width)
        return;
    Arena *arena = arena_create(program->pool.arena),
          *tables[] = {arena_create(arena), arena_create(arena)};
    Search search = {program, arena, ARENA_ARRAY(arena, Task, count), .numbers = {.arena = arena}};
    Prefix empty = start_search(&search);
    const Prefix *beam[WIDEST_BEAM] = {&empty};
    for (int length = 0, size = 1; length < count; length++) {
        arena_reset(tables[length % 2]);
        size = advance(&search, beam, size, width, tables[length % 2]);
    }
    program_find_lifetimes(program);
    if (beam[0]->peak < program_peak(program)) {
        const Stage *before = ARENA_COPY(arena, Stage, program->stages.items, count);
        for (const Prefix *prefix = beam[0]; prefix->parent; prefix = prefix->parent)
            program->stages.items[--count] = before[prefix->stage];
    }
    arena_destroy(arena);
}
