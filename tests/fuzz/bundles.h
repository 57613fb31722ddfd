/* The targets whose inputs are several files, as fuzz/parts.h writes them. */
#pragma once

#include "base/bytes.h"

/* An archive; or else graph.nnef, followed by any other files of the model. */
bool exercise_nnef(Bytes contents, Arena *arena, Error *error);

/* With a part "backend", adapts a model to it. Otherwise schedules one on "hardware", under
 * "mapping" if there is one. The model is "model", in ONNX text, or "layers". A small model and
 * chip stand in for those that are left out. */
bool exercise_descriptions(Bytes contents, Arena *arena, Error *error);
