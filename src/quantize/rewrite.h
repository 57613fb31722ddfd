/* Putting a scheme's QuantizeLinear and DequantizeLinear nodes into its model. */
#pragma once

#include "quantize/scheme.h"

typedef struct RewrittenLayer {
    Value *result; /* as its readers see it */
    Noise weights;
} RewrittenLayer;

/* Returns an entry for each layer, or NULL. The ports stay floats, so that the model can be run
 * beside the original, but are rounded as they will be. */
RewrittenLayer *scheme_apply(const Scheme *scheme, Error *error);

/* Makes integers of the ports that the options ask for, and lists them. */
void scheme_expose_integers(const Scheme *scheme, Quantization *result);
