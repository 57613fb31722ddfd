/* A few channels of a transformer's activations are far larger than the rest, and one scale for the
 * tensor would leave the rest a handful of codes. Where a matrix product reads floats, or must
 * round what it gives to floats, this scales such channels down and makes up for it. The largest,
 * which are often so for a single token, go to a small product in floats. No result changes. */
#pragma once

#include "quantize/quantize.h"

/* The model itself or a changed clone; NULL on failure. */
const Model *model_smooth(const Model *model, const QuantizeOptions *options, Arena *arena,
                          Error *error);
