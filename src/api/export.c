#include "export/export.h"
#include "api/command.h"
#include "api/comparison.h"
#include "api/inputs.h"
#include "api/load.h"
#include "api/session.h"
#include "api/streaming.h"
#include "api/write.h"
#include "base/decimal.h"
#include "base/file.h"
#include "base/output.h"
#include "export/lower.h"
#include "export/names.h"
#include "report/export.h"
#include "verify/inputs.h"

#include <string.h>

/* Enough calls for the self-test to see a state at work, or to outvote a rounding. */
enum { SEVERAL_CALLS = 4 };

/* Such as "48000", "48K" or "1.5MB", where K is 1024. */
static bool parse_size(const char *text, int64_t *bytes, Arena *arena) {
    size_t length = strspn(text, "0123456789.");
    const char *unit = name_lower(text + length, arena);
    int found = *unit ? string_position_among(unit, "b|b|b|k|kb|kib|m|mb|mib") : 0;
    double number = 0;
    if (found < 0 ||
        !decimal_parse(string_from_bytes(arena, text, length), PRECISION_DOUBLE, &number) ||
        number > 1e12)
        return false;
    *bytes = (int64_t)(number * (double)(1 << (found / 3 * 10)));
    return *bytes > 0;
}

static bool read_options(Job *job, const gimbal_export_job *arguments, ExportOptions *options) {
    *options = (ExportOptions){arguments->prefix ? arguments->prefix : "model",
                               .has_external_io = arguments->external_io,
                               .has_vectors = !arguments->scalar};
    if (!name_is_identifier(options->prefix) ||
        string_position_among(name_lower(options->prefix, job->arena),
                              "main|test|clean|library|makefile|math|string|limits|stdio|stdint") >=
            0)
        return job_misuse(
            job,
            "%s cannot be the prefix: it must be a short C identifier that no other file is named",
            string_quote(job->arena, options->prefix));
    if (arguments->max_ram && !parse_size(arguments->max_ram, &options->max_ram, job->arena))
        return job_misuse(job, "--max-ram takes a size such as 48000, 64K or 1M, not %s",
                          string_quote(job->arena, arguments->max_ram));
    return true;
}

static bool is_quantized(const Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        if (node_is(node, "QuantizeLinear"))
            return true;
    }
    return false;
}

static int find_input(const Model *model, const char *name) {
    int position = 0;
    while (!string_equal(model->graph->inputs.items[position]->name, name))
        position++;
    return position;
}

static const Tensor *find_output(const Model *model, const Tensor *const *outputs,
                                 const char *name) {
    int position = 0;
    while (!string_equal(model->graph->outputs.items[position].name, name))
        position++;
    return outputs[position];
}

/* A state starts as zeros, which is what `outputs` being NULL means. */
static void feed_states(Job *job, const Model *model, const Tensor *const *outputs,
                        const Tensor **inputs) {
    LIST_EACH (pair, &model->streaming->states) {
        int position = find_input(model, pair->input);
        inputs[position] =
            outputs ? find_output(model, outputs, pair->output)
                    : tensor_create_like(job->arena, &model->graph->inputs.items[position]->type);
    }
}

/* Runs the original model for the self-test. The first call takes the user's inputs, if any. */
static bool take_samples(Job *job, const Model *model, const Program *program, Samples *samples) {
    const Graph *graph = model->graph;
    SessionOptions options = job_session_options(job);
    options.no_rewrites = true;
    Session *session = session_create(model, &options, job->arena, job->error);
    if (!session)
        return job_blame(job, model);
    const Tensor **outputs = ARENA_ARRAY(job->arena, const Tensor *, graph->outputs.count);
    samples->call_count = program->states.count || samples->is_quantized ? SEVERAL_CALLS : 1;
    for (int call = 0; call < samples->call_count; call++) {
        const Tensor **inputs = call ? ARENA_ARRAY(job->arena, const Tensor *, graph->inputs.count)
                                     : job_inputs(job, model);
        if (!inputs)
            return false;
        if (model->streaming)
            feed_states(job, model, call ? outputs : NULL, inputs);
        if (!inputs_complete(model, inputs, job->options.seed + (uint64_t)call, job->arena,
                             job->error) ||
            !session_run(session, inputs, outputs, &job->monitor, job->arena, job->error))
            return job_blame(job, model);
        LIST_EACH (input, &program->inputs) {
            int position = find_input(model, (*input)->name);
            LIST_PUSH(job->arena, &samples->tensors,
                      inputs[position] ? inputs[position]
                                       : graph->inputs.items[position]->fallback);
        }
        LIST_EACH (output, &program->outputs)
            LIST_PUSH(job->arena, &samples->tensors, find_output(model, outputs, (*output)->name));
    }
    return true;
}

