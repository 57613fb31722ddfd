/* Making a model that is called again and again, with its state as inputs and outputs. */
#pragma once

#include "base/monitor.h"
#include "graph/streaming.h"

/* From an inferred model over the symbolic size `time`, all others being fixed, one that takes
 * `pulse` frames in each call and computes nothing twice. It lies in the same arena, and its
 * `streaming` says how to call it. NULL, naming the node, if one needs the whole axis. */
Model *model_pulse(const Model *whole, const char *time, int64_t pulse, const Monitor *monitor,
                   Error *error);

/* Declares that a call's output is the next call's input. Both must have one fixed type. */
bool model_declare_state(Model *model, StatePair pair, Error *error);
