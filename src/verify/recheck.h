/* A closer look at one set of inputs: where two models part, and whether rounding explains it. */
#pragma once

#include "verify/pair.h"

typedef struct Recheck {
    ValueDifferences nodes; /* the values that both models name, in the original's order */
    bool agrees;            /* the outputs, and what the jumps would have read */
} Recheck;

/* Runs both models with their intermediate values exposed, and with the same draws for random
 * nodes that have changed their names. With `align_jumps`, each step of the other model that turns
 * rounding into a jump reads what its counterpart in the original read, and what it would have read
 * is compared with that. A model that fails to run leaves the result empty. */
Recheck recheck_values(const Pair *pair, const Tensor *const *inputs, bool align_jumps,
                       Arena *arena);

/* Whether the outputs differ by little more than the original's own do when its inputs move by a
 * rounding error, as happens where large terms cancel or jumps hide inside subgraphs. */
bool recheck_conditioning(const Pair *pair, const Tensor *const *inputs,
                          const Tensor *const *expected, const ValueDifferences *outputs,
                          Arena *arena);
