/* Brings a model down to the nodes that become C: those with a map and formulas, views, gathers,
 * recurrent cells and calls of the user's kernels. */
#pragma once

#include "base/monitor.h"
#include "export/library.h"

/* The model must be inferred, and stays so, with the same interface. `library` may be NULL. Fails
 * with a list of the nodes that cannot be exported. */
bool model_lower_for_c(Model *model, const Library *library, bool no_optimize,
                       const Monitor *monitor, Error *error);
