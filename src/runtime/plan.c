#include "runtime/plan.h"

static void *address_of(const Operand *operand, const Execution *execution) {
    const Buffer *buffer = operand->buffer;
    if (!buffer)
        return NULL;
    if (buffer->kind == BUFFER_WORKING)
        return execution->workspace + buffer->place + operand->offset;
    const void *base =
        buffer->kind == BUFFER_CONSTANT ? buffer->data : execution->externals[buffer->place];
    return operand->offset ? (char *)base + operand->offset : (void *)base;
}

Destination sink_destination(const Sink *sink, void *const *data, Matrix *inputs) {
    if (!sink)
        return (Destination){0};
    for (int i = 0; i < sink->input_count; i++) {
        inputs[i] = sink->inputs[i];
        inputs[i].data = data[sink->operand + 1 + i];
    }
    return (Destination){data[sink->operand], sink->row_stride, sink->tail, inputs};
}

bool plan_run(const Plan *plan, const Execution *execution) {
    enum { WORK_BETWEEN_CHECKS = 1 << 26 };
    Matrix inputs[TAIL_MAX_INPUTS];
    Call call = execution->call;
    call.data = execution->addresses;
    call.execution = execution;
    double work = 0;
    LIST_EACH (step, &plan->steps) {
        double start = execution->seconds ? clock_seconds() : 0;
        for (int i = 0; i < step->operands.count; i++)
            execution->addresses[i] = address_of(&step->operands.items[i], execution);
        call.y = sink_destination(step->sink, call.data, inputs);
        if (!step->kind->run(step->job, &call))
            return false;
        if (execution->seconds)
            execution->seconds[step - plan->steps.items] += clock_seconds() - start;
        work += step->flops + step->bytes;
        if (work < WORK_BETWEEN_CHECKS)
            continue;
        work = 0;
        if (!monitor_continue(call.interpreter->monitor, call.error))
            return false;
    }
    return true;
}
