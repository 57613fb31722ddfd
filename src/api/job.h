/* What every entry to the library runs in: its memory, options, error and report. */
#pragma once

#include "base/monitor.h"
#include "formats/format.h"
#include "gimbal.h"
#include "report/model_page.h"

typedef struct Job {
    Arena *arena; /* ends when the call returns */
    Arena *kept;  /* ends with the result */
    Error *error;
    gimbal_options options;
    Monitor monitor;
    Report report;
    gimbal_result result;      /* for a job to set its `model` and `values` */
    const Node *fault;         /* at which a model failed inference, or NULL */
    ShownModels shown;         /* on the page, if there is one */
    WriteOptions writing;      /* what a command asks of the format, beyond the shared options */
    bool draws_missing_inputs; /* even if some are given */
    const char *stand_in;      /* what a result is verified against, if that is not the original */
    const void *argument;
    bool (*work)(struct Job *job, const void *argument);
} Job;

/* Runs `work` under an arena guard and returns what came of it. `options` may be NULL. */
const gimbal_result *job_run(bool (*work)(Job *job, const void *argument), const void *argument,
                             const gimbal_options *options);

/* The same for work that needs less than STACK_FOR_NESTING (base/stack.h). */
const gimbal_result *job_run_on_stack(size_t stack_size,
                                      bool (*work)(Job *job, const void *argument),
                                      const void *argument, const gimbal_options *options);

/* A caller's struct that starts with its size, as this version has it in `size` bytes. NULL, with
 * an error, if it is unsized or uses fields of a later version. */
const void *job_adopt(Job *job, const void *given, size_t size);

/* Fails the job as wrongly used. Returns false. */
PRINTF_LIKE(2) bool job_misuse(Job *job, const char *format, ...);
