/* Steps on quantised tensors. Each plans as those of steps.h do. */
#pragma once

#include "kernels/quantized.h"
#include "runtime/planner.h"

static inline bool value_has_bytes(const Value *value) {
    return value->type.element == ELEMENT_UINT8 || value->type.element == ELEMENT_INT8;
}

/* Whether a QuantizeLinear turns floats into bytes, dividing in float. */
bool node_quantizes_floats(const Node *node);

/* Whether the node is better left unexpanded, for plan_quantized. */
bool node_has_quantized_kernel(const Node *node);

/* Any node; false for one that has nothing to do with quantisation. */
bool plan_quantized(Planner *planner, const Node *node);

/* ConvInteger or MatMulInteger, with the bias, scale, clamp and quantisation that follow it. */
bool plan_integer_product(Planner *planner, const Node *node);

/* MatMulNBits, if node_is_compressed_product. */
bool node_is_compressed_product(const Node *node);
bool plan_compressed_product(Planner *planner, const Node *node);

/* A scale and a zero point at any alignment. NULL stands for 1 and for 0. */
Quantization quantization_at(bool is_signed, const void *scale, const void *zero_point);
