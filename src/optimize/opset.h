/* Moving a model to another opset of the default domain. */
#pragma once

#include "graph/model.h"

/* Operators that the opset lacks are decomposed, and calls are inlined. Fails with a list of the
 * nodes that it cannot express. */
bool model_convert_opset(Model *model, int opset, Error *error);
