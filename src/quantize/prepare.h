/* Bringing a float model into the form that is best quantised. */
#pragma once

#include "quantize/quantize.h"

/* An optimized clone in an opset that has the codings needed, in which operators without an
 * integer kernel are spelled by ones that have, where that is exact, and outlying channels are
 * smoothed. NULL on failure. */
const Model *quantize_prepare(const Model *model, const QuantizeOptions *options, Arena *arena,
                              Error *error);