static bool write_folder(Job *job, const Sources *sources, const char *path) {
    LIST_EACH (file, &sources->files)
        if (!file_check_replaceable(string_format(job->arena, "%s/%s", path, file->name),
                                    EXPORT_MARK, job->error))
            return false;
    Output *output = output_begin(path, &job->monitor, job->arena, job->error);
    LIST_EACH (file, &sources->files) {
        Rope rope = {.arena = job->arena};
        rope_append(&rope, file->text.data, file->text.size);
        LIST_EACH (piece, &file->data.pieces)
            rope_append_piece(&rope, *piece);
        const char *name =
            string_format(job->arena, "%s/%s", path_name(path, job->arena), file->name);
        if (!output || !output_write(output, name, &rope, job->error))
            return false;
    }
    return job_commit(job, output, path);
}

static Model *lower(Job *job, const Model *original, const char *backend_path,
                    ExportOptions *options) {
    if (backend_path) {
        const Backend *backend =
            backend_load(backend_path, original->vocabulary, job->arena, job->error);
        if (!backend)
            return NULL;
        options->library = library_create(backend, job->arena);
    }
    Model *model = model_clone(original, arena_create(job->arena));
    model->streaming = original->streaming;
    if (model_lower_for_c(model, options->library, job->options.no_optimize, &job->monitor,
                          job->error))
        return model;
    job_blame(job, original);
    return NULL;
}

static bool export(Job *job, const void *argument) {
    const gimbal_export_job *arguments = argument;
    ExportOptions options;
    const Model *original = read_options(job, arguments, &options)
                                ? job_load(job, &arguments->model, job->arena)
                                : NULL;
    const Model *model = original ? lower(job, original, arguments->backend, &options) : NULL;
    if (!model || !job_check_streaming(job, original))
        return false;
    Program *program = export_plan(model, &options, job->arena, job->error);
    if (!program)
        return job_blame(job, original);
    Verification verification = {.reason = "verification is turned off"};
    Samples samples = {.is_quantized = is_quantized(model->graph)};
    if ((!job->options.no_verify && !job_compare(job, original, model, false, &verification)) ||
        !take_samples(job, original, program, &samples))
        return false;
    Sources sources = export_sources(program, model, &samples, &options);
    text_append(&job->report.text, job->report.text.size ? "\n" : "");
    report_export(&job->report, program, &sources);
    if (job_report_verdict(job, &verification) && !write_folder(job, &sources, arguments->output))
        return false;
    return job_conclude(job, original, &verification);
}

#define FIELD(field) offsetof(gimbal_export_job, field)

static const gimbal_option export_options[] = {
    MODEL_OPERAND(gimbal_export_job),
    {"output", GIMBAL_OPTION_TEXT, FIELD(output), "DIR",
     "the folder to write; other files in it stay", .letter = 'o', .required = true},
    {"prefix", GIMBAL_OPTION_TEXT, FIELD(prefix), "NAME",
     .help = "name the files and functions this (default: model)"},
    {"max-ram", GIMBAL_OPTION_TEXT, FIELD(max_ram), "SIZE",
     .help = "fit the arena and the state in, say, 64K, by going depth first"},
    {"external-io", GIMBAL_OPTION_FLAG, FIELD(external_io),
     .help = "leave inputs and outputs in the caller's buffers, outside the arena"},
    {"scalar", GIMBAL_OPTION_FLAG, FIELD(scalar),
     .help = "tile loops for a core without vector registers, such as a Cortex-M4"},
    {"backend", GIMBAL_OPTION_TEXT, FIELD(backend), "FILE.yaml",
     .help = "call your own kernels for the operators that this lists"},
    {0},
};

const Command command_export = {
    .about = {"export", "write a model as standalone C",
              "Writes a float or int8 model of fixed shapes as a folder of C99 that needs nothing "
              "but libm: no heap, const weights and one static arena. The folder has a Makefile "
              "and a self-test.",
              "gimbal export model.onnx --set batch=1 -o firmware"},
    .options = export_options,
    .groups = OPTIONS_LOADING | OPTIONS_RUNNING | OPTIONS_REWRITING | OPTIONS_COMPARING |
              OPTIONS_VERIFYING | OPTIONS_STREAMING,
    .job_size = sizeof(gimbal_export_job),
    .run = export,
};

const gimbal_result *gimbal_export(const gimbal_export_job *job, const gimbal_options *options) {
    return command_call(&command_export, job, options);
}
