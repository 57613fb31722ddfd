/* The quantised files of onnx2tf. */
#pragma once

#include "api/onnx2tf_flags.h"
#include "graph/model.h"

/* Writes those that -oiqt and -odrqt ask for, with names that start with `stem`. Without -oiqt, the
 * data of -cind becomes the job's inputs for verifying. */
bool onnx2tf_write_integers(Job *job, const Model *model, const Onnx2tfLine *line,
                            const char *stem);
