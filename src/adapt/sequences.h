/* Sequences whose length is known only at run time, for a backend that has tensors alone. */
#pragma once

#include "adapt/backend.h"

/* Reads the items of a SplitToSequence straight from its input, and has a Loop that appends to a
 * sequence which is then joined carry the joined tensor. These are how a scripted `for` over a
 * tensor is exported. The model must be inferred, and stays so. */
bool model_lower_sequences(Model *model, const Backend *backend, Error *error);
