/* Running the samples: through the float model to calibrate, and beside it to measure. */
#pragma once

#include "graph/builder.h"
#include "quantize/rewrite.h"

/* Adds an output that reduces all axes of the value but one, and returns its place. */
int probe_watch_channels(Builder *builder, const char *reducer, Value *value, int axis);
void probe_drop_outputs(Graph *graph, int kept);

/* The outputs of the model's session for one sample, or NULL. */
const Tensor **probe_run(const QuantizeOptions *options, Session *session, const Model *model,
                         int64_t sample, Arena *arena, Error *error);

/* The float model, with every tensor that a scheme may need as a further output. */
typedef struct Probe Probe;

/* NULL if the model cannot be run. */
Probe *probe_create(const Model *model, const QuantizeOptions *options, Arena *arena, Error *error);

/* Runs all samples, one at a time. */
bool probe_calibrate(Probe *probe, Calibration *calibration, Error *error);

/* Runs an applied scheme on `count` samples from all over the set, and adds to the noise of each
 * output. If `layers` is not NULL, it does so too for the result of each layer. */
bool probe_measure(Probe *probe, const Scheme *scheme, const RewrittenLayer *rewritten,
                   int64_t count, Noise *outputs, Noise *layers, Error *error);
