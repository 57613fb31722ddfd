/* Finding out whether an operator gets through to a backend, by adapting one node of it. */
#pragma once

#include "adapt/backend.h"

/* For a node with default attributes on small tensors. Unknown if the operator has no such node. */
Truth backend_takes_sample(const Backend *backend, const Vocabulary *vocabulary, const Operator *op,
                           Arena *arena);
