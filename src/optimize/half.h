/* Computing in half precision. */
#pragma once

#include "base/monitor.h"
#include "graph/model.h"

/* Stores float weights and computes on float data as float16, between Casts that keep the types of
 * the model's inputs and outputs. Casts that undo each other are left for the optimizer. */
bool model_convert_to_half(Model *model, const Monitor *monitor, Error *error);
