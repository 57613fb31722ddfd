/* Operators that run by code of their own, spelled in simple ones for a backend that lacks them.
 * Each returns false where it does not apply, and the caller undoes what was built. */
#pragma once

#include "graph/builder.h"

/* RNN, GRU and LSTM as a Scan, with the product of the input taken for all steps at once. */
bool lower_recurrent(Builder *builder, const Node *node, Value **outputs);

/* A Resize whose resized axes have constant sizes, as weighted Gathers. */
bool lower_resize(Builder *builder, const Node *node, Value **outputs);

/* The same with a matrix for each axis that is not too long, for a backend without Gather. */
bool lower_resize_to_products(Builder *builder, const Node *node, Value **outputs);

/* QuantizeLinear to integers and DequantizeLinear as arithmetic. */
bool lower_quantizing(Builder *builder, const Node *node, Value **outputs);
