/* The last step of every job that makes a model. */
#pragma once

#include "api/job.h"
#include "base/output.h"
#include "verify/verify.h"

/* Refuses a path that cannot be written to, before the work that leads to it. */
bool job_check_writable(Job *job, const char *path);

/* The same for a model, whose format is checked too. `output` may be NULL. */
bool job_check_output(Job *job, const char *output);

/* Writes `result` out of sight, reads that back, compares it with `original`, and only then puts
 * it in place; so a mismatch writes nothing. A NULL `output` is the `model` of the job's result. */
bool job_write_verified(Job *job, const Model *original, const Model *result, const char *output);

/* Its steps, for a job that writes something else. The first reports the verdict and says whether
 * to go on to the second; the last fails the job if the results differ. */
bool job_report_verdict(Job *job, const Verification *verification);
bool job_commit(Job *job, Output *file, const char *output);
bool job_conclude(Job *job, const Model *original, const Verification *verification);
