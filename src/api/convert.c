#include "api/adaptation.h"
#include "api/command.h"
#include "api/write.h"

static void warn_of_lost_defaults(Job *job, const Model *model) {
    int count = 0;
    LIST_EACH (input, &model->graph->inputs) {
        count += (*input)->fallback != NULL;
    }
    if (count)
        report_warn(&job->report,
                    "TFLite has no optional inputs, so the %d with an initializer must now be "
                    "given; --freeze-inputs makes them constants",
                    count);
}

static bool convert(Job *job, const void *argument) {
    const gimbal_convert_job *arguments = argument;
    AdaptRequest request = {&arguments->model, arguments->output, arguments->backend,
                            arguments->channels_last};
    const Backend *backend = NULL;
    bool is_tflite = arguments->output && string_has_suffix(arguments->output, ".tflite");
    if (arguments->fp16 && !is_tflite)
        return job_misuse(job, "--fp16 is for a .tflite output; for ONNX, use optimize --fp16");
    Model *original = job_load_to_adapt(job, &request, &backend);
    if (!original)
        return false;
    if (is_tflite)
        warn_of_lost_defaults(job, original);
    /* The readers of other formats leave a Transpose at every change of layout. */
    bool stays = original->origin && !backend && !arguments->channels_last;
    const Model *model = stays ? original : job_adapt(job, original, backend, false);
    job->writing.half_weights = arguments->fp16;
    return model && job_write_verified(job, original, model, arguments->output);
}

static const gimbal_option convert_options[] = {
    MODEL_OPERAND(gimbal_convert_job),
    OUTPUT_OPTION(gimbal_convert_job),
    BACKEND_OPTION(gimbal_convert_job, false, "adapt to this in place of the format's own backend"),
    CHANNELS_LAST_OPTION(gimbal_convert_job),
    {"fp16", GIMBAL_OPTION_FLAG, offsetof(gimbal_convert_job, fp16),
     .help = "store the weights of a .tflite output as float16"},
    {0},
};

const Command command_convert = {
    .about = {"convert", "write a model in another format, and verify the result",
              "Writes a model in the format that the output's suffix names, adapted to it. Between "
              ".onnx and .onnxtxt the graph stays as it is. The written file is read back and "
              "compared with the original; if they differ, nothing is written.",
              "gimbal convert model.onnx -o model.onnxtxt"},
    .options = convert_options,
    .groups = OPTIONS_TRANSFORMING | OPTIONS_REWRITING | OPTIONS_STREAMING,
    .job_size = sizeof(gimbal_convert_job),
    .run = convert,
};

const gimbal_result *gimbal_convert(const gimbal_convert_job *job, const gimbal_options *options) {
    return command_call(&command_convert, job, options);
}
