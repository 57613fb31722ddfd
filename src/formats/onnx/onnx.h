/* ONNX models, in protobuf and in the textual syntax, and ONNX's files of single values. */
#pragma once

#include "formats/format.h"

extern const Format format_onnx, format_onnx_text;

/* A TensorProto or, as `expected` says, a SequenceProto, MapProto or OptionalProto. */
bool onnx_value_read(const Source *source, const Type *expected, NamedTensor *value, Arena *arena,
                     Error *error);
bool onnx_value_write(const NamedTensor *value, Rope *contents, Error *error);
