/* Checking a node's inputs and outputs against its operator's descriptor. */
#pragma once

#include "graph/operator.h"

/* Fails on a wrong number of inputs or outputs, or an input known to be of the wrong type. */
bool node_check_signature(const Node *node, Arena *arena, Error *error);

/* The element type that the T inputs share, or else that of input 0; it may be unknown. */
ElementType node_main_element(const Node *node);

/* The element classes that an input may have; 0 if it need not be a tensor. */
unsigned operator_input_classes(const Operator *op, int position);
