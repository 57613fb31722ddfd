#include "api/command.h"
#include "api/inputs.h"
#include "api/load.h"
#include "api/page.h"
#include "api/session.h"
#include "base/integer.h"
#include "report/tensors.h"
#include "report/timing.h"
#include "stream/stream.h"

enum { FEWEST_RUNS = 3, MOST_PROFILED_RUNS = 20 };

static const double default_seconds = 1;

typedef struct Bench {
    Job *job;
    Session *session;
    const Tensor **inputs, **outputs;
    Arena *results;
    Stream *stream; /* of a model with state, with the inputs that are none */
    const Tensor **frames;
} Bench;

static bool time_run(Bench *bench, double *seconds) {
    Job *job = bench->job;
    double start = clock_seconds();
    arena_reset(bench->results);
    bool done = bench->stream ? stream_run(bench->stream, bench->frames, bench->outputs,
                                           &job->monitor, job->error)
                              : session_run(bench->session, bench->inputs, bench->outputs,
                                            &job->monitor, bench->results, job->error);
    *seconds = clock_seconds() - start;
    return done && monitor_continue(&job->monitor, job->error);
}

static bool time_runs(Bench *bench, int64_t wanted, Timing *timing) {
    if (!time_run(bench, &timing->first_seconds))
        return false;
    double start = clock_seconds();
    for (double fraction = 0; fraction < 1 || (!wanted && timing->runs.count < FEWEST_RUNS);) {
        double seconds = 0;
        if (!time_run(bench, &seconds))
            return false;
        LIST_PUSH(bench->job->arena, &timing->runs, seconds);
        fraction = wanted ? timing->runs.count / (double)wanted
                          : (clock_seconds() - start) / default_seconds;
        if (wanted)
            monitor_progress(&bench->job->monitor, "timing", fraction);
    }
    return true;
}

/* Drawn sizes are small, which is rarely what a timing is wanted for. */
static bool draws_sizes(const Graph *graph, const Tensor *const *given) {
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        if (!given[i] && !input->fallback && !type_is_static(&input->type))
            return true;
    }
    return false;
}

static void start_stream(Bench *bench, const Model *model) {
    Arena *arena = bench->job->arena;
    bench->stream = stream_create(bench->session, model, arena);
    const Graph *interface = stream_interface(bench->stream);
    bench->frames = ARENA_ARRAY(arena, const Tensor *, interface->inputs.count);
    for (int i = 0, shown = 0; shown < interface->inputs.count; i++)
        if (model->graph->inputs.items[i] == interface->inputs.items[shown])
            bench->frames[shown++] = bench->inputs[i];
}

static bool measure(Job *job, const void *argument) {
    const gimbal_bench_job *arguments = argument;
    double start = clock_seconds();
    const Model *model = job_load(job, &arguments->model, job->arena);
    Bench bench = {job, .session = model ? job_open_session(job, model, job->arena) : NULL};
    Timing timing = {.load_seconds = clock_seconds() - start};
    if (!bench.session || !(bench.inputs = job_inputs(job, model)))
        return false;
    if (!job_has_inputs(job) && draws_sizes(model->graph, bench.inputs))
        report_warn(
            &job->report,
            "symbolic sizes were given small values; --set, --shape or --input chooses them");
    if (!job_draw_inputs(job, model, bench.inputs))
        return false;
    bench.outputs = ARENA_ARRAY(job->arena, const Tensor *, model->graph->outputs.count);
    bench.results = arena_create(job->arena);
    if (model->streaming)
        start_stream(&bench, model);
    if (!time_runs(&bench, arguments->runs, &timing))
        return job_blame_run(job, model, bench.inputs);
    if (arguments->profile || job->options.html) {
        Profile profile = {0};
        if (!session_profile(bench.session, bench.inputs,
                             (int)integer_min(timing.runs.count, MOST_PROFILED_RUNS), &profile,
                             &job->monitor, job->arena, job->error))
            return job_blame(job, model);
        report_profile(&job->report, &profile);
    }
    job_show(job, "model", model);
    report_inputs(&job->report, model->graph, bench.inputs, !job_has_inputs(job));
    report_timing(&job->report, bench.session, &timing);
    return true;
}

static const gimbal_option bench_options[] = {
    MODEL_OPERAND(gimbal_bench_job),
    {"runs", GIMBAL_OPTION_COUNT, offsetof(gimbal_bench_job, runs), "N",
     .help = "how many runs to time (default: as many as fit in a second)"},
    {"profile", GIMBAL_OPTION_FLAG, offsetof(gimbal_bench_job, profile),
     .help = "give each step's time, GFLOP/s and GB/s beside the machine's limits"},
    {0},
};

const Command command_bench = {
    .about = {"bench", "time a model",
              "Times repeated runs of a model, after a first one that plans it. Inputs that "
              "--input does not give are seeded random ones.",
              "gimbal bench model.onnx --set batch=1 --threads 2 --profile"},
    .options = bench_options,
    .groups =
        OPTIONS_LOADING | OPTIONS_RUNNING | OPTIONS_REWRITING | OPTIONS_STREAMING | OPTIONS_SHOWING,
    .job_size = sizeof(gimbal_bench_job),
    .run = measure,
};

const gimbal_result *gimbal_bench(const gimbal_bench_job *job, const gimbal_options *options) {
    return command_call(&command_bench, job, options);
}
