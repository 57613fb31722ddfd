/* Short printable descriptions of the parts of a graph. */
#pragma once

#include "graph/graph.h"

#include <jansson.h>

/* Such as "Conv" or "com.microsoft.Gelu"; not yet printable, as it is also a key. */
const char *operator_name(const char *domain, const char *name, Arena *arena);

/* The first elements between commas, with "..." if there are more. */
const char *elements_phrase(const Tensor *tensor, Arena *arena);

/* An initializer or the result of a Constant, which is shown where it is read. */
bool value_is_literal(const Value *value);
bool node_is_literal(const Node *node);

/* A value as a node's operand: a small constant's elements, a weight's name and shape, or else
 * the name. An omitted one is "_". */
const char *operand_phrase(const Value *value, Arena *arena);

/* Such as "axis=1 mode="edge"", without subgraphs. */
const char *attributes_phrase(const Node *node, Arena *arena);

/* A number, or the text of a symbolic size. */
json_t *size_json(Dim size, Arena *arena);
