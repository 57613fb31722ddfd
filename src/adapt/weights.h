/* Constants take any layout for nothing: they are reordered once, here. */
#pragma once

#include "adapt/site.h"

/* A constant, or a constant that is dequantized. */
bool value_is_weight(const Value *value);

/* Whether a few nodes make the value of constants that are at hand, without quantizing. */
bool value_is_computable(const Value *value);

/* Such a value as a constant; any other as it is. */
Value *build_computed(Builder *builder, Value *value);

/* Whether the last axis of a Reshape's result, or with `upstream` of its input, meets nothing but
 * element-wise nodes and then the weights of dense layers. If so the site lists them. */
bool site_find_weights(Site *site, bool upstream, Arena *arena);

/* Moves the entries of those weights to suit the site's form. */
void site_reorder_weights(const Site *site, Error *error);
