/* Between ONNX's textual syntax and the message tree. The syntax has no place for the doc strings
 * and metadata of anything below the model and its functions, nor for sparse tensors. */
#pragma once

#include "formats/onnx/proto.h"

#include "base/text.h"

/* NULL on failure; the error gives the line and column. */
ModelProto *text_parse_model(Bytes text, Arena *arena, Error *error);

/* `tensors` may be NULL; it replaces TensorProtos as it does for wire_encode. */
bool text_print_model(const ModelProto *model, const Substitution *tensors, Text *text,
                      Error *error);
