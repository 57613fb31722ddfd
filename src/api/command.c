#include "api/command.h"

#include "api/page.h"
#include "base/file.h"
#include "base/list.h"

static const Command *const commands[] = {
    &command_optimize, &command_convert,  &command_adapt,      &command_quantize,
    &command_export,   &command_run,      &command_bench,      &command_verify,
    &command_inspect,  &command_ops,      &command_check_rule, &command_reduce,
    &command_tiles,    &command_schedule, &command_onnx2tf,    &command_tract,
};

#define SHARED(name, kind, field) name, GIMBAL_OPTION_##kind, offsetof(gimbal_options, field)

static const struct {
    OptionGroup group;
    gimbal_option option;
} shared_options[] = {
    {OPTIONS_LOADING,
     {SHARED("shape", LIST, shape), "NAME:1,3,224,224",
      .help = "give an input its shape; a size may be a name, or ? to leave it as it is"}},
    {OPTIONS_LOADING, {SHARED("set", LIST, set), "N=4", .help = "give a symbolic size its value"}},
    {OPTIONS_LOADING,
     {SHARED("inputs", LIST, inputs), "NAME,...",
      .help = "cut the graph at these tensors, which become inputs"}},
    {OPTIONS_LOADING,
     {SHARED("outputs", LIST, outputs), "NAME,...", .help = "make these tensors the only outputs"}},
    {OPTIONS_LOADING,
     {SHARED("freeze-inputs", FLAG, freeze_inputs),
      .help = "make constants of the inputs that have an initializer"}},
    {OPTIONS_RUNNING,
     {SHARED("input", LIST, input), "[NAME=]FILE",
      .help = "input values as .npz, .npy or .pb, in place of seeded random ones"}},
    {OPTIONS_RUNNING | OPTIONS_SEARCHING,
     {SHARED("seed", COUNT, seed), "N",
      .help = "the seed of random inputs, operators and searches"}},
    {OPTIONS_RUNNING | OPTIONS_SEARCHING,
     {SHARED("threads", COUNT, threads), "N",
      .help = "how many threads to use (default: one for each core)"}},
    {OPTIONS_STREAMING,
     {SHARED("pulse", TEXT, pulse), "T=8",
      .help = "take 8 frames of the axis T in each call, and keep state between calls"}},
    {OPTIONS_STREAMING,
     {SHARED("state", LIST, state), "IN=OUT",
      .help = "the output OUT is the input IN of the next call"}},
    {OPTIONS_REWRITING,
     {SHARED("no-optimize", FLAG, no_optimize), .help = "take the graph as it is"}},
    {OPTIONS_COMPARING,
     {SHARED("atol", REAL, atol), "X",
      .help = "the absolute tolerance (default: by element type)"}},
    {OPTIONS_COMPARING,
     {SHARED("rtol", REAL, rtol), "X",
      .help = "the relative tolerance (default: by element type)"}},
    {OPTIONS_WRITING | OPTIONS_VERIFYING,
     {SHARED("no-verify", FLAG, no_verify), .help = "do not compare the result with the original"}},
    {OPTIONS_WRITING | OPTIONS_VERIFYING,
     {SHARED("keep-failed", FLAG, keep_failed),
      .help = "write the result even if it differs from the original"}},
    {OPTIONS_WRITING,
     {SHARED("external-data", FLAG, external_data),
      .help = "put the weights in a file beside the model, whatever their size"}},
    {OPTIONS_SHOWING,
     {SHARED("html", TEXT, html), "FILE",
      .help = "also write the report as a page, with the nodes and the paths of their axes"}},
};

const gimbal_command *gimbal_command_at(size_t position) {
    return position < COUNT_OF(commands) ? &commands[position]->about : NULL;
}

static size_t count_own_options(const Command *command) {
    size_t count = 0;
    while (command->options[count].name)
        count++;
    return count;
}

bool command_shares_option(const Command *command, size_t position) {
    return position >= count_own_options(command);
}

const gimbal_option *gimbal_command_option(const gimbal_command *command, size_t position) {
    const Command *whole = (const Command *)command;
    size_t seen = count_own_options(whole);
    if (position < seen)
        return &whole->options[position];
    for (int i = 0; i < COUNT_OF(shared_options); i++)
        if (whole->groups & shared_options[i].group && seen++ == position)
            return &shared_options[i].option;
    return NULL;
}

typedef struct Call {
    const Command *command;
    const void *arguments;
} Call;

/* A change to an input also explains a failure better than what came of it. */
static bool run_on_intact_inputs(Job *job, const Command *command, const void *arguments) {
    bool done = command->run(job, arguments);
    InputFiles inputs = input_files_below(job->arena, job->arena);
    Error change = {0};
    if (input_files_check_intact(&inputs, &change))
        return done;
    *job->error = change;
    return false;
}

static bool run_command(Job *job, const void *argument) {
    const Call *call = argument;
    const void *arguments = job_adopt(job, call->arguments, call->command->job_size);
    if (!arguments || !job->options.html)
        return arguments && run_on_intact_inputs(job, call->command, arguments);
    Output *page = job_begin_page(job, call->command, arguments);
    bool done = page && run_on_intact_inputs(job, call->command, arguments);
    return job_finish_page(job, call->command, page) && done;
}

const gimbal_result *command_call(const Command *command, const void *arguments,
                                  const gimbal_options *options) {
    return job_run(run_command, &(Call){command, arguments}, options);
}
