/* The fields that the descriptor of every element-wise operator sets. */
#pragma once

#include "graph/operator.h"

#define ELEMENTWISE(letters, allowed, text)                                                        \
    .kind = OPERATOR_ELEMENTWISE, .inputs = (letters), .classes = (allowed),                       \
    .arithmetic.formula = (text)

#define UNARY(text) ELEMENTWISE("T", CLASS_NUMBER, text)
#define REAL_UNARY(text) ELEMENTWISE("T", CLASS_REAL, text)
#define BINARY(text) ELEMENTWISE("TT", CLASS_NUMBER, text)
