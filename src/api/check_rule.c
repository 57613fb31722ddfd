#include "api/command.h"
#include "api/load.h"
#include "optimize/rule_check.h"
#include "report/rewrites.h"

enum { USUAL_ATTEMPTS = 200000 };

static bool check_rule(Job *job, const void *argument) {
    const gimbal_check_rule_job *arguments = argument;
    const Model *source = job_read(job, &arguments->rule, job->arena);
    const UserRule *rule = source ? user_rule_create(source, job->error) : NULL;
    RuleCheck check;
    if (!rule || !rule_check(rule, arguments->attempts ? arguments->attempts : USUAL_ATTEMPTS, 0,
                             &job->monitor, &check, job->arena, job->error))
        return false;
    report_rule_check(&job->report, rule->rule.name, &check);
    if (check.counterexamples.count)
        error_set(job->error, "the rule is wrong");
    else if (!check.listed && !check.drawn)
        error_set(job->error, "no small case fits the pattern and the condition; give the "
                              "pattern's inputs their types");
    return !job->error->failed || job_blame(job, source);
}

static const gimbal_option check_rule_options[] = {
    {"rule", GIMBAL_OPTION_OPERAND, offsetof(gimbal_check_rule_job, rule), "RULE",
     "the rule, in ONNX text", .required = true},
    {"attempts", GIMBAL_OPTION_COUNT, offsetof(gimbal_check_rule_job, attempts), "N",
     .help = "how many cases to try, valid or not (default: 200000)"},
    {0},
};

const Command command_check_rule = {
    .about = {"check-rule", "look for counterexamples to a rewrite rule",
              "Tries a rule of your own on small shapes and attribute values, with no model at "
              "hand, and prints the smallest counterexample for each way in which it goes wrong.",
              "gimbal check-rule examples/leaky_relu.rule.onnxtxt"},
    .options = check_rule_options,
    .job_size = sizeof(gimbal_check_rule_job),
    .run = check_rule,
};

const gimbal_result *gimbal_check_rule(const gimbal_check_rule_job *job,
                                       const gimbal_options *options) {
    return command_call(&command_check_rule, job, options);
}
