/* The steps that `quantize` and the commands built on it share. */
#pragma once

#include "api/job.h"
#include "graph/model.h"

/* Quantises a loaded model as the arguments ask, and reports, writes and verifies the result.
 * `arrays` holds the calibration data of each input, or is NULL. */
bool job_quantize(Job *job, const Model *original, const gimbal_quantize_job *arguments,
                  const Tensor *const *arrays);
