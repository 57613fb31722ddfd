#include "verify/executor.h"

#include "evaluate/interpreter.h"
#include "evaluate/runnable.h"

static void *prepare(const Executor *executor, const Model *model, Arena *arena, Error *error) {
    (void)executor, (void)arena;
    return model_check_runnable(model, error) ? model->graph : NULL;
}

static bool run(const Executor *executor, void *prepared, const Tensor *const *inputs,
                const Tensor **outputs, Arena *arena, Error *error) {
    Interpreter interpreter = {.monitor = executor->monitor, .seed = executor->seed};
    return graph_check_inputs(prepared, inputs, arena, error) &&
           interpret_graph(&interpreter, prepared, inputs, outputs, arena, error);
}

Executor executor_interpreter(uint64_t seed, const Monitor *monitor) {
    return (Executor){prepare, run, seed, monitor, NULL};
}
