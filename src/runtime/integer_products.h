/* Quantised models in QDQ form say what they mean in floats. This finds the integers in them. */
#pragma once

#include "graph/model.h"

/* Makes a Conv, MatMul or Gemm of dequantised bytes, with constant weights, a ConvInteger or
 * MatMulInteger that is then scaled, and an Add between quantised tensors a QLinearAdd. */
void model_use_integer_products(Model *model);
