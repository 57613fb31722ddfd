/* QuantizeLinear and DequantizeLinear, and what the quantised operators build from them. */
#pragma once

#include "ops/operands.h"

/* Which scale and zero point an element takes: the only one, the one for its position along
 * `axis`, or, if `block` is positive, the one for its block of that many positions. */
typedef struct Granularity {
    bool is_per_tensor;
    int axis;
    int64_t block;
} Granularity;

/* Of an inferred QuantizeLinear or DequantizeLinear. */
Granularity node_granularity(const Node *node);

/* Per tensor, or along axis 1. The zero point may be NULL. */
Value *build_dequantized(Builder *builder, Value *value, Value *scale, Value *zero_point);

/* Per tensor. Without a zero point, the result has the element type `element`. */
Value *build_quantized(Builder *builder, Value *real, Value *scale, Value *zero_point,
                       ElementType element);
