#include "api/command.h"
#include "api/load.h"
#include "api/write.h"
#include "formats/formats.h"
#include "optimize/shrink.h"
#include "report/figures.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The shell's statuses for a command that it cannot start. */
enum { NOT_EXECUTABLE = 126, NOT_FOUND = 127 };

typedef struct Probe {
    Job *job;
    const char *script; /* takes the file as $1 */
    const char *path;   /* where a candidate would go; it is only ever staged */
    int failure, runs;
} Probe;

/* The file's name reaches the shell as an argument, never as part of the command's text. */
static const char *script_of(const char *command, Arena *arena) {
    Text script = {.arena = arena};
    const char *rest = command;
    for (const char *mark = NULL; (mark = strstr(rest, "{}")); rest = mark + 2)
        text_format(&script, "%.*s\"$1\"", (int)(mark - rest), rest);
    text_format(&script, "%s%s", rest, rest == command ? " \"$1\"" : "");
    return text_string(&script);
}

static bool run_script(const char *script, const char *file, int *status, Error *error) {
    posix_spawn_file_actions_t silence;
    posix_spawn_file_actions_init(&silence);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        posix_spawn_file_actions_addopen(&silence, stream, "/dev/null", O_RDWR, 0);
    char *const arguments[] = {"sh", "-c", (char *)script, "sh", (char *)file, NULL};
    pid_t child = 0;
    int fault = posix_spawn(&child, "/bin/sh", &silence, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&silence);
    while (!fault && waitpid(child, status, 0) < 0)
        fault = errno == EINTR ? 0 : errno;
    return !fault || error_set(error, "cannot run the command: %s", strerror(fault));
}

static bool run_on(Probe *probe, const Model *model, int *status, Error *error) {
    Arena *arena = arena_create(probe->job->arena);
    const Output *staged = model_stage(model, probe->path, NULL, arena, error);
    bool ran = staged && run_script(probe->script, output_preview(staged), status, error);
    arena_destroy(arena);
    probe->runs++;
    monitor_progress(&probe->job->monitor, "reducing", probe->runs / (probe->runs + 50.0));
    return monitor_continue(&probe->job->monitor, error) && ran;
}

/* Another status is another failure. */
static Truth still_fails(void *user, const Model *model, Error *error) {
    Probe *probe = user;
    int status = 0;
    if (!run_on(probe, model, &status, error))
        return TRUTH_UNKNOWN;
    return status == probe->failure ? TRUTH_YES : TRUTH_NO;
}

static bool reduce(Job *job, const void *argument) {
    const gimbal_reduce_job *arguments = argument;
    if (!arguments->command || !arguments->output)
        return job_misuse(job, "reduce needs a command and an output");
    if (!job_check_output(job, arguments->output) ||
        !job_check_not_model(job, arguments->output, &arguments->model))
        return false;
    const Model *model = job_load(job, &arguments->model, job->arena);
    if (!model)
        return false;
    Probe probe = {job, script_of(arguments->command, job->arena),
                   string_format(job->arena, "%s.onnx", arguments->output), 0, 0};
    if (!run_on(&probe, model, &probe.failure, job->error))
        return false;
    int status = WIFEXITED(probe.failure) ? WEXITSTATUS(probe.failure) : -1;
    if (!status || status == NOT_EXECUTABLE || status == NOT_FOUND) {
        error_set(job->error, status
                                  ? "the shell cannot start the command"
                                  : "the command succeeds on it, so there is no failure to keep");
        return job_blame(job, model);
    }
    Model *small = model_shrink(model, &(Property){still_fails, &probe}, job->arena, job->error);
    if (!small || !model_write(small, arguments->output, NULL, job->error))
        return false;
    Figures before = figures_of(model, job->arena);
    Figures after = figures_of(small, job->arena);
    report_change(&job->report, &before, &after);
    report_set(&job->report, "runs", json_integer(probe.runs));
    text_format(&job->report.text, "\nran the command %d times\n", probe.runs);
    return true;
}

static const gimbal_option reduce_options[] = {
    MODEL_OPERAND(gimbal_reduce_job),
    OUTPUT_OPTION(gimbal_reduce_job),
    {"while", GIMBAL_OPTION_TEXT, offsetof(gimbal_reduce_job, command), "COMMAND",
     "a shell command that fails on the model; {} stands for the file, or else it goes last",
     .required = true},
    {0},
};

const Command command_reduce = {
    .about = {"reduce", "cut a model down to the part on which a command fails",
              "Takes nodes, outputs and weights out of a model for as long as a command, of Gimbal "
              "or of any other tool, still fails on it with the same exit status.",
              "gimbal reduce model.onnx --while 'python load.py {}' -o small.onnxtxt"},
    .options = reduce_options,
    .groups = OPTIONS_LOADING,
    .job_size = sizeof(gimbal_reduce_job),
    .run = reduce,
};

const gimbal_result *gimbal_reduce(const gimbal_reduce_job *job, const gimbal_options *options) {
    return command_call(&command_reduce, job, options);
}
