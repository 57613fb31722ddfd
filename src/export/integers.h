/* Finding the integer arithmetic in what a quantised model says in floats. Between a
 * DequantizeLinear and a QuantizeLinear most results have the form
 *
 *     clamp(scale_1 * integer_1 + ... + scale_n * integer_n + offset)
 *
 * with scales and offsets known ahead, which become fixed-point multipliers. */
#pragma once

#include "export/scalar.h"

/* As scalar_reduce, but over integers where the term is a scaled integer or a product of two. */
const Scalar *integers_reduce(Pool *pool, FormulaOpcode reducer, const Scalar *term,
                              const Scalar *domain, const Shape *extents);

const Scalar *integers_dequantize(Pool *pool, const Scalar *code, const Scalar *scale,
                                  const Scalar *zero_point);

/* In fixed point if the real has the form above, by a table if it is any other function of one
 * byte, and otherwise in floats. The result has the zero point's type. */
const Scalar *integers_quantize(Pool *pool, const Scalar *real, const Scalar *scale,
                                const Scalar *zero_point);
