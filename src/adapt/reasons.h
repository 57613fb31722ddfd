/* Why each Transpose of an adapted model is there. */
#pragma once

#include "adapt/backend.h"

/* `before` and `after` are printable phrases, such as `input "x" keeps its layout`: what fixes the
 * order of the axes on each side, looking past the nodes that would work in any. */
typedef struct Reason {
    const Node *transpose;
    const char *before, *after;
} Reason;

typedef LIST(Reason) Reasons;

Reasons model_transpose_reasons(Model *model, const Backend *backend, Arena *arena);
