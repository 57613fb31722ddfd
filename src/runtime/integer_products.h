/* Quantised models in QDQ form say what they mean in floats. This finds the integers in them. */
#pragma once

#include "graph/builder.h"

/* The result of a Conv, MatMul or Gemm of dequantised bytes, with constant weights, from a
 * ConvInteger or MatMulInteger that is then scaled; and that of quantising an Add between quantised
 * tensors from a QLinearAdd. NULL for any other node. */
Value *build_on_integers(Builder *builder, const Node *node);
