/* Unrolls a chain into steps on bands. A result inside the chain is a window that slides down its
 * rows: those that are still needed move to its front, so only a task's first band repeats work. */
#include "base/integer.h"
#include "kernels/share.h"
#include "runtime/chain.h"

#include <string.h>

typedef struct Task {
    Plan plan;
    Buffer *scratch;
} Task;

typedef struct Schedule {
    Task *tasks;
    int count;
} Schedule;

typedef struct Running {
    const Schedule *schedule;
    const Execution *execution;
} Running;

static void run_task(void *argument, int64_t number, int thread) {
    (void)thread;
    const Running *running = argument;
    const Task *task = &running->schedule->tasks[number];
    void *addresses[MOST_BAND_OPERANDS];
    Execution execution = *running->execution;
    execution.addresses = addresses;
    execution.seconds = NULL;
    execution.call.interpreter = &(Interpreter){0}; /* only the calling thread asks the monitor */
    execution.call.workers.pool = NULL;
    execution.call.workers.scratch = execution.workspace + task->scratch->place;
    plan_run(&task->plan, &execution); /* no step with rows can fail */
}

static bool run_chain(const void *job, const Call *call) {
    const Schedule *schedule = job;
    thread_pool_run(call->workers.pool, schedule->count, run_task,
                    &(Running){schedule, call->execution});
    return true;
}

static bool run_slide(const void *job, const Call *call) {
    memmove(call->data[0], call->data[1], *(const size_t *)job);
    return true;
}

static const StepKind chain_step = {.name = "depth-first", .run = run_chain};
static const StepKind slide_step = {.name = "slide", .run = run_slide};

/* The rows of a link's result that exist, in `buffer`. */
typedef struct Held {
    Buffer *buffer;
    Share rows;
} Held;

typedef struct Scheduler {
    const Chain *chain;
    Workers workers; /* of one thread */
    Arena *arena;
    Task *task;
    int64_t image;
    Held held[MOST_LINKS];
} Scheduler;

