/* Exact spellings, in operators that TFLite has, of those that it lacks or has only in part. */
#pragma once

#include "ops/moving_parts.h"

/* Returns the first output and stores any others; NULL if the node needs no help of this kind. */
typedef struct Respelling {
    const char *operators; /* as "Asin|Acos" */
    Value *(*build)(Builder *builder, const Node *node, Value **outputs);
} Respelling;

/* Each is closed by a zeroed row. */
extern const Respelling number_respellings[], index_respellings[], window_respellings[],
    sampling_respellings[], control_respellings[], linear_respellings[], layer_respellings[];

/* The forms that the writer takes. `why` says what else the node is. */
bool pool_is_plain(const Node *node, Error *why);
bool transposed_convolution_is_plain(const Node *node, Error *why);
bool pad_is_plain(const Node *node, Error *why);
bool scatter_is_plain(const Node *node, Error *why);
bool suppression_is_plain(const Node *node, Error *why);
bool loop_is_plain(const Node *node, Error *why);

/* A MatMul whose matrix is made of constants, and was left so to keep an ONNX file small. */
bool product_has_packed_weights(const Node *node);

static inline Value *build_real(Builder *builder, Value *value) {
    return build_cast(builder, value, ELEMENT_FLOAT);
}

/* For the `outputs` of a respelling that has only one. */
#define UNUSED __attribute__((unused))
