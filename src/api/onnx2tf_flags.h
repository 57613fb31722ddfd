/* onnx2tf's command line. Its Python keywords are the long names of the flags. */
#pragma once

#include "api/job.h"

/* The flags that change what is done. */
typedef enum Onnx2tfFlag {
    ONNX2TF_OTHER,
    ONNX2TF_MODEL,
    ONNX2TF_FOLDER,
    ONNX2TF_BATCH,
    ONNX2TF_SHAPES,
    ONNX2TF_KEPT,
    ONNX2TF_INPUTS,
    ONNX2TF_OUTPUTS,
    ONNX2TF_CHECK_OUTPUTS,
    ONNX2TF_CHECK_NODES,
    ONNX2TF_ATOL,
    ONNX2TF_RTOL,
    ONNX2TF_NO_GROUPS,
    ONNX2TF_NO_BATCHES,
    ONNX2TF_GPU,
    ONNX2TF_INTEGERS,
    ONNX2TF_INTEGER_WEIGHTS,
    ONNX2TF_DATA,
    ONNX2TF_GRANULARITY,
    ONNX2TF_INPUT_TYPE,
    ONNX2TF_OUTPUT_TYPE,
    ONNX2TF_QUIET,
    ONNX2TF_VERBOSITY,
    ONNX2TF_NO_VERIFY,
    ONNX2TF_FLAG_COUNT,
} Onnx2tfFlag;

/* The values of each flag, in a list that is empty for a switch and NULL if it is not given. */
typedef struct Onnx2tfLine {
    gimbal_list values[ONNX2TF_FLAG_COUNT];
} Onnx2tfLine;

/* Fails the job as wrongly used, naming the flag, if one is unknown or cannot be honoured. */
bool onnx2tf_parse(Job *job, gimbal_list words, Onnx2tfLine *line);
