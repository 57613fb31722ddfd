/* TFLite's FlatBuffer, as LiteRT runs it. docs/tflite.md says what maps to what. */
#pragma once

#include "formats/format.h"

extern const Format format_tflite;

bool tflite_read(const Source *source, Model *model, Error *error);

/* Takes a model that has been adapted to backend_tflite or backend_tflite_gpu. */
bool tflite_write(const Model *model, Destination *destination, Error *error);
