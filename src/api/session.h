/* The runtime, as the job's options set it up. Errors name the model. */
#pragma once

#include "api/inputs.h"
#include "base/file.h"
#include "runtime/session.h"

typedef struct OpenSession {
    gimbal_session visible;
    Arena *arena;
    const Model *model;
    Session *session;
    InputIndex inputs;
    InputFiles files;  /* in which its weights lie */
    size_t stack_size; /* that a run needs */
} OpenSession;

gimbal_port port_describe(const char *name, const Type *type, Arena *arena);
const gimbal_port *ports_describe_inputs(const Graph *graph, Arena *arena);

SessionOptions job_session_options(Job *job);
Session *job_open_session(Job *job, const Model *model, Arena *arena);

/* Runs the model. The outputs, which are returned, become the `values` of the job's result. */
const Tensor **job_run_session(Job *job, Session *session, const Model *model,
                               const Tensor *const *inputs);

/* Makes tensors that lie in the job's `kept` arena the `values` of its result. */
void job_give_outputs(Job *job, const Graph *graph, const Tensor *const *outputs);
