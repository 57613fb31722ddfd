#include "runtime/compose.h"

#include "base/integer.h"
#include "base/table.h"
#include "kernels/share.h"
#include "runtime/steps/steps.h"

#include <stdlib.h>
#include <string.h>

/* In bytes. A list of shorter runs would be too large a part of the traffic; longer ones are cut,
 * so that threads can share them. */
enum { SHORTEST_RUN = 128, LONGEST_RUN = 16384, LARGEST_COPY = 1 << 28 };

/* Consecutive bytes, at offsets in their buffers. */
typedef struct Run {
    int64_t target, source, size;
    Buffer *from; /* NULL for zeros */
    int operand;  /* that stands for `from`, once the run is in a step */
} Run;

typedef LIST(Run) Runs;

static bool is_zero(const Buffer *buffer) {
    static const char zeros[16];
    return buffer->kind == BUFFER_CONSTANT && buffer->size <= sizeof zeros &&
           !memcmp(buffer->data, zeros, buffer->size);
}

static bool moves_long_runs(const Step *step) {
    const Copy *copy = step_as_copy(step);
    const NestLoop *inner = copy ? nest_inner(&copy->nest, 0) : NULL;
    return inner && !inner->table && inner->strides[0] == 1 &&
           (inner->strides[1] == 1 || is_zero(step->operands.items[1].buffer)) &&
           inner->size * (int64_t)copy->item_size >= SHORTEST_RUN && step->bytes <= LARGEST_COPY;
}

typedef struct Fate {
    bool stays;
    bool is_sorted;
    Runs contents; /* of one that goes: where its bytes come from */
} Fate;

static Fate *fate_of(Table *fates, const Buffer *buffer) {
    void **slot = table_pointer_slot(fates, buffer);
    if (!*slot)
        *slot =
            ARENA_COPY(fates->arena, Fate, (&(Fate){.stays = buffer->kind != BUFFER_WORKING}), 1);
    return *slot;
}

static int compare_targets(const void *a, const void *b) {
    int64_t first = ((const Run *)a)->target, second = ((const Run *)b)->target;
    return (first > second) - (first < second);
}

/* The run of the sorted contents that holds this offset. */
static const Run *find_run(const Runs *contents, int64_t offset) {
    int low = 0;
    for (int high = contents->count; high - low > 1;) {
        int middle = low + (high - low) / 2;
        *(contents->items[middle].target <= offset ? &low : &high) = middle;
    }
    return &contents->items[low];
}

/* Adds the run, traced back through its source if that goes. */
static void add_run(Runs *runs, Run run, const Fate *source, Arena *arena) {
    while (run.size > 0) {
        Run part = run;
        if (!source->stays) {
            const Run *earlier = find_run(&source->contents, run.source);
            part.from = earlier->from;
            part.source = earlier->source + run.source - earlier->target;
            part.size = integer_min(run.size, earlier->target + earlier->size - run.source);
        }
        part.size = integer_min(part.size, LONGEST_RUN);
        LIST_PUSH(arena, runs, part);
        run = (Run){run.target + part.size, run.source + part.size, run.size - part.size, run.from,
                    0};
    }
}

static void add_runs(Runs *runs, const Step *step, Fate *source, Arena *arena) {
    if (!source->stays && !source->is_sorted)
        qsort(source->contents.items, (size_t)source->contents.count, sizeof(Run), compare_targets);
    source->is_sorted = true;
    const Copy *copy = step_as_copy(step);
    const Operand *to = &step->operands.items[0], *from = &step->operands.items[1];
    int64_t size = (int64_t)copy->item_size, length = nest_inner(&copy->nest, 0)->size;
    for (int64_t row = 0, rows = nest_size(&copy->nest) / length; row < rows; row++) {
        int64_t offsets[NEST_OPERANDS] = {0};
        nest_locate_row(&copy->nest, row, offsets);
        Run run = {to->offset + offsets[0] * size, from->offset + offsets[1] * size, length * size,
                   is_zero(from->buffer) ? NULL : from->buffer, 0};
        add_run(runs, run, source, arena);
    }
}

typedef struct Moving {
    const Runs *runs;
    void *const *data;
} Moving;

static void move_runs(const void *argument, Share share, const Workers *workers) {
    (void)workers;
    const Moving *moving = argument;
    for (const Run *run = moving->runs->items + share.begin; run < moving->runs->items + share.end;
         run++) {
        char *target = (char *)moving->data[0] + run->target;
        if (run->from)
            memcpy(target, (const char *)moving->data[run->operand] + run->source,
                   (size_t)run->size);
        else
            memset(target, 0, (size_t)run->size);
    }
}

static bool run_composed(const void *job, const Call *call) {
    const Runs *runs = job;
    int64_t elements = runs->count * runs->items[0].size / (int64_t)sizeof(float);
    share_out(&call->workers, runs->count, elements, move_runs, &(Moving){runs, call->data});
    return true;
}

static const StepKind composed_step = {.name = "composed copy", .run = run_composed};

static Step compose(const Step *last, Fate *source, Arena *arena, Arena *scratch) {
    Runs runs = {0};
    add_runs(&runs, last, source, scratch);
    runs.items = ARENA_COPY(arena, Run, runs.items, runs.count);
    Step step = {&composed_step, ARENA_COPY(arena, Runs, &runs, 1), .nodes = last->nodes,
                 .bytes = last->bytes};
    LIST_PUSH(arena, &step.operands, (Operand){.buffer = last->operands.items[0].buffer});
    LIST_EACH (run, &runs) {
        run->operand = step.operands.count - 1;
        while (run->operand >= 0 && step.operands.items[run->operand].buffer != run->from)
            run->operand--;
        if (run->operand >= 0)
            continue;
        run->operand = step.operands.count;
        LIST_PUSH(arena, &step.operands, (Operand){.buffer = run->from});
    }
    return step;
}

static void drop_unread_copies(Plan *plan) {
    plan_find_lifetimes(plan);
    int kept = 0;
    for (int number = 0; number < plan->steps.count; number++) {
        const Step *step = &plan->steps.items[number];
        const Buffer *target = step_as_copy(step) ? step->operands.items[0].buffer : NULL;
        if (!target || target->kind != BUFFER_WORKING || target->last > number)
            plan->steps.items[kept++] = *step;
    }
    plan->steps.count = kept;
}

void plan_compose_copies(Plan *plan, Arena *arena, Arena *scratch) {
    drop_unread_copies(plan);
    Table fates = {.arena = scratch};
    LIST_EACH (step, &plan->steps) {
        /* A Concat may be made from a part of itself that is already in place. */
        bool moves = moves_long_runs(step) &&
                     step->operands.items[0].buffer != step->operands.items[1].buffer;
        LIST_EACH (operand, &step->operands) {
            if (operand->buffer && !moves)
                fate_of(&fates, operand->buffer)->stays = true;
        }
    }
    int kept = 0;
    LIST_EACH (step, &plan->steps) {
        bool moves = moves_long_runs(step);
        Fate *target = moves ? fate_of(&fates, step->operands.items[0].buffer) : NULL;
        Fate *source = moves ? fate_of(&fates, step->operands.items[1].buffer) : NULL;
        if (moves && !target->stays) {
            add_runs(&target->contents, step, source, scratch);
            target->is_sorted = false;
        } else {
            plan->steps.items[kept++] =
                moves && !source->stays ? compose(step, source, arena, scratch) : *step;
        }
    }
    plan->steps.count = kept;
}
