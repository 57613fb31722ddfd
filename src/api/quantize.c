#include "api/adaptation.h"
#include "api/command.h"
#include "api/inputs.h"
#include "api/load.h"
#include "api/quantization.h"
#include "api/write.h"

static bool quantize(Job *job, const void *argument) {
    const gimbal_quantize_job *arguments = argument;
    if (!job_check_output(job, arguments->output) ||
        !job_check_not_model(job, arguments->output, &arguments->model))
        return false;
    Model *original = job_load(job, &arguments->model, job->arena);
    if (!original || !job_make_channels_last(job, original, arguments->channels_last))
        return false;
    job->options.input = arguments->calibration;
    const Tensor **arrays = job_has_inputs(job) ? job_inputs(job, original) : NULL;
    return !job->error->failed && job_quantize(job, original, arguments, arrays);
}

#define FIELD(field) offsetof(gimbal_quantize_job, field)

static const gimbal_option quantize_options[] = {
    MODEL_OPERAND(gimbal_quantize_job),
    OUTPUT_OPTION(gimbal_quantize_job),
    {"calibration", GIMBAL_OPTION_LIST, FIELD(calibration), "[NAME=]FILE",
     .help = "typical inputs as .npz or .npy, with the samples along axis 0"},
    {"weights-only", GIMBAL_OPTION_FLAG, FIELD(weights_only),
     .help = "make only the weights int8, which needs no samples"},
    {"activations", GIMBAL_OPTION_TEXT, FIELD(activations), "TYPE",
     .help = "int8, uint8 or int16 (default: uint8 for ONNX, int8 for TFLite)"},
    {"input-type", GIMBAL_OPTION_TEXT, FIELD(input_type), "TYPE",
     .help = "of the float inputs: float (default), int8, uint8 or int16"},
    {"output-type", GIMBAL_OPTION_TEXT, FIELD(output_type), "TYPE",
     .help = "the same for the float outputs"},
    {"ranges", GIMBAL_OPTION_TEXT, FIELD(ranges), "METHOD",
     .help = "least-error (default), min-max or percentile"},
    {"percentile", GIMBAL_OPTION_REAL, FIELD(percentile), "P",
     .help = "use percentile ranges, with this one (default: 99.999)"},
    {"per-tensor", GIMBAL_OPTION_FLAG, FIELD(per_tensor),
     .help = "give weights one scale, not one for each channel"},
    {"no-bias-correction", GIMBAL_OPTION_FLAG, FIELD(no_bias_correction),
     .help = "do not make biases absorb the mean error of the weights"},
    {"no-smoothing", GIMBAL_OPTION_FLAG, FIELD(no_smoothing),
     .help = "do not move the size of outlying channels into the weights"},
    {"keep-float", GIMBAL_OPTION_LIST, FIELD(keep_float), "NODE",
     .help = "leave this node's layer, or each of this operator, in float"},
    {"max-error", GIMBAL_OPTION_REAL, FIELD(max_error), "X",
     .help = "leave the worst layers in float until each output's relative error is within X"},
    CHANNELS_LAST_OPTION(gimbal_quantize_job),
    {0},
};

const Command command_quantize = {
    .about =
        {"quantize", "make a model int8 from sample inputs, and report its error",
         "Runs the samples through the model to find each tensor's range, and writes Q/DQ ONNX "
         "or int8 TFLite. It reports each layer's signal-to-noise ratio and each output's "
         "error. The written file is read back and compared with the quantised graph; if they "
         "differ, nothing is written.",
         "gimbal quantize model.onnx --calibration samples.npz -o int8.onnx"},
    .options = quantize_options,
    .groups =
        OPTIONS_LOADING | OPTIONS_SEARCHING | OPTIONS_COMPARING | OPTIONS_WRITING | OPTIONS_SHOWING,
    .job_size = sizeof(gimbal_quantize_job),
    .run = quantize,
};

const gimbal_result *gimbal_quantize(const gimbal_quantize_job *job,
                                     const gimbal_options *options) {
    return command_call(&command_quantize, job, options);
}
