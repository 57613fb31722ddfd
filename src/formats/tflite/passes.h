/* What is done to the operators of a subgraph once all are emitted. */
#pragma once

#include "formats/tflite/file.h"

/* Drops the operators that no output needs, and counts each tensor's readers. */
void lite_prune(LiteGraph *graph);

/* Moves biases and clamping activations into the operators before them. */
void lite_fuse(LiteGraph *graph, Arena *arena);

/* Turns each operator between DEQUANTIZE and QUANTIZE into its integer kernel, where LiteRT has
 * one that takes those scales. */
void lite_quantize(LiteGraph *graph, Arena *arena);

/* LiteRT lets RESHAPE share its input's memory, and lets arithmetic overwrite an input that has no
 * other reader. It counts the readers only of the first and last tensors in such a chain, so one in
 * the middle can be overwritten before it is read. This puts a copy where that could happen. */
void lite_guard_shared(LiteGraph *graph, Arena *arena);

/* Stores float weights as float16 behind a DEQUANTIZE. */
void lite_halve_weights(LiteGraph *graph, Arena *arena);

bool quantization_equal(const Quantization *a, const Quantization *b);

/* Makes `op` give `tensor` as its first output. */
static inline void lite_take_output(LiteOperator *op, LiteTensor *tensor) {
    op->outputs.items[0] = tensor;
    tensor->producer = op;
}
