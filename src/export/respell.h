/* Operators that have neither a formula nor an expansion, in terms of those that have a formula. */
#pragma once

#include "graph/builder.h"

/* All shapes of the node are constant. False if it knows no way. */
bool respell_for_c(Builder *builder, const Node *node, Value **outputs);
