#include "api/job.h"

#include "base/stack.h"

#include <stdlib.h>
#include <string.h>

typedef struct Result {
    gimbal_result visible;
    Arena *arena;
    char error[];
} Result;

typedef struct Entry {
    Job job;
    const gimbal_options *options;
} Entry;

static const gimbal_result no_memory = {
    .status = GIMBAL_FAILED, .error = "out of memory", .warnings = "", .text = "", .json = ""};

const char *gimbal_version(void) {
    return GIMBAL_VERSION;
}

bool job_misuse(Job *job, const char *format, ...) {
    if (!job->error->failed)
        job->result.status = GIMBAL_WRONG_USAGE;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(job->error, format, arguments);
    va_end(arguments);
    return false;
}

const void *job_adopt(Job *job, const void *given, size_t size) {
    size_t given_size = given ? *(const size_t *)given : 0;
    if (given_size == size)
        return given;
    if (given_size < sizeof given_size) {
        job_misuse(job, "a job or its options lack their `size`: set it to their sizeof");
        return NULL;
    }
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i]) {
            job_misuse(job, "an option is set that Gimbal %s does not have", GIMBAL_VERSION);
            return NULL;
        }
    return memcpy(arena_allocate(job->arena, 1, size), given,
                  given_size < size ? given_size : size);
}

static bool is_interrupted(void *user) {
    Job *job = user;
    const gimbal_monitor *monitor = &job->options.monitor;
    if (monitor->interrupted && monitor->interrupted(monitor->user))
        job->result.status = GIMBAL_INTERRUPTED;
    return job->result.status == GIMBAL_INTERRUPTED;
}

static void show_progress(void *user, const char *stage, double fraction) {
    const gimbal_monitor *monitor = &((const Job *)user)->options.monitor;
    if (monitor->progress)
        monitor->progress(monitor->user, stage, fraction);
}

static bool enter(void *argument) {
    Entry *entry = argument;
    Job *job = &entry->job;
    job->kept = arena_create(NULL);
    job->arena = arena_create(job->kept);
    job->report = report_create(job->kept, job->arena);
    job->monitor = (Monitor){is_interrupted, show_progress, job};
    if (entry->options) {
        const gimbal_options *options = job_adopt(job, entry->options, sizeof *options);
        if (!options)
            return false;
        job->options = *options;
    }
    bool done = job->work(job, job->argument);
    job->result.text = text_string(&job->report.text);
    job->result.warnings = text_string(&job->report.warnings);
    job->result.json = report_json_text(&job->report);
    return done;
}

const gimbal_result *job_run(bool (*work)(Job *job, const void *argument), const void *argument,
                             const gimbal_options *options) {
    return job_run_on_stack(STACK_FOR_NESTING, work, argument, options);
}

const gimbal_result *job_run_on_stack(size_t stack_size,
                                      bool (*work)(Job *job, const void *argument),
                                      const void *argument, const gimbal_options *options) {
    Error error = {0};
    Entry entry = {{.error = &error, .argument = argument, .work = work}, options};
    Job *job = &entry.job;
    job->result = (gimbal_result){.warnings = "", .text = "", .json = ""};
    bool done = stack_guard(stack_size, enter, &entry, &error);
    arena_destroy(job->arena);

    const char *message = done ? "" : error.message;
    if (job->result.status == GIMBAL_INTERRUPTED && !done)
        message = "interrupted";
    size_t message_size = strlen(message) + 1;
    Result *result = malloc(sizeof *result + message_size);
    if (!result) {
        arena_destroy(job->kept);
        return &no_memory;
    }
    result->visible = job->result;
    result->visible.error = memcpy(result->error, message, message_size);
    if (done || job->result.status == GIMBAL_OK)
        result->visible.status = done ? GIMBAL_OK : GIMBAL_FAILED;
    result->arena = job->kept;
    return &result->visible;
}

void gimbal_result_free(const gimbal_result *result) {
    if (!result || result == &no_memory)
        return;
    arena_destroy(((const Result *)result)->arena);
    free((void *)result);
}
