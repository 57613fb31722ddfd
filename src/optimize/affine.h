/* Nodes that scale and shift by constants. */
#pragma once

#include "optimize/coefficients.h"
#include "optimize/patch.h"

/* y = input * scale + shift, either of which may be absent. */
typedef struct Affine {
    Value *input; /* no constant, and of the result's shape */
    Coefficients scale, shift;
} Affine;

/* False if the node, which may be NULL, is none, or if its constants are unsafe to merge; the patch
 * is then declined. */
bool affine_read(Patch *patch, const Node *node, Affine *affine);
