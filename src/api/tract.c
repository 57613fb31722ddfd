/* tract's everyday command lines, translated onto our own commands. */
#include "api/adaptation.h"
#include "api/command.h"
#include "api/load.h"
#include "api/streaming.h"
#include "api/tract_line.h"
#include "api/value.h"
#include "api/write.h"
#include "formats/formats.h"
#include "formats/nnef/data.h"
#include "optimize/optimize.h"
#include "report/listing.h"
#include "verify/compare.h"

#include <string.h>

/* tract's levels for float32, with the share of elements that may lie outside. */
typedef struct Approximation {
    const char *name;
    double absolute, relative, outliers;
} Approximation;

static const Approximation approximations[] = {
    {"close", 1e-7, 1e-7, 0}, {"exact", 0, 0, 0},         {"approximate", 1e-4, 5e-4, 0},
    {"very", 5e-2, 1e-2, 0},  {"super", 0.1, 0.05, 1e-4}, {"ultra", 0.2, 0.1, 5e-4},
};

/* "[NAME:]1,S,_,f32" as our "NAME:1,S,?". Without a name it is for the input at `position`. */
static const char *translate_fact(Job *job, const Graph *graph, const char *fact, int position) {
    const char *colon = strrchr(fact, ':');
    const Value *input =
        !colon && position < graph->inputs.count ? graph->inputs.items[position] : NULL;
    const char *name = colon   ? string_from_bytes(job->arena, fact, (size_t)(colon - fact))
                       : input ? input->name
                               : NULL;
    LIST_EACH (candidate, &graph->inputs)
        input = colon && string_equal((*candidate)->name, name) ? *candidate : input;
    if (!name)
        job_misuse(job, "there are more -i than the model's %d inputs", graph->inputs.count);
    Text sizes = {.arena = job->arena};
    for (char *rest = string_copy(job->arena, colon ? colon + 1 : fact); rest;) {
        const char *size = strsep(&rest, ",");
        ElementType element = rest ? ELEMENT_UNKNOWN : datum_element(size);
        if (strpbrk(size, "=+-*/"))
            job_misuse(job, "values and expressions in -i are not supported: %s",
                       string_quote(job->arena, fact));
        else if (!element)
            text_format(&sizes, "%s%s", sizes.size ? "," : "",
                        string_equal(size, "_") ? "?" : size);
        else if (input && input->type.element != element)
            job_misuse(job, "-i cannot make %s of the input %s, which is %s", size,
                       value_label(input, job->arena), element_name(input->type.element));
    }
    return string_format(job->arena, "%s:%s", name ? name : "", text_string(&sizes));
}

static bool translate_options(Job *job, const TractLine *line) {
    gimbal_options *options = &job->options;
    Words shapes = {0};
    const Model *model =
        line->facts.count ? job_read(job, &(gimbal_source){.path = line->model}, job->arena) : NULL;
    for (int i = 0; model && i < line->facts.count; i++)
        LIST_PUSH(job->arena, &shapes, translate_fact(job, model->graph, line->facts.items[i], i));
    options->shape = words_close(shapes, job->arena);
    options->set = words_close(line->symbols, job->arena);
    if (line->inputs)
        options->input =
            ARENA_COPY(job->arena, const char *, ((const char *[]){line->inputs, NULL}), 2);
    if (line->pulse)
        options->pulse =
            strchr(line->pulse, '=') ? line->pulse : string_format(job->arena, "S=%s", line->pulse);
    if (!word_to_integer(line->threads ? line->threads : "1", 0, INT32_MAX, &options->threads))
        job_misuse(job, "--threads takes a number");
    job->writing.extends_identifiers = line->extends_identifiers;
    return !job->error->failed;
}

static bool bench(Job *job, const TractLine *line) {
    gimbal_bench_job arguments = {
        sizeof arguments, {.path = line->model}, .profile = line->profiles};
    return command_bench.run(job, &arguments);
}

/* The flag, and not the path's suffix, chooses the container. */
static bool save(Job *job, const TractLine *line, const char *path, const char *suffix) {
    if (!path)
        return true;
    Model *original = job_load(job, &(gimbal_source){.path = line->model}, job->arena);
    const Model *model = original && job_check_streaming(job, original)
                             ? job_adapt(job, original, &backend_nnef, false)
                             : NULL;
    job->writing.suffix = suffix;
    return model && job_write_verified(job, original, model, path);
}

