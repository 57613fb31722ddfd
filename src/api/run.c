#include "api/command.h"
#include "api/inputs.h"
#include "api/load.h"
#include "api/session.h"
#include "api/write.h"
#include "formats/formats.h"
#include "report/tensors.h"
#include "stream/stream.h"

static bool save_outputs(Job *job, const Graph *graph, const Tensor *const *outputs,
                         const char *path) {
    NamedTensors named = {0};
    for (int i = 0; i < graph->outputs.count; i++)
        LIST_PUSH(job->arena, &named, (NamedTensor){graph->outputs.items[i].name, outputs[i]});
    return tensors_write(path, &named, job->arena, job->error);
}

/* The inputs span the whole axis, and so do the outputs. */
static const Tensor **run_in_pulses(Job *job, Session *session, const Model *model,
                                    const Tensor *const *inputs) {
    const Graph *whole = model->streaming->whole->graph;
    const Tensor **outputs = ARENA_ARRAY(job->kept, const Tensor *, whole->outputs.count);
    if (!stream_run_whole(stream_create(session, model, job->arena), inputs, outputs, &job->monitor,
                          job->error)) {
        job_blame(job, model);
        return NULL;
    }
    for (int i = 0; i < whole->outputs.count; i++)
        outputs[i] = tensor_copy(job->kept, outputs[i]);
    job_give_outputs(job, whole, outputs);
    return outputs;
}

static bool run(Job *job, const void *argument) {
    const gimbal_run_job *arguments = argument;
    if (!job_check_not_model(job, arguments->output, &arguments->model) ||
        (arguments->output && !job_check_writable(job, arguments->output)))
        return false;
    const Model *loaded = job_load(job, &arguments->model, job->arena);
    Session *session = loaded ? job_open_session(job, loaded, job->arena) : NULL;
    const Model *model = session && job->options.pulse ? loaded->streaming->whole : loaded;
    const Tensor **inputs = session ? job_inputs(job, model) : NULL;
    if (!inputs)
        return false;
    if (!job_has_inputs(job) || job->draws_missing_inputs) {
        if (!job_draw_inputs(job, model, inputs))
            return false;
        report_inputs(&job->report, model->graph, inputs, !job_has_inputs(job));
    }
    const Tensor **outputs =
        (job->options.pulse ? run_in_pulses : job_run_session)(job, session, loaded, inputs);
    if (!outputs)
        return false;
    report_outputs(&job->report, model->graph, outputs);
    return !arguments->output || save_outputs(job, model->graph, outputs, arguments->output);
}

static const gimbal_option run_options[] = {
    MODEL_OPERAND(gimbal_run_job),
    {"output", GIMBAL_OPTION_TEXT, offsetof(gimbal_run_job, output), "FILE",
     "save the outputs as .npz, or a single one as .npy or .pb", .letter = 'o'},
    {0},
};

const Command command_run = {
    .about = {"run", "run a model on the CPU",
              "Runs a model once and shows its outputs. Without --input, the inputs are seeded "
              "random ones.",
              "gimbal run model.onnx --input inputs.npz --output outputs.npz"},
    .options = run_options,
    .groups = OPTIONS_LOADING | OPTIONS_RUNNING | OPTIONS_REWRITING | OPTIONS_STREAMING,
    .job_size = sizeof(gimbal_run_job),
    .run = run,
};

const gimbal_result *gimbal_run(const gimbal_run_job *job, const gimbal_options *options) {
    return command_call(&command_run, job, options);
}
