/* Calibration data: arrays that hold many runs' worth of each input, handed out one run at a time.
 */
#pragma once

#include "graph/model.h"

typedef struct SampleSource {
    const Tensor *array; /* NULL for an input that keeps its default */
    Tensor one;          /* the type and sizes of what one run takes from it */
    int64_t count;
} SampleSource;

typedef struct Samples {
    const Graph *graph;
    SampleSource *sources; /* one for each input */
    int64_t count;
} Samples;

/* Takes an array, or NULL, for each input. Samples lie along axis 0, which is either the input's
 * own first axis or one more in front of it. An input of fixed shape may be given once for all.
 * Data that does not fit is refused with what was expected. */
bool samples_open(Samples *samples, const Graph *graph, const Tensor *const *arrays, Arena *arena,
                  Error *error);

/* The inputs of one run, copied into `arena`; NULL if they hold NaN. */
const Tensor **samples_at(const Samples *samples, int64_t position, Arena *arena, Error *error);
