/* Depth-first execution. In a run of stages, each step computes a line of its result only when a
 * later one needs it, so what passes between them shrinks to a ring of a few lines. The index
 * expressions say which lines those are. The run's result may take the place of the lines of its
 * source that have been used up. */
#include "export/memory.h"

#include "base/integer.h"

enum { LONGEST_RUN = 24, MOST_LINES = 1 << 15 };

/* For each line of a step, the lines of one array that it reads. */
typedef struct Need {
    Array *array;
    int64_t *lowest; /* of this line and all later ones */
    int64_t *highest;
} Need;

typedef struct Liner {
    Step *step;
    int axis;      /* of its result, along which its lines follow each other */
    int loop;      /* along that axis */
    int64_t count; /* of those; 0 if it cannot go by lines */
    LIST(Need) needs;
} Liner;

typedef struct Trial {
    Program *program;
    const Liner *liners;
    int begin, count;
    Arena *arena;
    int64_t done[LONGEST_RUN], rings[LONGEST_RUN];
    Stage stage;
} Trial;

/* The step's variables, with `line` for the one along its lines. */
static void variables_at(Pool *pool, const Liner *liner, Dim line, Dim *variables) {
    pool_variables(pool, &liner->step->shape, variables);
    variables[liner->loop] = line;
}

static Need find_need(Program *program, const Liner *liner, const Scalar *load, Arena *arena) {
    Pool *pool = &program->pool;
    int axis = array_line_axis(load->array);
    Need need = {load->array, ARENA_ARRAY(arena, int64_t, liner->count),
                 ARENA_ARRAY(arena, int64_t, liner->count)};
    int64_t last = load->array->shape.dims[axis].constant - 1, lowest = last;
    Scalar index = {
        .kind = SCALAR_INDEX, ELEMENT_INT32, .dim_count = 1, .dims = {load->dims[axis]}};
    for (int64_t line = liner->count - 1; line >= 0; line--) {
        Dim variables[MAX_RANK];
        variables_at(pool, liner, dim_of(line), variables);
        Dim read =
            scalar_substitute(pool, scalar_make(pool, &index), variables, liner->step->shape.rank)
                ->dims[0];
        need.lowest[line] = lowest = integer_clamp(dim_lowest(read), 0, lowest);
        need.highest[line] = integer_min(dim_highest(read), last);
    }
    return need;
}

/* An output is never a ring, so whatever its layout it may follow the lines of what is read. */
static int choose_axis(const Step *step, const Scalars *loads) {
    const Scalar *target = step->target;
    LIST_EACH (load, loads) {
        int read = (*load)->array->role == ARRAY_WORKING ? array_line_axis((*load)->array) : -1;
        for (int axis = 0; target->array->role == ARRAY_OUTPUT && read >= 0 &&
                           target->dim_count > 1 && axis < target->dim_count;
             axis++)
            if (dim_loops((*load)->dims[read]) & dim_loops(target->dims[axis]))
                return axis;
    }
    return array_line_axis(target->array);
}

static Liner liner_of(Program *program, const Stage *stage, Arena *arena) {
    Liner liner = {.step = stage->steps.items[0]};
    const Scalar *target = liner.step->target;
    if (!target || stage->repeats)
        return liner;
    Scalars loads = scalar_loads(liner.step->value, arena);
    int axis = liner.axis = choose_axis(liner.step, &loads);
    liner.loop = axis < 0 ? -1 : dim_loop_number(target->dims[axis]);
    if (liner.loop < 0 || target->array->role == ARRAY_STATE ||
        target->array->shape.dims[axis].constant > MOST_LINES ||
        !dim_equal(liner.step->shape.dims[liner.loop], target->array->shape.dims[axis]))
        return liner;
    liner.count = liner.step->shape.dims[liner.loop].constant;
    LIST_EACH (load, &loads)
        if ((*load)->array->role != ARRAY_CONSTANT && array_line_axis((*load)->array) >= 0)
            LIST_PUSH(arena, &liner.needs, find_need(program, &liner, *load, arena));
    return liner;
}

static Array *result_of(const Trial *trial, int number) {
    return trial->liners[number].step->target->array;
}

