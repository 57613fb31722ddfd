#include "api/quantization.h"

#include "adapt/adapt.h"
#include "api/adaptation.h"
#include "api/load.h"
#include "api/page.h"
#include "api/session.h"
#include "api/value.h"
#include "api/words.h"
#include "api/write.h"
#include "report/figures.h"
#include "report/quantization.h"

static const double default_percentile = 99.999;

static bool choose_type(Job *job, const char *option, const char *value, const char *choices,
                        ElementType *type) {
    if (value)
        *type = string_equal(value, "float32") ? ELEMENT_FLOAT : element_from_name(value);
    return job_choose(job, option, value, choices, &(int){0});
}

static bool read_ranges(Job *job, const gimbal_quantize_job *arguments, RangeChoice *ranges) {
    int method = arguments->percentile ? RANGE_PERCENTILE : RANGE_LEAST_ERROR;
    if (!job_choose(job, "ranges", arguments->ranges, "least-error|min-max|percentile", &method))
        return false;
    *ranges =
        (RangeChoice){method, arguments->percentile ? *arguments->percentile : default_percentile};
    if (arguments->percentile && method != RANGE_PERCENTILE)
        return job_misuse(job, "the option \"percentile\" goes with percentile ranges");
    return (ranges->percentile > 50 && ranges->percentile <= 100) ||
           job_misuse(job, "the percentile must be above 50 and at most 100, as 99.99 is");
}

static bool read_types(Job *job, const gimbal_quantize_job *arguments, QuantizeOptions *options) {
    const char *ports = "float|float32|int8|uint8|int16";
    /* onnxruntime fuses unsigned activations in more places; LiteRT's kernels take signed ones. */
    options->activations = options->is_for_litert ? ELEMENT_INT8 : ELEMENT_UINT8;
    options->input_type = options->output_type = ELEMENT_FLOAT;
    if (!choose_type(job, "activations", arguments->activations,
                     options->is_for_litert ? "int8|int16" : "int8|uint8|int16",
                     &options->activations) ||
        !choose_type(job, "input-type", arguments->input_type, ports, &options->input_type) ||
        !choose_type(job, "output-type", arguments->output_type, ports, &options->output_type))
        return false;
    bool has_integer_ports =
        options->input_type != ELEMENT_FLOAT || options->output_type != ELEMENT_FLOAT;
    return !options->weights_only || !(arguments->activations || has_integer_ports) ||
           job_misuse(job, "with weights alone in int8, activations, inputs and outputs are float");
}

static bool read_options(Job *job, const gimbal_quantize_job *arguments, bool has_data,
                         QuantizeOptions *options) {
    *options = (QuantizeOptions){
        .weights_only = arguments->weights_only,
        .per_tensor = arguments->per_tensor,
        .no_bias_correction = arguments->no_bias_correction,
        .no_smoothing = arguments->no_smoothing,
        .is_for_litert = arguments->output && string_has_suffix(arguments->output, ".tflite"),
        .keep_float = arguments->keep_float,
        .max_error = arguments->max_error,
        .session = job_session_options(job),
    };
    options->session.pool = thread_pool_create(options->session.threads, job->arena);
    options->session.no_rewrites = false;
    options->session.repeats_draws = true;
    if (!has_data && !options->weights_only)
        return job_misuse(job, "give samples with --calibration, or ask for --weights-only");
    if (!has_data && options->max_error)
        return job_misuse(job, "an error budget needs samples: give them with --calibration");
    return read_ranges(job, arguments, &options->ranges) && read_types(job, arguments, options);
}

/* The written file is checked on a real sample, as random inputs would only saturate. */
static bool verify_on_sample(Job *job, const Samples *samples, const Quantization *result) {
    const Graph *graph = result->model->graph;
    job->options.input = NULL;
    job->options.value_count = 0;
    const Tensor **inputs = samples ? samples_at(samples, 0, job->arena, job->error) : NULL;
    gimbal_value *values = ARENA_ARRAY(job->arena, gimbal_value, graph->inputs.count);
    for (int i = 0; inputs && i < graph->inputs.count; i++) {
        const char *name = graph->inputs.items[i]->name;
        LIST_EACH (port, &result->integer_ports)
            if (port->is_input && string_equal(port->name, name))
                inputs[i] = tensor_encode(inputs[i], port->coding, job->arena);
        if (inputs[i])
            values[job->options.value_count++] = value_from_tensor(inputs[i], name, job->arena);
    }
    job->options.values = values;
    return !job->error->failed;
}

bool job_quantize(Job *job, const Model *original, const gimbal_quantize_job *arguments,
                  const Tensor *const *arrays) {
    QuantizeOptions options;
    Samples samples;
    Quantization result;
    const Backend *backend = NULL;
    if (!read_options(job, arguments, arrays, &options) ||
        !job_choose_backend(job, original, NULL, arguments->output, &backend))
        return false;
    options.samples = arrays ? &samples : NULL;
    if ((arrays && !samples_open(&samples, original->graph, arrays, job->arena, job->error)) ||
        !model_quantize(original, &options, &result, job->arena, job->error))
        return job_blame(job, original);
    job_show(job, "original", original);
    report_quantization(&job->report, &result);
    Model *written = model_clone(result.model, job->arena);
    if (backend &&
        !model_adapt(written, backend, &(AdaptOptions){.monitor = &job->monitor}, job->error))
        return job_blame(job, original);
    Figures before = figures_of(original, job->arena), after = figures_of(written, job->arena);
    report_change(&job->report, &before, &after);
    job->stand_in = "the quantised graph";
    return verify_on_sample(job, options.samples, &result) &&
           job_write_verified(job, result.model, written, arguments->output);
}
