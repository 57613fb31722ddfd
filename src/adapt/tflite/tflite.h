/* What LiteRT's builtin operators take, and the part of that which its GPU delegate runs. */
#pragma once

#include "adapt/backend.h"

extern const Backend backend_tflite, backend_tflite_gpu;