/* Whether nothing outside the run touches the step's result. */
static bool is_inner(const Trial *trial, int number) {
    const Array *array = result_of(trial, number);
    return array->role == ARRAY_WORKING && array->first >= trial->begin &&
           array->last < trial->begin + trial->count;
}

/* The first line of the array that is still to be read, or else `line`. */
static int64_t oldest_needed(const Trial *trial, const Array *array, int64_t line) {
    for (int number = 0; number < trial->count; number++) {
        const Liner *reader = &trial->liners[number];
        LIST_EACH (need, &reader->needs)
            if (need->array == array && trial->done[number] < reader->count)
                line = integer_min(line, need->lowest[trial->done[number]]);
    }
    return line;
}

/* How many of a step's lines another needs for one of its own. */
static int64_t lines_needed(const Liner *writer, const Need *need, int64_t line) {
    if (writer->step->target->array != need->array)
        return 0;
    return writer->axis == array_line_axis(need->array) ? need->highest[line] + 1 : writer->count;
}

static int64_t line_bytes(const Array *array) {
    return array_bytes(array) / array->shape.dims[array_line_axis(array)].constant;
}

/* Keeps the line that is being written below those of the source that are still needed. */
static void widen_lag(Trial *trial, int64_t line) {
    Overlay *overlay = &trial->stage.overlay;
    const Array *source = overlay->source;
    int64_t used_up =
        oldest_needed(trial, source, source->shape.dims[array_line_axis(source)].constant);
    int64_t lag = (line + 1) * line_bytes(overlay->result) - used_up * line_bytes(source);
    overlay->lag = integer_round_up(integer_max(overlay->lag, lag), ARRAY_ALIGNMENT);
}

static void compute_line(Trial *trial, int number) {
    int64_t line = trial->done[number];
    LIST_EACH (need, &trial->liners[number].needs)
        for (int writer = 0; writer < number; writer++)
            while (trial->done[writer] < lines_needed(&trial->liners[writer], need, line))
                compute_line(trial, writer);
    int64_t held = line + 1 - oldest_needed(trial, result_of(trial, number), line);
    trial->rings[number] = integer_max(trial->rings[number], held);
    if (result_of(trial, number) == trial->stage.overlay.result)
        widen_lag(trial, line);
    trial->done[number]++;
    LIST_PUSH(trial->arena, &trial->stage.turns, number);
}

/* Of the steps whose results outlive the run, the one that lags most; -1 when all are done. */
static int most_behind(const Trial *trial) {
    int chosen = -1;
    for (int number = trial->count - 1; number >= 0; number--) {
        int64_t done = trial->done[number], count = trial->liners[number].count;
        if (!is_inner(trial, number) && done < count &&
            (chosen < 0 || done * trial->liners[chosen].count < trial->done[chosen] * count))
            chosen = number;
    }
    return chosen;
}

/* The last step's result, over the largest array that comes from before the run and ends in it. */
static Overlay choose_overlay(const Trial *trial) {
    Overlay overlay = {.result = result_of(trial, trial->count - 1)};
    int64_t largest = 0;
    for (const Liner *liner = trial->liners; liner < trial->liners + trial->count; liner++) {
        if (liner->step->target->array == overlay.result &&
            liner->axis != array_line_axis(overlay.result))
            return (Overlay){0};
        LIST_EACH (need, &liner->needs) {
            Array *array = need->array;
            bool is_older = array->role == ARRAY_INPUT ||
                            (array->role == ARRAY_WORKING && array->first < trial->begin);
            int64_t room = program_room(trial->program, array);
            if (is_older && array->last < trial->begin + trial->count && room > largest) {
                overlay.source = array;
                largest = room;
            }
        }
    }
    bool is_new = overlay.result->first >= trial->begin && !is_inner(trial, trial->count - 1);
    return largest && is_new && program_room(trial->program, overlay.result) ? overlay
                                                                             : (Overlay){0};
}

