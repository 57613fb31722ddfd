/* Rewrites a model into one that a backend takes as it is. */
#pragma once

#include "adapt/backend.h"
#include "base/monitor.h"
#include "optimize/decompose.h"

typedef struct AdaptOptions {
    bool no_optimize; /* only what the backend needs: no rule beyond folding and joining views */
    const Monitor *monitor;
    bool keeps_calls;   /* the layout calls that the model has stay, whatever the backend */
    Refusals *refusals; /* optional: receives the whole list, of which an error holds the start */
    bool only_lowers;   /* stops at the backend's operators, still in ONNX's layouts */
} AdaptOptions;

/* The model must be inferred, and stays so, with the same interface. Afterwards each node is a
 * layout call or one that backend_support takes, and reordered weights are initializers. Fails
 * with a list of the nodes that the backend cannot express. */
bool model_adapt(Model *model, const Backend *backend, const AdaptOptions *options, Error *error);
