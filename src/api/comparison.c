#include "api/comparison.h"

#include "api/inputs.h"
#include "api/load.h"
#include "api/session.h"
#include "report/figures.h"

/* A session packs a copy of the weights; past this size they are read where they lie. */
static const int64_t most_packed_bytes = INT64_C(2) << 30;

static void *prepare(const Executor *executor, const Model *model, Arena *arena, Error *error) {
    SessionOptions options = job_session_options(executor->user);
    options.no_rewrites = options.repeats_draws = true;
    options.monitor = executor->monitor;
    return session_create(model, &options, arena, error);
}

static bool run(const Executor *executor, void *session, const Tensor *const *inputs,
                const Tensor **outputs, Arena *arena, Error *error) {
    return session_run(session, inputs, outputs, executor->monitor, arena, error);
}

Tolerance job_tolerance(const Job *job) {
    return (Tolerance){job->options.atol ? *job->options.atol : TOLERANCE_DEFAULT,
                       job->options.rtol ? *job->options.rtol : TOLERANCE_DEFAULT, ELEMENT_UNKNOWN};
}

bool job_compare(Job *job, const Model *original, const Model *other, bool per_node,
                 Verification *verification) {
    VerifyOptions options = VERIFY_DEFAULTS;
    options.per_node = per_node || job->options.html;
    options.tolerance = job_tolerance(job);
    /* Those of a pulsed model are for the whole axis. */
    if (job_has_inputs(job) && !job->options.pulse && !(options.inputs = job_inputs(job, original)))
        return false;
    Executor executor = {prepare, run, job->options.seed, &job->monitor, job};
    if (figures_of(original, job->arena).weight_bytes > most_packed_bytes)
        executor = executor_interpreter(job->options.seed, &job->monitor);
    return verify_models(original, other, &options, &executor, verification, job->arena,
                         job->error) ||
           job_blame(job, original);
}
