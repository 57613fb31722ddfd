/* Places the intermediate results in one workspace. Each takes the lowest gap that it fits when its
 * first step comes, so that the memory in use is small and was touched a moment ago. */
#include "base/integer.h"
#include "runtime/plan.h"

#include <string.h>

enum { ALIGNMENT = 64 };

typedef LIST(Buffer *) Buffers;

static size_t room_for(size_t size) {
    return (size_t)integer_round_up((int64_t)size, ALIGNMENT);
}

void plan_find_lifetimes(const Plan *plan) {
    for (int number = 0; number < plan->steps.count; number++) {
        LIST_EACH (operand, &plan->steps.items[number].operands) {
            if (operand->buffer)
                operand->buffer->last = number;
        }
    }
    for (int number = plan->steps.count - 1; number >= 0; number--) {
        LIST_EACH (operand, &plan->steps.items[number].operands) {
            if (operand->buffer)
                operand->buffer->first = number;
        }
    }
}

static int find_buffer(const Buffers *live, const Buffer *buffer) {
    int position = live->count - 1;
    while (position >= 0 && live->items[position] != buffer)
        position--;
    return position;
}

/* `live` is sorted by place. */
static void place_buffer(Buffers *live, Buffer *buffer, Arena *scratch) {
    const Buffer *old = buffer->may_replace;
    int position = old && old->last == buffer->first ? find_buffer(live, old) : -1;
    if (position >= 0 && old->size >= buffer->size) {
        buffer->place = old->place;
        live->items[position] = buffer;
        return;
    }
    buffer->place = 0;
    for (position = 0; position < live->count; position++) {
        const Buffer *next = live->items[position];
        if (buffer->place + buffer->size <= next->place)
            break;
        buffer->place = next->place + room_for(next->size);
    }
    LIST_PUSH(scratch, live, buffer);
    Buffer **slot = live->items + position;
    memmove(slot + 1, slot, (size_t)(live->count - 1 - position) * sizeof(Buffer *));
    *slot = buffer;
}

static void release_buffers(Buffers *live, int step) {
    int kept = 0;
    LIST_EACH (buffer, live) {
        if ((*buffer)->last > step)
            live->items[kept++] = *buffer;
    }
    live->count = kept;
}

size_t step_scratch_size(const Step *step, const Workers *workers) {
    if (!step->kind->scratch_size)
        return 0;
    Matrix inputs[TAIL_MAX_INPUTS];
    void *data[MOST_BAND_OPERANDS] = {0};
    Call call = {data, .workers = *workers};
    call.y = sink_destination(step->sink, call.data, inputs);
    return step->kind->scratch_size(step->job, &call);
}

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

void plan_place_buffers(Plan *plan, const Workers *workers, Arena *scratch) {
    plan_find_lifetimes(plan);
    Buffers live = {0};
    for (int number = 0; number < plan->steps.count; number++) {
        const Step *step = &plan->steps.items[number];
        LIST_EACH (operand, &step->operands) {
            Buffer *buffer = operand->buffer;
            if (!buffer || buffer->kind != BUFFER_WORKING || buffer->first != number)
                continue;
            place_buffer(&live, buffer, scratch);
            buffer->first = -1; /* the step may name it again */
            plan->working_size = larger(plan->working_size, buffer->place + room_for(buffer->size));
        }
        release_buffers(&live, number);
        plan->scratch_size = larger(plan->scratch_size, step_scratch_size(step, workers));
        if (step->operands.count > plan->most_operands)
            plan->most_operands = step->operands.count;
    }
}
