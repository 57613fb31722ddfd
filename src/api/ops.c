#include "api/command.h"
#include "ops/families.h"
#include "report/support.h"

static bool list_operators(Job *job, const void *argument) {
    const gimbal_ops_job *arguments = argument;
    report_support(&job->report, vocabulary_standard(job->arena), arguments->markdown);
    return true;
}

static const gimbal_option ops_options[] = {
    {"markdown", GIMBAL_OPTION_FLAG, offsetof(gimbal_ops_job, markdown),
     .help = "print the page of the manual"},
    {0},
};

const Command command_ops = {
    .about = {"ops", "list the operators and what is supported for each",
              "Lists the operators that Gimbal knows, with their opsets and what it can do with "
              "each.",
              "gimbal ops | grep Conv"},
    .options = ops_options,
    .job_size = sizeof(gimbal_ops_job),
    .run = list_operators,
};

const gimbal_result *gimbal_ops(const gimbal_ops_job *job, const gimbal_options *options) {
    return command_call(&command_ops, job, options);
}
