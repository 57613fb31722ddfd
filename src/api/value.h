/* Between the values of gimbal.h and tensors. Neither direction copies the elements. */
#pragma once

#include "gimbal.h"
#include "graph/tensor.h"

/* NULL, with an error, if the value is malformed or past the limits. */
const Tensor *tensor_from_value(const gimbal_value *value, Arena *arena, Error *error);

/* A NULL tensor gives GIMBAL_NOTHING. */
gimbal_value value_from_tensor(const Tensor *tensor, const char *name, Arena *arena);
