/* First plans, built layer by layer from estimates, for the search to start from. */
#pragma once

#include "schedule/catalog.h"

enum { SEED_COUNT = 4 };

/* Fills in seed number `variant`; they differ in how small their tiles are and whether they fuse.
 * `scale` is roughly the score to expect. Fails if some layer fits no core. */
bool seed_build(Catalog *catalog, int variant, Score scale, LayerPlan *plan, Arena *scratch,
                Error *error);
