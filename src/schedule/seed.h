/* First plans, built layer by layer from estimates, for the search to start from. */
#pragma once

#include "schedule/catalog.h"

enum { SEED_COUNT = 8 };

/* Fills in seed number `variant`; they differ in how small their tiles are and whether they fuse.
 *  Fails if some layer fits no core. */
bool seed_build(Catalog *catalog, int variant, LayerPlan *plan, Arena *scratch, Error *error);
