/* Reals as integers: real = (code - zero) * scale. */
#pragma once

#include "graph/builder.h"
#include "quantize/distribution.h"

typedef struct Coding {
    ElementType element;
    float scale;
    int zero;
} Coding;

/* Eight bits cover the range exactly; sixteen are symmetric about 0. */
Coding coding_of_range(Range range, ElementType element);

static inline bool coding_equal(Coding a, Coding b) {
    return a.element == b.element && a.scale == b.scale && a.zero == b.zero;
}

Tensor *tensor_encode(const Tensor *reals, Coding coding, Arena *arena);

/* That of a QuantizeLinear or DequantizeLinear of floats; false unless it is one and constant. */
bool node_coding(const Node *node, Coding *coding);

/* Names the value after `source`, which may be NULL, and returns it. Verification finds the same
 * rounding in the written file by its name. */
Value *value_named(Value *value, const Value *source, const char *suffix);

Value *build_encoded(Builder *builder, Value *real, Coding coding);
Value *build_decoded(Builder *builder, Value *codes, Coding coding);

/* Sums of squares: of what should be, and of how far off it is. */
typedef struct Noise {
    double signal, noise;
} Noise;

/* The root of their ratio, and the signal-to-noise ratio in decibels. */
double noise_error(Noise noise);
double noise_decibels(Noise noise);

/* Adds a result to the sums. One of another shape counts as all noise. */
void noise_add(Noise *noise, const Tensor *expected, const Tensor *actual);
