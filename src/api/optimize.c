#include "optimize/optimize.h"
#include "api/command.h"
#include "api/load.h"
#include "api/streaming.h"
#include "api/words.h"
#include "api/write.h"
#include "formats/formats.h"
#include "optimize/user_rule.h"
#include "report/figures.h"
#include "report/rewrites.h"

static bool read_rules(Job *job, gimbal_list paths, Rules *rules) {
    for (; paths && *paths; paths++) {
        const Model *source = job_read(job, &(gimbal_source){.path = *paths}, job->arena);
        const UserRule *rule = source ? user_rule_create(source, job->error) : NULL;
        if (!rule)
            return false;
        LIST_PUSH(job->arena, rules, &rule->rule);
    }
    return true;
}

static bool writes_binary_onnx(Job *job, const char *output) {
    return !output || format_of_path(output, job->error) == format_named("onnx", job->error);
}

static bool optimize(Job *job, const void *argument) {
    const gimbal_optimize_job *arguments = argument;
    if (arguments->list_rules) {
        report_rules(&job->report, rules_standard(job->arena));
        return true;
    }
    if (arguments->opset && (arguments->opset < OLDEST_OPSET || arguments->opset > NEWEST_OPSET))
        return job_misuse(job, "the opset must be from %d to %d", OLDEST_OPSET, NEWEST_OPSET);
    Rules own = {0};
    if (!job_check_output(job, arguments->output) || !read_rules(job, arguments->rule, &own))
        return false;
    Model *original = job_load(job, &arguments->model, job->arena);
    if (!original || !job_check_streaming(job, original))
        return false;
    Figures before = figures_of(original, job->arena);
    Model *model = job->options.no_verify ? original : model_clone(original, job->arena);
    OptimizeOptions options = {
        .skip = words_split_at_commas(arguments->skip, job->arena),
        .only = words_split_at_commas(arguments->only, job->arena),
        .also = words_split_at_commas(arguments->also, job->arena),
        .extra = own,
        .opset = (int)arguments->opset,
        .in_half = arguments->fp16,
        .has_limit = arguments->stop_after,
        .stop_after = arguments->stop_after ? *arguments->stop_after : 0,
        .explain = arguments->explain,
        .defers_weights = !arguments->fp16 && writes_binary_onnx(job, arguments->output),
        .monitor = &job->monitor,
    };
    OptimizeReport rewrites = {0};
    if (!optimize_model(model, &options, &rewrites, job->error))
        return false;
    report_rewrites(&job->report, &rewrites, arguments->explain);
    Figures after = figures_of(model, job->arena);
    report_change(&job->report, &before, &after);
    return job_write_verified(job, original, model, arguments->output);
}

#define FIELD(field) offsetof(gimbal_optimize_job, field)

static const gimbal_option optimize_options[] = {
    MODEL_OPERAND(gimbal_optimize_job),
    OUTPUT_OPTION(gimbal_optimize_job),
    {"opset", GIMBAL_OPTION_COUNT, FIELD(opset), "N", .help = "write this opset, newer or older"},
    {"fp16", GIMBAL_OPTION_FLAG, FIELD(fp16),
     .help = "store weights and compute in float16; inputs and outputs keep their types"},
    {"rule", GIMBAL_OPTION_LIST, FIELD(rule), "FILE", .help = "apply a rule of your own first"},
    {"skip", GIMBAL_OPTION_LIST, FIELD(skip), "RULE,...", .help = "leave these rules out"},
    {"only", GIMBAL_OPTION_LIST, FIELD(only), "RULE,...", .help = "use these rules alone"},
    {"also", GIMBAL_OPTION_LIST, FIELD(also), "RULE,...",
     .help = "add these rules, which apply only on request"},
    {"stop-after", GIMBAL_OPTION_LIMIT, FIELD(stop_after), "N",
     .help = "stop after N rewrites, to find the one at fault"},
    {"explain", GIMBAL_OPTION_FLAG, FIELD(explain),
     .help = "say what each rule did, and why a near match was declined"},
    {"list-rules", GIMBAL_OPTION_FLAG, FIELD(list_rules), .help = "list the rules",
     .stands_alone = true},
    {0},
};

const Command command_optimize = {
    .about = {"optimize", "make a model smaller, and verify the result",
              "Rewrites a model into a smaller one with the same inputs, outputs and results. The "
              "written file is read back and compared with the original; if they differ, nothing "
              "is written.",
              "gimbal optimize model.onnx --set batch=1 -o small.onnx"},
    .options = optimize_options,
    .groups = OPTIONS_TRANSFORMING | OPTIONS_STREAMING,
    .job_size = sizeof(gimbal_optimize_job),
    .run = optimize,
};

const gimbal_result *gimbal_optimize(const gimbal_optimize_job *job,
                                     const gimbal_options *options) {
    return command_call(&command_optimize, job, options);
}
