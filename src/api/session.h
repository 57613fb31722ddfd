/* The runtime, as the job's options set it up. Errors name the model. */
#pragma once

#include "api/job.h"
#include "runtime/session.h"

SessionOptions job_session_options(Job *job);
Session *job_open_session(Job *job, const Model *model, Arena *arena);

/* Runs the model. The outputs, which are returned, become the `values` of the job's result. */
const Tensor **job_run_session(Job *job, Session *session, const Model *model,
                               const Tensor *const *inputs);
