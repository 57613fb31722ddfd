/* Seeded inputs that a model accepts. */
#pragma once

#include "graph/model.h"

/* Fills the NULL entries of `inputs`, one for each input of the inferred model, except those that
 * have a fallback. Symbols get the sizes that given tensors imply, and otherwise small distinct
 * ones that the model's shape rules accept. Indices are valid for their tables, masks hold zeros,
 * and other integers are small and positive. */
bool inputs_complete(const Model *model, const Tensor **inputs, uint64_t seed, Arena *arena,
                     Error *error);