/* Finds the order of the lines, and gives the inner arrays their rings. */
static void run_trial(Trial *trial) {
    trial->stage.overlay = trial->program->has_overlays ? choose_overlay(trial) : (Overlay){0};
    for (int number = most_behind(trial); number >= 0; number = most_behind(trial))
        compute_line(trial, number);
    for (int number = 0; number < trial->count; number++) {
        Array *array = result_of(trial, number);
        if (is_inner(trial, number))
            array->lines = integer_max(array->lines, integer_max(trial->rings[number], 1));
    }
}

static int64_t occupied_by_run(Program *program, const Arrays *arrays, const Liner *liners,
                               int begin, int end) {
    Trial trial = {program, liners + begin, begin, end - begin,
                   .arena = arena_create(program->pool.arena)};
    run_trial(&trial);
    int64_t occupied = -overlay_saving(program, trial.stage.overlay);
    LIST_EACH (array, arrays)
        occupied +=
            (*array)->first < end && (*array)->last >= begin ? program_room(program, *array) : 0;
    for (int number = 0; number < trial.count; number++)
        result_of(&trial, number)->lines = 0;
    arena_destroy(trial.arena);
    return occupied;
}

static Stage join_run(Program *program, const Liner *liners, int begin, int end) {
    Pool *pool = &program->pool;
    Trial trial = {program, liners + begin, begin, end - begin, .arena = pool->arena};
    run_trial(&trial);
    for (const Liner *liner = trial.liners; liner < liners + end; liner++) {
        Step *step = liner->step;
        Dim variables[MAX_RANK];
        variables_at(pool, liner, program->line, variables);
        step->target = scalar_substitute(pool, step->target, variables, step->shape.rank);
        step->value = scalar_substitute(pool, step->value, variables, step->shape.rank);
        step->shape.dims[liner->loop] = dim_of(1);
        LIST_PUSH(pool->arena, &trial.stage.steps, step);
    }
    return trial.stage;
}

/* The best way to cut the stages up to some point into runs. */
typedef struct Cut {
    int64_t peak; /* never below the limit, as less is worth nothing */
    int joined;   /* how many stages it interleaves */
    int begin;    /* of the last run */
    bool is_joined;
} Cut;

static Cut *find_cuts(Program *program, const Arrays *arrays, const Liner *liners, int64_t limit,
                      Arena *arena) {
    const Stage *stages = program->stages.items;
    Cut *cuts = ARENA_ARRAY(arena, Cut, program->stages.count + 1);
    cuts[0].peak = limit;
    for (int end = 1; end <= program->stages.count; end++) {
        int64_t plain = stages[end - 1].occupied;
        cuts[end] =
            (Cut){integer_max(cuts[end - 1].peak, plain), cuts[end - 1].joined, .begin = end - 1};
        for (int begin = end - 1; begin >= 0 && liners[begin].count && end - begin <= LONGEST_RUN;
             begin--) {
            plain = integer_max(plain, stages[begin].occupied);
            if (plain <= limit || cuts[begin].peak > cuts[end].peak)
                continue;
            Cut cut = {
                integer_max(cuts[begin].peak, occupied_by_run(program, arrays, liners, begin, end)),
                cuts[begin].joined + end - begin, begin, true};
            if (cut.peak < cuts[end].peak ||
                (cut.peak == cuts[end].peak && cut.joined < cuts[end].joined))
                cuts[end] = cut;
        }
    }
    return cuts;
}

void program_interleave_lines(Program *program, int64_t limit) {
    Arrays arrays = program_find_lifetimes(program);
    if (program_peak(program) <= limit)
        return;
    Arena *arena = arena_create(program->pool.arena);
    Stages *stages = &program->stages;
    Liner *liners = ARENA_ARRAY(arena, Liner, stages->count);
    for (int number = 0; number < stages->count; number++)
        liners[number] = liner_of(program, &stages->items[number], arena);
    const Cut *cuts = find_cuts(program, &arrays, liners, limit, arena);
    int first = stages->count;
    for (int end = stages->count; end > 0; end = cuts[end].begin) {
        int begin = cuts[end].begin;
        stages->items[--first] =
            cuts[end].is_joined ? join_run(program, liners, begin, end) : stages->items[begin];
    }
    stages->items += first;
    stages->capacity = stages->count -= first;
    arena_destroy(arena);
}
