#include "verify/attempt.h"

#include "base/budget.h"

typedef struct Attempt {
    Executor executor;
    const Model *model;
    Arena *arena;
    Error *error;
    void *prepared;
    const Tensor *const *inputs, **outputs;
} Attempt;

static bool prepare(void *user, const Monitor *monitor) {
    Attempt *attempt = user;
    Executor *executor = &attempt->executor;
    executor->monitor = monitor;
    attempt->prepared = executor->prepare(executor, attempt->model, attempt->arena, attempt->error);
    return attempt->prepared;
}

static bool run(void *user, const Monitor *monitor) {
    Attempt *attempt = user;
    Executor *executor = &attempt->executor;
    executor->monitor = monitor;
    return executor->run(executor, attempt->prepared, attempt->inputs, attempt->outputs,
                         attempt->arena, attempt->error);
}

static bool make(Attempts *attempts, bool (*work)(void *user, const Monitor *monitor),
                 Attempt *attempt) {
    Budget budget = {MAX_VERIFIED_STEPS + attempt->model->node_count, MAX_VERIFIED_BYTES,
                     .monitor = attempts->executor->monitor};
    bool done = attempts->is_bounded ? budget_run(&budget, work, attempt, attempt->error)
                                     : work(attempt, budget.monitor);
    attempts->is_over_budget = budget.is_spent;
    if (budget.is_spent)
        error_note(attempt->error, "on inputs given with --input there is no such limit");
    return done;
}

void *attempt_prepare(Attempts *attempts, const Model *model, Arena *arena, Error *error) {
    Attempt attempt = {*attempts->executor, model, arena, .error = error};
    return make(attempts, prepare, &attempt) ? attempt.prepared : NULL;
}

const Tensor **attempt_run(Attempts *attempts, const Model *model, void *prepared,
                           const Tensor *const *inputs, Arena *arena, Error *error) {
    const Tensor **outputs = ARENA_ARRAY(arena, const Tensor *, model->graph->outputs.count);
    Attempt attempt = {*attempts->executor, model, arena, error, prepared, inputs, outputs};
    return make(attempts, run, &attempt) ? outputs : NULL;
}
