#include "runtime/session.h"

#include "evaluate/runnable.h"
#include "runtime/prepare.h"
#include "runtime/profile.h"
#include "runtime/runner.h"

#include <stdatomic.h>

enum { IDLE_RUNNERS = 64 };

struct Session {
    const Graph *interface;
    Engine engine;
    uint64_t seed;
    bool repeats_draws;
    atomic_uint_fast64_t runs;
    /* A run takes a runner out and puts it back. No lock is held, which a fork could leave shut. */
    _Atomic(Runner *) idle[IDLE_RUNNERS];
};

static void destroy_runners(void *resource) {
    Session *session = resource;
    for (int i = 0; i < IDLE_RUNNERS; i++)
        if (session->idle[i])
            arena_destroy(runner_arena(session->idle[i]));
}

Session *session_create(const Model *model, const SessionOptions *options, Arena *arena,
                        Error *error) {
    Isa isa = ISA_PORTABLE;
    if (!model_check_runnable(model, error) || !isa_choose(&isa, error))
        return NULL;
    const Model *prepared = model_prepare(model, options, arena, error);
    if (!prepared)
        return NULL;
    Session *session = ARENA_NEW(arena, Session);
    session->interface = model->graph;
    session->engine = (Engine){
        prepared,
        weights_create(model->arena, arena),
        {.isa = isa,
         .pool = options->pool ? options->pool : thread_pool_create(options->threads, arena),
         .cache_size = core_cache_size()}};
    session->seed = options->seed;
    session->repeats_draws = options->repeats_draws;
    arena_defer(arena, destroy_runners, session);
    return session;
}

/* The runner is below `arena` while it is out, so that it is freed if memory runs out. */
static Runner *take_runner(Session *session, Arena *arena) {
    for (int i = 0; i < IDLE_RUNNERS; i++) {
        Runner *runner = session->idle[i] ? atomic_exchange(&session->idle[i], NULL) : NULL;
        if (runner) {
            arena_move(runner_arena(runner), arena);
            return runner;
        }
    }
    return runner_create(&session->engine, arena_create(arena));
}

static void return_runner(Session *session, Runner *runner) {
    arena_move(runner_arena(runner), NULL);
    for (int i = 0; i < IDLE_RUNNERS; i++) {
        Runner *none = NULL;
        if (atomic_compare_exchange_strong(&session->idle[i], &none, runner))
            return;
    }
    arena_destroy(runner_arena(runner));
}

static void locate_file(const void *model, Error *error) {
    model_locate(model, error);
}

static bool serve(Session *session, Request request) {
    if (!graph_check_inputs(session->interface, request.inputs, request.arena, request.error))
        return false;
    uint64_t run = session->repeats_draws ? 0 : session->runs++;
    request.interpreter.seed = session->seed + run * 0x9E3779B97F4A7C15U;
    Runner *runner = take_runner(session, request.arena);
    Place place = {.locate = locate_file, .subject = session->interface->model};
    arena_enter_place(&place);
    bool done = runner_run(runner, &request);
    arena_leave_place(&place);
    return_runner(session, runner);
    return done;
}

bool session_run(Session *session, const Tensor *const *inputs, const Tensor **outputs,
                 const Monitor *monitor, Arena *arena, Error *error) {
    return serve(session, (Request){inputs, outputs, {.monitor = monitor}, NULL, arena, error});
}

int session_threads(const Session *session) {
    return thread_pool_size(session->engine.workers.pool);
}

const char *session_isa(const Session *session) {
    return isa_name(session->engine.workers.isa);
}

bool session_profile(Session *session, const Tensor *const *inputs, int repeats, Profile *profile,
                     const Monitor *monitor, Arena *arena, Error *error) {
    Profiler *profiler = profiler_create(profile, arena);
    Observer observer = profiler_observer(profiler);
    const Tensor **outputs = ARENA_ARRAY(arena, const Tensor *, session->interface->outputs.count);
    bool done = true;
    for (int i = 0; i < repeats && done; i++) {
        Arena *results = arena_create(arena);
        done = serve(session,
                     (Request){inputs, outputs, {.monitor = monitor}, &observer, results, error});
        arena_destroy(results);
        profiler_end_run(profiler);
    }
    if (done)
        profiler_finish(profiler, &session->engine.workers);
    return done;
}
