/* TFLite's FlatBuffer, as LiteRT runs it. docs/tflite.md says what maps to what. */
#pragma once

#include "formats/format.h"

extern const Format format_tflite;

bool tflite_read(const Source *source, Model *model, Error *error);

/* Whether `half_weights` stores the constant as float16. One that is too small to matter, as
 * thresholds are, or that float16 cannot hold stays float. */
bool tflite_halves(const Tensor *constant);

/* Takes a model that has been adapted to backend_tflite or backend_tflite_gpu. */
bool tflite_write(const Model *model, Destination *destination, Error *error);
