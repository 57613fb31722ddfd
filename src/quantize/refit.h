/* Other quantizers give each result the scale that they measured, but some of LiteRT's integer
 * kernels dictate theirs. */
#pragma once

#include "graph/model.h"

/* Rounds the result of such an operator between DequantizeLinear and QuantizeLinear to LiteRT's
 * scale first, where that moves it by one step at most, and returns how many it did so for. A
 * HardSigmoid there becomes integer arithmetic, which changes nothing. */
int model_refit_for_litert(Model *model, Error *error);
