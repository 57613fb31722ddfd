#include "runtime/session.h"

#include "evaluate/interpreter.h"
#include "evaluate/runnable.h"

struct Session {
    const Model *model;
    uint64_t seed;
};

Session *session_create(const Model *model, const SessionOptions *options, Arena *arena,
                        Error *error) {
    if (!model_check_runnable(model, error))
        return NULL;
    Session *session = ARENA_NEW(arena, Session);
    *session = (Session){model, options->seed};
    return session;
}

bool session_run(Session *session, const Tensor *const *inputs, const Tensor **outputs,
                 const Monitor *monitor, Arena *arena, Error *error) {
    const Graph *graph = session->model->graph;
    Interpreter interpreter = {.monitor = monitor, .seed = session->seed};
    Arena *scratch = arena_create(arena);
    bool done = graph_check_inputs(graph, inputs, scratch, error) &&
                interpret_graph(&interpreter, graph, inputs, outputs, scratch, error);
    for (int i = 0; done && i < graph->outputs.count; i++)
        outputs[i] = tensor_copy(arena, outputs[i]);
    arena_destroy(scratch);
    return done;
}

int session_threads(const Session *session) {
    (void)session;
    return 1;
}

const char *session_isa(const Session *session) {
    (void)session;
    return "portable";
}

bool session_profile(Session *session, const Tensor *const *inputs, int repeats, Profile *profile,
                     const Monitor *monitor, Arena *arena, Error *error) {
    const Tensor **outputs =
        ARENA_ARRAY(arena, const Tensor *, session->model->graph->outputs.count);
    double start = clock_seconds();
    for (int i = 0; i < repeats; i++)
        if (!session_run(session, inputs, outputs, monitor, arena, error))
            return false;
    *profile = (Profile){.seconds = (clock_seconds() - start) / repeats};
    return true;
}
