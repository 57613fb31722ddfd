/* Weights that are stored as compressed rows, in blocks or not. */
#pragma once

#include "formats/tflite/flatbuffer.h"
#include "graph/tensor.h"

/* Puts the `stored` elements in their places in `dense`, which holds zeros. */
bool sparse_expand(FlatTable sparsity, const Tensor *stored, Tensor *dense);
