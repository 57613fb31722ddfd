/* Reading a model as the loading options ask. Errors name the model. */
#pragma once

#include "api/job.h"
#include "graph/model.h"

/* The standard operators and the user's own. */
Vocabulary *job_vocabulary(Job *job, Arena *arena);

/* The model as its file has it, not yet inferred; or NULL. It lives in `arena`. */
Model *job_read(Job *job, const gimbal_source *source, Arena *arena);

/* Edits the model's interface and infers it. */
bool job_prepare(Job *job, Model *model);

/* The same for a model that may have been written with these options, and so lack the symbols
 * that they set. */
bool job_prepare_other(Job *job, Model *model);

/* Reads and prepares. */
Model *job_load(Job *job, const gimbal_source *source, Arena *arena);

/* Refuses to write what is no model over the file that the model came from. */
bool job_check_not_model(Job *job, const char *output, const gimbal_source *model);

/* Puts the model's name before the job's error. Returns false. */
bool job_blame(Job *job, const Model *model);

/* The same for a failed run. If a node refused its sizes, says where they come from. */
bool job_blame_run(Job *job, const Model *model, const Tensor *const *inputs);
