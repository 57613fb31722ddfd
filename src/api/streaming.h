/* The options --pulse and --state. Errors name the model. */
#pragma once

#include "api/job.h"
#include "stream/stream.h"

/* The model as those options make it, in its own arena; or NULL. */
Model *job_make_streaming(Job *job, Model *model);

/* For a job that writes a pulsed model: checks it against the whole one, and reports how it is to
 * be called. It does nothing to any other model. */
bool job_check_streaming(Job *job, const Model *model);
