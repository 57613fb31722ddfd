/* Moving a model to another opset of the default domain. */
#pragma once

#include "graph/builder.h"

/* Operators that the opset lacks are decomposed, and calls are inlined. Fails with a list of the
 * nodes that it cannot express. */
bool model_convert_opset(Model *model, int opset, Error *error);

/* Builds a node in another way that the model's opset may have; false if it knows none. */
bool build_for_opset(Builder *builder, const Node *node, Value **outputs);
