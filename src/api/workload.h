/* Reading a model, or a list of layers, as a workload. A size of an input that is still symbolic
 * after the loading options is taken as 1, with a warning. Errors name the model. */
#pragma once

#include "api/job.h"
#include "schedule/workload.h"

/* As workload_of_graph gives it, or NULL. */
Workload *job_load_work(Job *job, const gimbal_source *source);

/* As workload_to_run gives it, or NULL. `optimizer` is a path, or NULL. */
Workload *job_load_work_to_run(Job *job, const gimbal_source *source, const char *optimizer);
