/* Which tiles of a source each tile of a layer reads, and how much of each.
 *
 * Regions are traced once for each part along each strand of the feed, not once for each tile, and
 * a tile's edges are the product of those small tables. So time follows the edges. */
#pragma once

#include "schedule/feed.h"
#include "schedule/grid.h"

typedef struct Dependency Dependency;

typedef struct Need {
    int tile;         /* of the source */
    int64_t elements; /* distinct ones */
} Need;

typedef LIST(Need) Needs;

/* NULL if there would be more than `most` edges. `scratch` is reset. */
Dependency *dependency_create(const Feed *feed, const Grid *reader, const Grid *source,
                              int64_t most, Arena *arena, Arena *scratch);

int64_t dependency_edge_count(const Dependency *dependency);

/* Replaces `needs` with those of the tile that has these parts. */
void dependency_list(const Dependency *dependency, const int *parts, Needs *needs, Arena *arena);