static bool dump(Job *job, const TractLine *line) {
    Model *model = job_load(job, &(gimbal_source){.path = line->model}, job->arena);
    if (!model)
        return false;
    if (line->optimizes &&
        !optimize_model(model, &(OptimizeOptions){.monitor = &job->monitor}, NULL, job->error))
        return job_blame(job, model);
    if (!line->is_quiet)
        report_listing(&job->report, model, &(ListingOptions){0});
    return (!line->profiles || bench(job, line)) && save(job, line, line->tgz, ".nnef.tgz") &&
           save(job, line, line->tar, ".nnef.tar") && save(job, line, line->folder, ".nnef");
}

static const Tensor *find_tensor(const NamedTensors *tensors, const char *name) {
    LIST_EACH (named, tensors)
        if (string_equal(named->name, name))
            return named->tensor;
    return NULL;
}

static bool check_outputs(Job *job, const TractLine *line, const Approximation *level) {
    Arena *arena = job->arena;
    NamedTensors bundle = {0};
    if (!tensors_read(line->expected, NULL, &bundle, arena, job->error))
        return false;
    for (size_t i = 0; i < job->result.value_count; i++) {
        const gimbal_value *output = &job->result.values[i];
        const char *label = string_quote(arena, output->name);
        const Tensor *expected = find_tensor(&bundle, output->name);
        expected =
            expected ? expected : find_tensor(&bundle, string_format(arena, "output_%zu", i));
        if (!expected && line->allows_missing)
            continue;
        const Tensor *actual = tensor_from_value(output, arena, job->error);
        if (!expected || !actual)
            return error_set(job->error, "%s holds no output %s",
                             string_printable(arena, line->expected), label);
        Difference difference =
            tensor_compare(expected, actual,
                           &(Tolerance){level->absolute, level->relative, ELEMENT_UNKNOWN}, arena);
        if (difference.fault &&
            (!difference.comparable ||
             (double)difference.outside > level->outliers * (double)difference.count))
            return error_set(job->error, "the output %s differs at --approx %s: %s", label,
                             level->name, difference.fault);
        text_format(&job->report.text, "%s agrees at --approx %s\n", label, level->name);
    }
    return true;
}

static bool run(Job *job, const TractLine *line) {
    const Approximation *level = line->approximation ? NULL : approximations;
    for (int row = 0; line->approximation && row < COUNT_OF(approximations); row++)
        level = string_equal(approximations[row].name, line->approximation) ? &approximations[row]
                                                                            : level;
    if (!level)
        return job_misuse(job, "--approx takes exact, close, approximate, very, super or ultra");
    if (!line->inputs && !line->allows_random)
        return job_misuse(job, "run needs --input-from-bundle or --allow-random-input");
    job->draws_missing_inputs = line->allows_random;
    gimbal_run_job arguments = {sizeof arguments, {.path = line->model}, line->saved};
    return command_run.run(job, &arguments) && (!line->expected || check_outputs(job, line, level));
}

static bool translate(Job *job, const void *argument) {
    static bool (*const actions[])(Job *, const TractLine *) = {
        [TRACT_DUMP] = dump, [TRACT_RUN] = run, [TRACT_BENCH] = bench};
    const gimbal_tract_job *arguments = argument;
    TractLine line = {0};
    return tract_line_parse(job, arguments->words, &line) && translate_options(job, &line) &&
           actions[line.action](job, &line);
}

static const gimbal_option tract_options[] = {
    {"words", GIMBAL_OPTION_WORDS, offsetof(gimbal_tract_job, words), "WORD...",
     .help = "what follows \"tract\" on its command line"},
    {0},
};

const Command command_tract = {
    .about = {"tract", "run one of tract's command lines",
              "Takes tract's model, -f, -O, -i, --set, --pulse, --nnef-tract-core and "
              "--nnef-extended-identifier; dump with --cost, --profile, --nnef, --nnef-tar and "
              "--nnef-dir; run with --input-from-bundle, --assert-output-bundle, --approx, "
              "--save-outputs-npz and --allow-random-input; and bench. A flag that Gimbal cannot "
              "honour is refused by name.",
              "gimbal tract model.onnx dump --nnef-tar model.nnef.tar"},
    .options = tract_options,
    .job_size = sizeof(gimbal_tract_job),
    .run = translate,
};

const gimbal_result *gimbal_tract(const gimbal_tract_job *job, const gimbal_options *options) {
    return command_call(&command_tract, job, options);
}
