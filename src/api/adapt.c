#include "api/adaptation.h"
#include "api/command.h"
#include "api/write.h"

static bool adapt(Job *job, const void *argument) {
    const gimbal_adapt_job *arguments = argument;
    if (!arguments->backend)
        return job_misuse(job, "adapt needs a backend");
    AdaptRequest request = {&arguments->model, arguments->output, arguments->backend,
                            arguments->channels_last};
    const Backend *backend = NULL;
    Model *original = job_load_to_adapt(job, &request, &backend);
    const Model *model = original ? job_adapt(job, original, backend, true) : NULL;
    return model && job_write_verified(job, original, model, arguments->output);
}

static const gimbal_option adapt_options[] = {
    MODEL_OPERAND(gimbal_adapt_job),
    OUTPUT_OPTION(gimbal_adapt_job),
    BACKEND_OPTION(gimbal_adapt_job, true, "a built-in backend such as nhwc, or a YAML file"),
    CHANNELS_LAST_OPTION(gimbal_adapt_job),
    {0},
};

const Command command_adapt = {
    .about = {"adapt", "fit a model to a backend's operators and layouts",
              "Decomposes the operators that a backend lacks, casts to the types that it has, and "
              "chooses layouts over the whole graph for the fewest bytes moved. It says why each "
              "remaining Transpose is there. The written file is read back and compared with the "
              "original; if they differ, nothing is written.",
              "gimbal adapt model.onnx --backend nhwc --channels-last -o nhwc.onnx"},
    .options = adapt_options,
    .groups = OPTIONS_TRANSFORMING | OPTIONS_REWRITING | OPTIONS_STREAMING,
    .job_size = sizeof(gimbal_adapt_job),
    .run = adapt,
};

const gimbal_result *gimbal_adapt(const gimbal_adapt_job *job, const gimbal_options *options) {
    return command_call(&command_adapt, job, options);
}
