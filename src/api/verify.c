#include "api/adaptation.h"
#include "api/command.h"
#include "api/comparison.h"
#include "api/load.h"
#include "api/page.h"
#include "report/verification.h"

static bool verify(Job *job, const void *argument) {
    const gimbal_verify_job *arguments = argument;
    Model *model = job_load(job, &arguments->model, job->arena);
    if (!model || !job_make_channels_last(job, model, arguments->channels_last))
        return false;
    Model *other = job_read(job, &arguments->other, job->arena);
    if (!other || !job_prepare_other(job, other))
        return false;
    job_show(job, model->source, model);
    job_show(job, other->source, other);
    Verification verification = {0};
    if (!job_compare(job, model, other, arguments->per_node, &verification))
        return false;
    report_verification(&job->report, &verification,
                        arguments->per_node ? DETAIL_NODES : DETAIL_OUTPUTS);
    if (verification.verdict == VERDICT_NOT_VERIFIED)
        return error_set(job->error, "the models cannot be compared: %s", verification.reason);
    return verification.verdict == VERDICT_SAME ||
           error_set(job->error, "%s differs from %s: %s",
                     string_printable(job->arena, other->source),
                     string_printable(job->arena, model->source), verification.reason);
}

static const gimbal_option verify_options[] = {
    MODEL_OPERAND(gimbal_verify_job),
    {"other", GIMBAL_OPTION_OPERAND, offsetof(gimbal_verify_job, other), "OTHER",
     "the model that should compute the same", .required = true},
    {"per-node", GIMBAL_OPTION_FLAG, offsetof(gimbal_verify_job, per_node),
     .help = "give the error of every tensor that both models name"},
    {"channels-last", GIMBAL_OPTION_NAMES, offsetof(gimbal_verify_job, channels_last), "[NAME...]",
     .help = "OTHER was written with this option"},
    {0},
};

const Command command_verify = {
    .about = {"verify", "compare what two models compute",
              "Runs two models on the same inputs, without rewrites, and compares their outputs. "
              "Without --input it draws several sets, giving each symbolic size distinct values, "
              "1 and 0. It fails if the models differ, naming the first node that does, or if "
              "they cannot be run.",
              "gimbal verify model.onnx small.onnx --per-node"},
    .options = verify_options,
    .groups = OPTIONS_LOADING | OPTIONS_RUNNING | OPTIONS_COMPARING | OPTIONS_SHOWING,
    .job_size = sizeof(gimbal_verify_job),
    .run = verify,
};

const gimbal_result *gimbal_verify(const gimbal_verify_job *job, const gimbal_options *options) {
    return command_call(&command_verify, job, options);
}
