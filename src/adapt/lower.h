/* Other ways to spell a node, for a backend that has its operator in another type or rank. Each
 * returns false where it does not apply, and the caller undoes what was built. */
#pragma once

#include "adapt/backend.h"

/* Computes in a wider type that holds every value of the node's own. */
bool lower_element(const Backend *backend, Builder *builder, const Node *node, Value **outputs);

/* Merges axes down to the backend's limit, or gives a 1-D window a second axis. */
bool lower_rank(const Backend *backend, Builder *builder, const Node *node, Value **outputs);

/* Computes a convolution group by group, or a MatMul matrix by matrix. */
bool lower_parts(const Backend *backend, Builder *builder, const Node *node, Value **outputs);

/* Into how many products of matrices that would split a node; 0 if it cannot. */
int64_t product_batch_count(const Node *node);

/* Exporters write negative pads on convolutions, though ONNX forbids them. */
bool node_has_negative_pads(const Node *node);
bool lower_negative_pads(Builder *builder, const Node *node, Value **outputs);

/* Spells Squeeze, Unsqueeze, Flatten and Identity as a Reshape. */
bool lower_reshaping(Builder *builder, const Node *node, Value **outputs);

/* Computes a node that has no other spelling and reads only constants, however large its result. */
bool lower_constants(Builder *builder, const Node *node, Value **outputs);

/* A vector of one size, which is constant or that of a run of axes of a source; else NULL. */
Value *build_size_among(Builder *builder, Dim size, Values sources);

/* The same from the value or `others`, or a failure. */
Value *build_size(Builder *builder, Value *value, Dim size, Values others);

/* A Reshape to a shape of such sizes. */
Value *build_shaped(Builder *builder, Value *value, const Shape *shape, Values others);
