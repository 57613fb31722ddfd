/* Rewrites of Q/DQ graphs that keep more of them in integers. */
#pragma once

#include "export/library.h"

/* Quantises the parts of a Concat or Pad, so that no copy of them is ever held as floats. */
void graph_quantize_before_joining(Graph *graph);

/* Makes a QLinearConv or QLinearMatMul of each quantised Conv or MatMul that the library then has
 * a kernel for. */
void graph_use_integer_kernels(Graph *graph, const Library *library);
