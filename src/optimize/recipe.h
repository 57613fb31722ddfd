/* Large weights that are computed only while they are written, a slab at a time, so that folding
 * needs no memory for them. Until then such a tensor counts as missing, and has a maker. */
#pragma once

#include "graph/operator.h"

/* The result of a view or an element-wise node on constants, some of which may have recipes
 * themselves. NULL if it is small or cannot be put off. It lives in the model's arena. */
Tensor *recipe_create(const Node *node);

/* A vector of the first RECIPE_SAMPLE elements of a tensor that has a maker. */
enum { RECIPE_SAMPLE = 256 };
const Tensor *recipe_sample(const Tensor *tensor);

/* The tensor with its data, in `arena`. One without a maker, or NULL, is returned as it is. */
const Tensor *recipe_follow(const Tensor *tensor, Arena *arena);
