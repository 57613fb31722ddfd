#include "verify/attempt.h"

#include "base/budget.h"
#include "base/text.h"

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

/* By name, as the nodes of a function's body have no operator yet. */
static bool has_no_loop(void *user, Graph *graph) {
    (void)user;
    GRAPH_EACH_NODE (node, graph)
        if (node_subgraph(node, 0) && !string_equal(node->op_type, "If"))
            return false;
    return true;
}

/* A model without loops ends, and a large one takes many steps inside its products. */
static int64_t steps_for(const Model *model) {
    bool ends = graph_visit(model->graph, has_no_loop, NULL);
    LIST_EACH (function, &model->functions)
        ends &= graph_visit((*function)->body, has_no_loop, NULL);
    return ends ? INT64_MAX : MAX_VERIFIED_STEPS + model->node_count;
}

static bool make(Attempts *attempts, bool (*work)(void *user, const Monitor *monitor),
                 Attempt *attempt) {
    Budget budget = {steps_for(attempt->model), MAX_VERIFIED_BYTES,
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
