/* Comparing two models on the runtime, with the job's inputs and tolerances. */
#pragma once

#include "api/job.h"
#include "verify/verify.h"

Tolerance job_tolerance(const Job *job);

/* A difference is a verdict and no failure. */
bool job_compare(Job *job, const Model *original, const Model *other, bool per_node,
                 Verification *verification);