static Band band_of(const Lines *lines, Share rows, Share *input_rows) {
    Band band = {.rows = rows.end - rows.begin};
    *input_rows = rows;
    if (!lines)
        return band;
    ConvolutionAxis axis = lines->axis;
    int64_t first = rows.begin / lines->width * axis.stride - axis.pad;
    axis.output = band.rows / lines->width;
    int64_t reach = first + (axis.output - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
    int64_t begin = integer_max(first, 0), end = integer_min(reach, axis.input);
    *input_rows = (Share){begin * lines->input_width, end * lines->input_width};
    axis.input = end - begin;
    axis.pad = begin - first;
    return (Band){band.rows, axis, lines->number, begin};
}

static Operand operand_from(const Scheduler *scheduler, int number, int position, int64_t row) {
    const Link *link = &scheduler->chain->links[number];
    Operand operand = link->step->operands.items[position];
    const Lines *lines = position == 0 ? link->step->lines : NULL;
    bool is_inner_result = position == link->step->written && number + 1 < scheduler->chain->count;
    int source = is_inner_result ? number : link->sources[position];
    if (source >= 0) {
        operand.buffer = scheduler->held[source].buffer;
        operand.offset += (row - scheduler->held[source].rows.begin) * operand.row_stride;
    } else if (lines) {
        operand.offset +=
            scheduler->image * lines->image_stride + row / lines->input_width * lines->line_stride;
    } else {
        operand.offset += (scheduler->image * link->rows + row) * operand.row_stride;
    }
    return operand;
}

static void add_band(Scheduler *scheduler, int number, Share rows) {
    const Step *whole = scheduler->chain->links[number].step;
    Share input_rows;
    Band band = band_of(whole->lines, rows, &input_rows);
    Step step = {whole->kind, whole->kind->cut(whole->job, &band, scheduler->arena),
                 .sink = whole->sink};
    step.operands.count = whole->operands.count;
    step.operands.items = ARENA_ARRAY(scheduler->arena, Operand, step.operands.count);
    for (int i = 0; i < step.operands.count; i++)
        step.operands.items[i] =
            operand_from(scheduler, number, i, i == 0 ? input_rows.begin : rows.begin);
    Task *task = scheduler->task;
    size_t scratch_size = step_scratch_size(&step, &scheduler->workers);
    task->scratch->size = scratch_size > task->scratch->size ? scratch_size : task->scratch->size;
    LIST_PUSH(scheduler->arena, &task->plan.steps, step);
}

/* Drops the rows before `needed` and makes room for the rest. */
static void slide(Scheduler *scheduler, int number, Share needed) {
    Held *held = &scheduler->held[number];
    int64_t row_size = scheduler->chain->links[number].row_size;
    if (needed.begin > held->rows.begin && needed.begin < held->rows.end) {
        size_t size = (size_t)((held->rows.end - needed.begin) * row_size);
        Operand operands[] = {{held->buffer, 0, 0},
                              {held->buffer, (needed.begin - held->rows.begin) * row_size, 0}};
        Step step = {&slide_step, ARENA_COPY(scheduler->arena, size_t, &size, 1),
                     .operands = {ARENA_COPY(scheduler->arena, Operand, operands, 2), 2, 2}};
        LIST_PUSH(scheduler->arena, &scheduler->task->plan.steps, step);
    }
    held->rows = (Share){needed.begin, integer_max(needed.end, held->rows.end)};
    size_t size = (size_t)((held->rows.end - held->rows.begin) * row_size);
    held->buffer->size = size > held->buffer->size ? size : held->buffer->size;
}

static Share hull(Share a, Share b) {
    return a.begin == a.end ? b : (Share){integer_min(a.begin, b.begin), integer_max(a.end, b.end)};
}

/* Adds the steps that give these rows of the last link. */
static void advance(Scheduler *scheduler, Share rows) {
    const Chain *chain = scheduler->chain;
    int last = chain->count - 1;
    Share needed[MOST_LINKS] = {0}, fresh[MOST_LINKS];
    needed[last] = rows;
    for (int i = last; i >= 0; i--) {
        const Link *link = &chain->links[i];
        fresh[i] =
            (Share){integer_max(needed[i].begin, scheduler->held[i].rows.end), needed[i].end};
        if (fresh[i].begin >= fresh[i].end)
            continue;
        Share input_rows;
        band_of(link->step->lines, fresh[i], &input_rows);
        for (int k = 0; k < link->step->operands.count; k++)
            if (link->sources[k] >= 0)
                needed[link->sources[k]] =
                    hull(needed[link->sources[k]], k == 0 ? input_rows : fresh[i]);
    }
    for (int i = 0; i <= last; i++) {
        if (fresh[i].begin >= fresh[i].end)
            continue;
        if (i < last)
            slide(scheduler, i, needed[i]);
        add_band(scheduler, i, fresh[i]);
    }
}

static Buffer *add_buffer(Step *step, Arena *arena) {
    Buffer *buffer = ARENA_NEW(arena, Buffer);
    LIST_PUSH(arena, &step->operands, (Operand){.buffer = buffer});
    return buffer;
}

/* `rows` of the last link, counted through all images. */
static void schedule_task(Scheduler *scheduler, Share rows) {
    const Chain *chain = scheduler->chain;
    int64_t image_rows = chain->links[chain->count - 1].rows;
    for (scheduler->image = rows.begin / image_rows; scheduler->image * image_rows < rows.end;
         scheduler->image++) {
        int64_t start = scheduler->image * image_rows,
                end = integer_min(rows.end - start, image_rows);
        for (int i = 0; i < chain->count; i++)
            scheduler->held[i].rows = (Share){0, 0};
        for (int64_t row = integer_max(rows.begin - start, 0); row < end; row += chain->band_rows)
            advance(scheduler, (Share){row, integer_min(row + chain->band_rows, end)});
    }
}

/* The step's operands are only there to keep their buffers alive. */
static void describe(Step *step, const Chain *chain, Arena *arena) {
    for (int i = 0; i < chain->count; i++) {
        const Link *link = &chain->links[i];
        step->flops += link->step->flops;
        step->bytes += link->step->bytes;
        LIST_EACH (node, &link->step->nodes) {
            LIST_PUSH(arena, &step->nodes, *node);
        }
        for (int k = 0; k < link->step->operands.count; k++) {
            Operand operand = link->step->operands.items[k];
            if (k == link->step->written)
                operand.buffer->may_replace = NULL;
            if (link->sources[k] >= 0 || (k == link->step->written && i + 1 < chain->count))
                step->bytes -= (double)operand.buffer->size;
            else
                LIST_PUSH(arena, &step->operands, operand);
        }
    }
}

Step chain_schedule(const Chain *chain, const Workers *workers, Arena *arena) {
    Schedule *schedule = ARENA_NEW(arena, Schedule);
    *schedule = (Schedule){ARENA_ARRAY(arena, Task, chain->tasks), chain->tasks};
    Step step = {.kind = &chain_step, .job = schedule};
    describe(&step, chain, arena);
    int64_t units = chain->links[chain->count - 1].step->rows / chain->unit;
    for (int number = 0; number < chain->tasks; number++) {
        Scheduler scheduler = {
            chain, {.isa = workers->isa}, arena, .task = &schedule->tasks[number]};
        scheduler.task->scratch = add_buffer(&step, arena);
        for (int i = 0; i + 1 < chain->count; i++)
            scheduler.held[i].buffer = add_buffer(&step, arena);
        Share rows = {units * number / chain->tasks * chain->unit,
                      units * (number + 1) / chain->tasks * chain->unit};
        schedule_task(&scheduler, rows);
    }
    return step;
}
