/* Spelling symbolic sizes as values: constants where that is sound, and otherwise computed once
 * from the shapes of the graph's inputs. */
#pragma once

#include "optimize/patch.h"

/* Whether the patch may use what came with this version of the default domain. */
bool patch_has_opset(const Patch *patch, int opset);

/* Like build_with, but returns the result of an equal node if the graph has one. */
Value *patch_build_once(Patch *patch, const char *name, Values inputs, Attributes attributes);

/* An int64 vector of the Dims, or NULL if one does not follow from the inputs' shapes. The same
 * Dims give the same value each time. */
Value *patch_sizes(Patch *patch, const Dim *dims, int count);

/* The same for one Dim as a scalar. */
Value *patch_size_scalar(Patch *patch, Dim dim);

/* Whether one node with no computed input gives this shape for every value of the symbols. */
bool reshape_is_constant(const Patch *patch, const Shape *from, const Shape *to);

/* Whether patch_reshape would succeed. */
bool reshape_is_possible(const Patch *patch, const Shape *from, const Shape *to);

/* The value with another shape of as many elements; fails the builder if it cannot be spelled. */
Value *patch_reshape(Patch *patch, Value *value, const Shape *shape);

/* The same for a shape that the value broadcasts to. */
Value *patch_expand(Patch *patch, Value *value, const Shape *shape);

/* Whether the node, which may be NULL, keeps every element at its row-major position. */
static inline bool node_is_reshaping(const Node *node) {
    return node_has_kind(node, OPERATOR_VIEW) && node->op->flags & OPERATOR_SHARES;
}
