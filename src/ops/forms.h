/* The forms of known operators that cannot be run, told from the node alone. */
#pragma once

#include "graph/builder.h"

/* Why the node cannot be run, or NULL. It may lie in a function's definition; an attribute that the
 * caller supplies then counts as absent. */
const char *node_refused_form(const Node *node, Arena *arena);

/* Where such a node has no shape rule, treats it as one of an unknown operator, so that the rest of
 * the model can still be read and rewritten. */
void model_set_aside_refused_forms(Model *model);

/* For expansions: fails the builder on such a node. */
void build_check_form(Builder *builder, const Node *node);

/* What node_refused_form says of the operators that read a string. */
const char *regex_refusal(Bytes pattern, Arena *arena);
const char *block_format_refusal(const char *format, Arena *arena);
