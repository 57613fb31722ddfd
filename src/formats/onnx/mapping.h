/* Between ONNX's message tree and a model. */
#pragma once

#include "formats/onnx/proto.h"

/* Before this IR version every initializer is listed as an input, and yet is a constant. */
enum { IR_SEPARATE_INITIALIZERS = 4 };

/* Fills an empty model. The tree must live as long as the model. */
bool model_from_proto(ModelProto *proto, Model *model, Error *error);

/* A tree that borrows from the model, or NULL if a node cannot be spelled in its opset. */
ModelProto *model_to_proto(const Model *model, Arena *arena, Error *error);
