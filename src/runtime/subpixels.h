/* A ConvTranspose to a few channels, as at the end of a vocoder, would leave most lanes idle. */
#pragma once

#include "graph/builder.h"

/* The same result from a Conv with channels for each remainder of the position by the stride. NULL
 * for any other node, and where that would not pay. */
Value *build_from_subpixels(Builder *builder, const Node *node);
