/* Places the intermediate results in one workspace. */
#include "base/integer.h"
#include "runtime/placement.h"
#include "runtime/plan.h"

enum { ALIGNMENT = 64 };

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

size_t step_scratch_size(const Step *step, const Workers *workers) {
    if (!step->kind->scratch_size)
        return 0;
    Matrix inputs[TAIL_MAX_INPUTS];
    void *data[MOST_BAND_OPERANDS] = {0};
    Call call = {data, .workers = *workers};
    call.y = sink_destination(step->sink, call.data, inputs);
    return step->kind->scratch_size(step->job, &call);
}

/* Adds the lodger of a working buffer, unless it has one. */
static void add_lodger(Lodgers *lodgers, Table *by_buffer, const Buffer *buffer) {
    if (!buffer || buffer->kind != BUFFER_WORKING || table_get_pointer(by_buffer, buffer))
        return;
    Lodger *lodger = ARENA_NEW(by_buffer->arena, Lodger);
    *lodger =
        (Lodger){(size_t)integer_round_up((int64_t)buffer->size, ALIGNMENT), buffer->first,
                 buffer->last, .may_replace = table_get_pointer(by_buffer, buffer->may_replace)};
    *table_pointer_slot(by_buffer, buffer) = lodger;
    LIST_PUSH(by_buffer->arena, lodgers, lodger);
}

void plan_place_buffers(Plan *plan, const Workers *workers, Arena *scratch) {
    plan_find_lifetimes(plan);
    Lodgers lodgers = {0};
    Table by_buffer = {.arena = scratch};
    LIST_EACH (step, &plan->steps) {
        LIST_EACH (operand, &step->operands)
            add_lodger(&lodgers, &by_buffer, operand->buffer);
        size_t scratch_size = step_scratch_size(step, workers);
        if (scratch_size > plan->scratch_size)
            plan->scratch_size = scratch_size;
        if (step->operands.count > plan->most_operands)
            plan->most_operands = step->operands.count;
    }
    plan->working_size = lodgers_place_in_turn(&lodgers, scratch);
    LIST_EACH (step, &plan->steps) {
        LIST_EACH (operand, &step->operands) {
            const Lodger *lodger = table_get_pointer(&by_buffer, operand->buffer);
            if (lodger)
                operand->buffer->place = lodger->place;
        }
    }
}
